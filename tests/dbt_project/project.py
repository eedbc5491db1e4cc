"""The starter's dbt project on a test's warehouse, fed by the real loader."""

import shutil
from datetime import datetime, timedelta

from weirline import shipped, venvs
from weirline.dbt.command import Command
from weirline.dbt.job import Job
from weirline.dbt.run import run
from weirline.dbt.runner import Local
from weirline.quotes.quote_table import Quote

NOON = datetime(2026, 3, 10, 12)
CANDLE = 'coin_id, currency, period_start, "open", high, low, "close", quote_count'
TABLES = (
    *("quote", "fct_candle_hourly", "fct_candle_daily", "fct_gap", "dim_coin"),
    *("int_quote_stretch", "int_coin_latest"),
)


def quote(minutes=0, price=100.0, coin=1, name="Coin", **more):
    return Quote(coin, "SYM", name, "USD", price, NOON + timedelta(minutes=minutes), **more)


class Project:
    def __init__(self, warehouse):
        self.warehouse = warehouse
        self.query = warehouse.query
        self.folder = shipped.path("dbt")

    def load(self, *quotes):
        from weirline.quotes import appender
        from weirline.warehouse.connect import connect

        deployment = self.warehouse.deployment
        staging = appender.Staging(deployment.bucket, deployment.warehouse.copy_role_arn)
        with connect(deployment.warehouse) as connection:
            appender.load(connection, quotes, staging)

    def attempt(self, verb, *select, env=None, **options):
        job = Job(Command(verb, select, **options), str(self.folder))
        return run(job, Local(venvs.dbt()), env=env)

    def dbt(self, verb, *select, **options):
        return self.attempt(verb, *select, **options).check()

    def marts(self, **options):
        """What the DAG quote-marts runs."""
        return self.dbt("build", "+tag:marts", exclude=("test_type:unit",), **options)

    def edit(self, copy, path, old, new):
        """From now on, use a copy of the project in which a file is changed."""
        if not copy.exists():
            self.folder = shutil.copytree(self.folder, copy)
        text = (copy / path).read_text()
        assert old in text
        (copy / path).write_text(text.replace(old, new))

    def rows(self, table, columns="*"):
        return sorted(self.query(f"select {columns} from dbt.{table}"), key=repr)

    def everything(self):
        return {table: self.rows(table) for table in TABLES}
