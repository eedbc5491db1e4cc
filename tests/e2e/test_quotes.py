"""Quotes through real Airflow. The tables are shared, so each test has coin ids of its own."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.quotes.bodies import AT, coin, envelope, latest
from weirline.quotes import market as simulated

HOUR = 3_600
ASLEEP = """
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.sdk import DAG

    from weirline.airflow import DbtRunOperator
    from weirline.airflow.quotes import skip_unless_loaded

    with DAG("only-landed", is_paused_upon_creation=False):
        save = PythonOperator(task_id="save", python_callable=lambda: {"loaded": False})
        save >> DbtRunOperator(task_id="dbt", select="quote", pre_execute=skip_unless_loaded)
"""


def both_tables(laptop, columns, where):
    raw, built = (
        laptop.sql(f"select {columns} from {schema}.quote where {where} order by 1")
        for schema in ("public", "dbt")
    )
    assert raw == built
    return [tuple(row.values()) for row in raw]


def test_saved_files_load_once_and_the_table_is_rebuilt_from_them(laptop, tmp_path):
    v1 = {"id": 70_002, "name": "比特币", "quote": {"USD": {"price": 5e-22, "last_updated": AT}}}
    files = tmp_path / "v3.json", tmp_path / "v1 from Windows.json"
    files[0].write_bytes(latest(coin(70_001, name="{{ x }}")))
    files[1].write_text(envelope({"70002": v1}, code=0).decode(), encoding="utf-16")
    assert laptop.json("load", *files) == {"files": 2, "rows_added": 2}
    assert laptop.json("load", *files, "--rebuild") == {"files": 2, "rows_added": 0}
    assert both_tables(laptop, "coin_id, name, price", "coin_id in (70001, 70002)") == [
        (70_001, "{{ x }}", 100.5),
        (70_002, "比特币", 5e-22),
    ]


@pytest.fixture(scope="module")
def market(laptop):
    """A market of this module's own, at `api_url`."""
    text = (laptop.root / "weirline.toml").read_text()
    with simulated.Market() as running:
        ours = f'coins = [70010, 70011]\nload_every = "1h"\napi_url = "{running.url}"'
        text = re.sub(r"(?m)^coins = .*", ours, text)
        with laptop.changed({"weirline.toml": text, "dags/only_landed.py": ASLEEP}):
            yield running


def test_the_pipeline_runs_and_an_outage_is_repaired_and_extended_back(laptop, market, tmp_path):
    now = int(time.time()) // 300 * 300
    before = simulated.latest([70_010, 70_011], "USD", now - 6 * HOUR)
    (tmp_path / "before.json").write_bytes(simulated.body(before))
    laptop.cli("load", tmp_path / "before.json")
    run = laptop.run("bitcoin-price").check()
    assert run.tasks == {"save-quote": "success", "dbt": "success"}
    log = run.log("save-quote")
    assert "Landed 2 simulated quotes" in log and simulated.KEY not in log
    assert market.used == 1, "the stored key was not used"

    outcome = laptop.run("quote-repair").check().result("repair")
    assert outcome["predicted"] == outcome["credits"] == market.used - 1 == 2
    assert outcome["rows_added"] >= 2 * 68

    day = str(datetime.now(UTC).date() - timedelta(days=3))
    done = laptop.json("backfill", "--from", day, "--to", day)
    assert done == {"rows_added": 2 * 288, "credits": 6}
    assert laptop.json("backfill", "--from", day, "--to", day) == {"rows_added": 0, "credits": 0}
    counts = "count(*) as quotes, count(distinct last_updated) as times"
    total = 2 + 288 + outcome["rows_added"] // 2
    assert both_tables(laptop, counts, "coin_id = 70010") == [(total, total)]


def test_spent_credits_fail_the_run_at_once_with_the_fix(laptop, market, monkeypatch):
    monkeypatch.setattr(market, "limit", 0)
    done = laptop.cli("run", "bitcoin-price", check=False)
    assert done.returncode == 1 and "credits are spent" in done.stderr
    assert "will be retried" not in done.stderr


def test_dbt_is_skipped_when_quotes_have_only_landed(laptop, market):
    assert laptop.run("only-landed").check().tasks == {"save": "success", "dbt": "skipped"}
