import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from tests.dbt_project.project import CANDLE, NOON, quote
from weirline.deployment import VARIABLE
from weirline.quotes import appender
from weirline.warehouse.connect import connect

WEEK = 7 * 24 * 60
PERIOD_TABLES = ("fct_candle_hourly", "fct_candle_daily", "int_quote_stretch")


def versions(project):
    """PostgreSQL's id of the transaction that wrote each row, by table and period."""
    return {
        (table, *key): version
        for table in PERIOD_TABLES
        for version, *key in project.warehouse.admin(
            f"select xmin::text, coin_id, period_start from dbt.{table}"
        )
    }


def wait_until_blocked(project, sessions):
    deadline = time.monotonic() + 120
    waiting = "select count(*) from pg_locks where not granted and locktype = 'relation'"
    while project.warehouse.admin(waiting)[0][0] < sessions:
        assert time.monotonic() < deadline, "dbt never came to the lock"
        time.sleep(0.05)


def test_an_empty_first_build_passes_every_test_and_later_runs_pick_rows_up(project):
    project.dbt("docs generate")  # as on a new stack, before any table exists
    project.load()
    built = project.dbt("build")
    assert sum(name.startswith("unit_test.") for name in built.nodes) == 8
    assert not any(project.everything().values())

    project.load(quote(0, 10, coin=825), quote(20, 12, coin=825))
    project.marts()

    assert project.rows("fct_candle_hourly", CANDLE) == [(825, "USD", NOON, 10, 12, 10, 12, 2)]
    assert project.rows("fct_gap", "missing_quotes") == [(3,)]
    assert project.rows("dim_coin", "coin_id, pegged_to") == [(825, "USD")]


def test_a_late_quote_corrects_its_candles_alone_and_an_idle_run_changes_nothing(project):
    project.load(*(quote(at, coin=coin) for at in (-WEEK, -WEEK + 60, -1440, 0) for coin in (1, 2)))
    project.marts()
    before, tables = versions(project), project.everything()

    project.marts()
    assert (versions(project), project.everything()) == (before, tables)

    project.load(quote(-WEEK + 5, 70), quote(5, 101, coin=2, name="Renamed"))
    project.marts()

    then, midnight = NOON - timedelta(days=7), timedelta(hours=12)
    assert {key for key, version in versions(project).items() if version != before[key]} == {
        (table, coin, at if table == "fct_candle_hourly" else at - midnight)
        for table in PERIOD_TABLES
        for coin, at in ((1, then), (2, NOON))
    }
    assert (1, "USD", then, 100, 100, 70, 70, 2) in project.rows("fct_candle_hourly", CANDLE)
    assert (1, "USD", then - midnight, 100, 100, 70, 100, 3) in project.rows(
        "fct_candle_daily", CANDLE
    )
    assert project.rows("snap_coin", "coin_id, name, dbt_valid_from, dbt_valid_to") == [
        (1, "Coin", NOON, None),
        (2, "Coin", NOON, NOON + timedelta(minutes=5)),
        (2, "Renamed", NOON + timedelta(minutes=5), None),
    ]


def test_rows_stamped_before_a_run_and_committed_after_it_still_arrive(project, monkeypatch):
    project.load(quote(0))
    project.dbt("run", "quote")
    with ThreadPoolExecutor() as pool, connect(project.warehouse.deployment.warehouse) as slow:
        commit, others = slow.commit, []

        def commit_late():
            others.append(pool.submit(project.load, quote(10)))
            others.append(pool.submit(project.dbt, "run", "quote"))
            wait_until_blocked(project, sessions=2)
            commit()

        monkeypatch.setattr(slow, "commit", commit_late)
        appender.load(slow, [quote(5)])
        for other in others:
            other.result()
    project.dbt("run", "quote")
    assert len(project.rows("quote")) == 3

    # Nor does it matter how old a row's own stamp is.
    project.load(quote(-5))
    project.query("update public.quote set inserted_at = '2001-01-01'")
    project.dbt("run", "quote")
    assert len(project.rows("quote")) == 4


