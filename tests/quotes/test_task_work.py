"""A run of `save-quote`, from the API through S3 to the warehouse."""

import time
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.client import BaseClient
from redshift_connector import OperationalError

from tests.fixtures.announced import in_a_task
from tests.quotes.bodies import coin, envelope, error, latest
from weirline.config import Quotes
from weirline.deployment import VARIABLE
from weirline.errors import BadInput, WeirlineError
from weirline.history.change import Change
from weirline.quotes import appender, ingest, task_work
from weirline.quotes import market as simulated
from weirline.quotes.lanes import LANES
from weirline.sources.landing import Landing
from weirline.warm.calls import call

KEY = "marker-key-0123456789"


@pytest.fixture
def do(warehouse, capsys):
    """Run an action as the warm process does. Its answer also holds what it logged."""

    def run(action, **arguments):
        try:
            answer = {"result": getattr(task_work, action)(**arguments)}
        except WeirlineError as error:
            answer = {"error": str(error), "retry": not isinstance(error, BadInput)}
        return answer | {"log": capsys.readouterr().err}

    return run


@pytest.fixture
def save(do, api):
    def run(at="12:00", scheduled=True, **settings):
        quotes = {"api_url": api.url, **settings}
        moment = f"2026-03-01 {at}:00+00:00"
        return do("save", quotes=quotes, key=KEY, run_id=at, at=moment, scheduled=scheduled)

    return run


@pytest.fixture
def landing(warehouse):
    return Landing(warehouse.bucket)


def at(clock):
    return latest(coin(at=f"2026-03-01T{clock}:00Z"))


def rows(warehouse, columns="coin_id"):
    if not warehouse.admin("select to_regclass('public.quote')")[0][0]:
        return []
    return warehouse.query(f"select {columns} from public.quote order by coin_id, last_updated")


def break_down(*_, **__):
    raise OperationalError("the warehouse is restarting")


def test_a_response_lands_as_received_and_loads_once_in_any_time_zone(
    warehouse, api, save, landing, monkeypatch
):
    twins = coin(1, symbol="SAME"), coin(2, symbol="SAME")
    body = b"\n" + latest(*twins, twins[0], coin(3, at="2019-05-01T00:00:00Z", new_field=1))
    api.replies = [body]
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Kolkata")
        time.tzset()
        first = save(coins=[1, 2, 3])
    time.tzset()
    assert first["result"] == {"loaded": True, "rows_added": 3}
    assert "over an hour old: coin 1, 2, 3." in first["log"]
    assert save("12:05", coins=[1, 2, 3])["result"]["rows_added"] == 0
    noon, long_ago = datetime(2026, 3, 1, 12), datetime(2019, 5, 1)
    assert rows(warehouse, "coin_id, symbol, last_updated, source") == [
        (1, "SAME", noon, "live"),
        (2, "SAME", noon, "live"),
        (3, "C3", long_ago, "live"),
    ]
    assert [landing.read(key) for key in landing.keys("live/2026-03-01/12")] == [body, body]
    assert landing.pending(*LANES) == []


def test_a_green_run_publishes_the_age_of_its_newest_quote(warehouse, api, save, monkeypatch):
    alone = warehouse.deployment.model_copy(update={"airflow_name": warehouse.bucket})
    monkeypatch.setenv(VARIABLE, alone.model_dump_json())
    now = datetime.now(UTC)
    api.replies = [latest(coin(1, at=str(now - timedelta(hours=1))), coin(2))]
    save(coins=[1, 2])
    (point,) = boto3.client("cloudwatch").get_metric_statistics(
        Namespace="Weirline",
        MetricName="QuoteAge",
        Dimensions=[{"Name": "Environment", "Value": alone.airflow_name}],
        StartTime=now - timedelta(minutes=1),
        EndTime=now + timedelta(minutes=59),
        Period=3_600,
        Statistics=["Minimum"],
    )["Datapoints"]
    assert 3_600 <= point["Minimum"] < 7_200


