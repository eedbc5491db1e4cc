"""The demo's pipeline: a day of simulated quotes goes through Airflow and comes back as rows."""

from weirline.config import Quotes
from weirline.deployment import Deployment
from weirline.operate import runs
from weirline.progress import say
from weirline.quotes import market
from weirline.warehouse import data_api

NEWEST = """
select symbol, price, currency, last_updated, source
from {}.quote order by last_updated desc, coin_id limit 5
"""


def run(quotes: Quotes, schema: str) -> list[dict[str, object]]:
    deployment = Deployment.current()
    say("Landing a day of simulated quotes in S3")
    market.land_a_day(deployment.bucket, quotes)
    say("Running the DAG bitcoin-price: one more quote, the load, then dbt")
    runs.run("bitcoin-price").check()
    say("Running the DAG quote-marts: candles and gaps, with a task per model")
    runs.run("quote-marts").check()
    say(f"The newest prices in {schema}.quote:")
    return data_api.query(deployment.warehouse, NEWEST.format(schema))
