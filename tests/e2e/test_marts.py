import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from weirline.quotes import market

COIN = 60_010
HOUR = 3600


def test_the_marts_the_example_the_rebuild_and_the_report_work_on_loaded_quotes(laptop, tmp_path):
    midnight = (int(time.time()) // 86_400 - 3) * 86_400
    day = datetime.fromtimestamp(midnight, UTC).date()
    for offset in (-HOUR, HOUR, HOUR + 300, 2 * HOUR, 25 * HOUR):
        response = market.body(market.latest([COIN], "USD", midnight + offset + 120))
        (tmp_path / f"{offset}.json").write_bytes(response)
    laptop.cli("load", *tmp_path.iterdir())

    def counts(table, order):
        query = f"select quote_count from dbt.{table} where coin_id = {COIN} order by {order}"
        return [row["quote_count"] for row in laptop.sql(query)]

    marts = laptop.run("quote-marts").check()
    assert {"dbt.fct_candle_daily", "dbt.fct_candle_daily.test", "dbt.dim_coin"} <= set(marts.tasks)
    assert counts("fct_candle_hourly", "period_start") == [1, 2, 1, 1]

    example = laptop.run("example-daily-average", date=str(day)).check()
    assert f'"watermark": "{example.result("watermark")}"' in example.log("average")
    assert counts("example_daily_average", "quoted_on") == [3]

    rebuild = laptop.run("quote-rebuild", conf={"start": str(day - timedelta(days=1))}).check()
    assert rebuild.result("rebuild")["counts"] == {"success": 3}
    assert counts("fct_candle_daily", "period_start") == [1, 3, 1]

    page = Path(laptop.json("report", "--coin", COIN)["path"]).read_text()
    assert "Simulated data" in page
    assert page.count('<path class="bar') == 4 + 3