def test_coins_without_a_row_are_named_and_with_none_left_the_task_fails(warehouse, api, save):
    api.replies = [latest(coin(1), coin(2, None), coin(3, 0)), latest(coin(2, None)), envelope([])]
    log = save(coins=[1, 2, 3, 4])["log"]
    assert "no price: coin 2, 3." in log and "did not return it: coin 4." in log
    for later in ("12:05", "12:10"):
        failed = save(later, coins=[2])
        assert "None of the coins has a price" in failed["error"] and not failed["retry"]
    assert rows(warehouse) == [(1,)]


def test_bad_bodies_are_set_aside_and_the_retry_loads_the_good_one(warehouse, api, save, landing):
    bad = {
        error("777", f"Odd fault for {KEY}"): "error 777: Odd fault for ***",
        b"<html>Maintenance</html>": "HTML page",
        latest()[:60]: "cut off",
        envelope([{"id": 1}]): "not from a quotes endpoint",
    }
    api.replies = [*bad, latest()]
    for cause in bad.values():
        failed = save()
        assert cause in failed["error"] and failed["retry"] and KEY not in str(failed)
    assert rows(warehouse) == [] and list(landing.keys("live/")) == []
    kept = [landing.read(key) for key in landing.keys("rejected/")]
    assert len(kept) == len(bad) and KEY.encode() not in b"".join(kept)
    assert save()["result"]["rows_added"] == 1


def test_a_wrong_key_and_spent_credits_are_not_retried(api, save):
    for reply, fix in ((401, error(1001)), "weirline secret"), ((429, error(1010)), "are spent"):
        api.replies = [reply]
        failed = save()
        assert fix in failed["error"] and not failed["retry"]
    assert len(api.requests) == 2


def test_a_retry_before_or_after_the_commit_spends_no_credit(warehouse, api, save, monkeypatch):
    api.replies = [latest()]
    for owner, step in ((appender, "load"), (Landing, "settle")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, step, break_down)
            failed = save()
        assert "warehouse is restarting" in failed["error"] and failed["retry"]
    assert save()["result"] == save()["result"] == {"loaded": True, "rows_added": 0}
    assert (rows(warehouse), len(api.requests)) == ([(1,)], 1)


def test_a_failed_call_loads_nothing_and_the_retry_buys_only_the_rest(warehouse, api, save):
    api.replies = [latest(coin(1)), b"<html>", latest(coin(401))]
    assert "error" in save(coins=list(range(1, 402))) and rows(warehouse) == []
    assert save(coins=list(range(1, 402)))["result"]["rows_added"] == 2
    assert [len(one.query["id"].split(",")) for one in api.requests] == [400, 1, 1]


def test_the_next_run_loads_what_a_failed_run_landed(warehouse, api, save, landing, monkeypatch):
    api.replies = [at("12:00"), at("12:05")]
    with monkeypatch.context() as patch:
        patch.setattr(ingest, "connect", break_down)
        assert "error" in save("12:00")
    landing.land("live/2026-03-01/120100-damaged.json", b"{")
    landing.mark(["live/2026-03-01/120200-deleted.json"])
    monkeypatch.setattr("weirline.sources.landing.ARRIVES_WITHIN", timedelta(minutes=-1))
    done = save("12:05")
    assert done["result"]["rows_added"] == 2
    assert "damaged.json" in done["log"] and "deleted.json" in done["log"]
    assert landing.pending(*LANES) == []


@pytest.mark.parametrize("writes", [1, 2])
def test_the_next_run_loads_whatever_landed_before_a_kill(
    warehouse, api, save, landing, monkeypatch, writes
):
    api.replies, done, call = [at("12:00"), at("12:05")], [], BaseClient._make_api_call

    def until_killed(client, operation, parameters):
        reply = call(client, operation, parameters)
        done.append(operation)
        if done.count("PutObject") == writes:
            raise SystemExit
        return reply

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(BaseClient, "_make_api_call", until_killed)
        save("12:00")
    save("12:05")
    assert len(rows(warehouse)) == len(list(landing.keys("live/"))) == writes


def test_a_load_keeps_the_marker_of_a_response_that_is_on_its_way(do, landing):
    key = "saved/2026-03-01/120000-slow.json"
    landing.mark([key])
    assert do("load", rebuild=False)["result"] == {"rows_added": 0}
    boto3.client("s3").put_object(Bucket=landing.bucket, Key=f"landing/{key}", Body=latest())
    assert do("load", rebuild=False)["result"] == {"rows_added": 1}