def test_two_runs_at_once_add_no_duplicate_even_without_the_lease_in_the_bucket(project):
    project.load(quote(0))
    project.dbt("run", "+fct_candle_hourly")
    project.load(quote(5), quote(60))
    # Leases are per bucket, so a run that has another is as unaware as dbt on someone's laptop.
    import boto3

    elsewhere = project.warehouse.deployment.model_copy(update={"bucket": "elsewhere"})
    boto3.client("s3").create_bucket(Bucket=elsewhere.bucket)
    stacks = (os.environ[VARIABLE], elsewhere.model_dump_json())

    for model, rows in (("quote", 3), ("fct_candle_hourly", 2)):
        database = project.warehouse.deployment.warehouse.database
        with ThreadPoolExecutor() as pool:
            with project.warehouse.instance.postgres.connect(database) as holder:
                # This lets both runs read the watermark, and neither write.
                holder.execute(f"begin; lock dbt.{model} in share mode")
                runs = [pool.submit(project.dbt, "run", model, env={VARIABLE: s}) for s in stacks]
                wait_until_blocked(project, sessions=2)
                holder.execute("commit")
            written = sorted(run.result().nodes[f"model.quotes.{model}"].rows for run in runs)
        assert written == [0, 2]
        assert len(project.rows(model)) == rows


def test_a_rebuilt_source_heals_and_one_whose_ids_start_again_is_refused(project):
    project.load(quote(0), quote(5))
    project.dbt("run", "+fct_candle_daily")

    project.query("drop table public.quote")
    project.load(quote(0), quote(5), quote(10))
    project.dbt("run", "+fct_candle_daily")
    assert len(project.rows("quote")) == 3
    assert project.rows("fct_candle_daily", "quote_count") == [(3,)]

    project.query("update public.quote set load_id = 1")
    refused = project.attempt("run", "quote")
    assert not refused.ok
    assert "--full-refresh --select quote+" in refused.explain()


def test_a_column_added_to_a_model_is_added_to_its_table(project, tmp_path):
    project.load(quote(0, 10))
    project.dbt("run", "+fct_candle_hourly")
    high = "max(price) as high,"
    project.edit(
        tmp_path / "dbt", "models/marts/fct_candle_hourly.sql", high, f"{high} avg(price) as mean,"
    )
    project.load(quote(60, 10), quote(65, 20))
    project.dbt("run", "+fct_candle_hourly")

    assert project.rows("fct_candle_hourly", "quote_count, mean") == [(1, None), (2, 15)]


def test_an_old_date_is_rebuilt_as_it_first_was_and_no_other_date_is_touched(project):
    def run(start, end, **variables):
        interval = {"WEIRLINE_INTERVAL_START": start, "WEIRLINE_INTERVAL_END": end}
        project.dbt("run", "+example_daily_average", env=interval, vars=variables)
        return project.rows("example_daily_average", "extract(day from quoted_on), average_price")

    project.load(quote(-720, 10), quote(719, 20), quote(720, 50))
    ((watermark,),) = project.query("select max(load_id) from public.quote")
    assert run("2026-03-10 00:00:00", "2026-03-11 00:00:00") == [(10, 15)]

    project.load(quote(0, 90), quote(725, 70))
    # A manual run's interval may be empty.
    assert run("2026-03-11 00:00:00", "2026-03-11 00:00:00") == [(10, 15), (11, 60)]
    again = run("2026-03-10 00:00:00", "2026-03-11 00:00:00", watermark=str(watermark))
    assert again == [(10, 15), (11, 60)]


def test_the_data_tests_and_freshness_fail_on_bad_data(project):
    def failed(**options):
        result = project.attempt("test", "+tag:marts", exclude=("test_type:unit",), **options)
        return {node.id.split(".")[2] for node in result.nodes.values() if node.status == "fail"}

    project.load(quote(-WEEK), quote(0))
    project.marts()
    project.query("insert into dbt.quote select * from dbt.quote where last_updated < %s", NOON)
    project.query("insert into dbt.fct_candle_daily select * from dbt.fct_candle_daily")
    project.query("update dbt.fct_candle_hourly set high = null")

    assert failed() == {"daily_candle_is_unique", "hourly_candle_is_sound"}
    assert "quote_is_unique" in failed(vars={"test_history": True})
    assert "coinmarketcap.quote: Its newest row" in project.attempt("source freshness").explain()