def test_load_every_lands_each_run_and_wakes_the_warehouse_on_the_hour(
    warehouse, api, save, monkeypatch
):
    def loaded(clock, every="1h", **run):
        api.replies = [at(clock)]
        return save(clock, load_every=every, **run)["result"]["loaded"]

    with monkeypatch.context() as patch:
        patch.setattr(ingest, "connect", break_down)
        assert not any(map(loaded, ["12:05", "12:55", "12:55"]))
        assert "error" in save("13:00", load_every="1h")
    assert loaded("13:05") and len(rows(warehouse)) == 3
    assert loaded("13:05"), "a retry after the commit must still let dbt run"
    assert not loaded("13:10") and loaded("13:12", scheduled=False)
    assert loaded("13:15", every="5m") and len(rows(warehouse)) == 6


def test_five_thousand_coins_take_one_run_and_fifty_credits(warehouse, market, save):
    done = save(coins=list(range(1, 5_001)), api_url=market.url)
    assert (done["result"]["rows_added"], market.used) == (5_000, 50)
    assert warehouse.query("select distinct source from public.quote") == [("simulated",)]


def test_the_table_is_rebuilt_from_the_landing_alone(warehouse, api, save, do, monkeypatch):
    monkeypatch.setattr(ingest, "ROWS_PER_LOAD", 1)
    simulated.land_a_day(warehouse.bucket, Quotes())
    api.replies = [b"<html>", at("12:00"), at("12:05")]
    save(), save(), save("12:05")
    columns = "coin_id, price, last_updated, source, is_history"
    before = rows(warehouse, columns)
    warehouse.query("drop table public.quote")
    assert do("load", rebuild=False)["result"] == {"rows_added": 0}
    assert warehouse.query("select count(*) from public.quote") == [(0,)]
    assert do("load", rebuild=True)["result"] == {"rows_added": 288 + 2}
    assert rows(warehouse, columns) == before and len(api.requests) == 3


def test_a_task_gets_the_log_the_result_and_the_error_from_the_other_process(
    warehouse, api, monkeypatch, tmp_path
):
    from weirline.warm import place

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    api.replies, log = [latest(), (401, error(1001))], []
    run = {"quotes": {"api_url": api.url}, "at": "2026-03-01T12:00Z", "scheduled": True}
    try:
        assert (
            call(task_work.__name__, "save", log.append, **run, key=KEY, run_id="a")["rows_added"]
            == 1
        )
        with pytest.raises(BadInput, match="weirline secret API_KEY"):
            call(task_work.__name__, "save", log.append, **run, key=None, run_id="b")
    finally:
        place.stop_all(tmp_path)
    assert any("1 row added" in line for line in log)
    assert api.requests[1].path.startswith("/public-api/"), "the first task's key must be gone"


def test_the_marts_learn_whether_a_load_has_made_the_table(do):
    assert do("look")["result"] == {"exists": False}
    do("load", rebuild=False)
    assert do("look")["result"] == {"exists": True}


def test_the_monitors_hear_of_each_run_and_which_loads_are_live(
    save, do, api, warehouse, monkeypatch
):
    told = in_a_task(monkeypatch, warehouse.bucket)
    api.replies = [at("12:05"), at("13:00")]
    save("12:05", load_every="1h")
    waiting = told.last()
    assert (waiting.state, waiting.change) == ("unchanged", Change("public.quote"))
    save("13:00", load_every="1h")
    live = told.last().change
    assert (live.written, live.intent, live.arrived.rows) == (2, None, 2)
    assert (live.arrived.types["price"], live.arrived.empty["tvl"]) == ("number", 2)
    assert "load_id" not in live.arrived.types and "price" not in live.arrived.empty
    save("13:00", load_every="1h")
    assert told.last().change == Change("public.quote")
    do("load", rebuild=False)
    do("load", rebuild=True)
    assert [node.change.intent for node in told.nodes()] == ["backfill", "rebuild"]
