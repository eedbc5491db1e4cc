"""The Data API's sessions, results and limits, through boto3."""

import time
import tracemalloc

import boto3
import pytest
from botocore.exceptions import ClientError

from tests.fixtures.warehouse import as_admin
from weirline.local.redshift.api import data, executing


@pytest.fixture(scope="module")
def api(module_warehouse):
    return boto3.client("redshift-data")


@pytest.fixture(scope="module")
def place(module_warehouse):
    return {"WorkgroupName": "tests", "Database": module_warehouse.deployment.warehouse.database}


@pytest.fixture
def session(api, place):
    return {"SessionId": run(api, "select 1", SessionKeepAliveSeconds=5, **place)["SessionId"]}


def run(api, sql, **where):
    started = api.execute_statement(Sql=sql, **where)
    return api.describe_statement(Id=started["Id"], WaitTimeSeconds=30)


def values(api, sql, **where):
    records = api.get_statement_result(Id=run(api, sql, **where)["Id"])["Records"]
    return [next(iter(field.values())) for record in records for field in record]


def test_a_session_keeps_its_tables_settings_and_transaction(api, session):
    for sql in ("create temp table mine (n int)", "set timezone to 'Asia/Tokyo'", "begin"):
        assert run(api, sql, **session)["Status"] == "FINISHED"
    assert run(api, "insert into mine values (1), (2)", **session)["ResultRows"] == 2
    assert run(api, "select 1 / 0", **session)["Status"] == "FAILED"
    assert "aborted" in run(api, "select 1", **session)["Error"]
    run(api, "rollback", **session)
    asked = "select count(*), current_setting('timezone') from mine"
    assert values(api, asked, **session) == [0, "Asia/Tokyo"]


def test_a_session_runs_one_statement_at_a_time_and_outlives_a_cancel(api, session):
    slow = api.execute_statement(Sql="select pg_sleep(60)", **session)["Id"]
    with pytest.raises(ClientError, match="one statement at a time"):
        run(api, "select 1", **session)
    with pytest.raises(ClientError, match="does not have result"):
        api.get_statement_result(Id=slow)
    assert api.cancel_statement(Id=slow)["Status"]
    assert api.describe_statement(Id=slow)["Status"] == "ABORTED"
    assert values(api, "select 7", **session) == [7]
    with pytest.raises(ClientError, match="Could not cancel"):
        api.cancel_statement(Id=slow)


def test_an_idle_session_closes_and_rolls_back(api, place, session, module_warehouse):
    assert "SessionId" not in run(api, "select 1", **place)
    with pytest.raises(ClientError, match="Give one of"):
        run(api, "select 1", **place, **session)
    pid = run(api, "begin", SessionKeepAliveSeconds=1, **session)["RedshiftPid"]
    while module_warehouse.admin("select 1 from pg_stat_activity where pid = %s", pid):
        time.sleep(0.1)
    with pytest.raises(ClientError, match="is expired"):
        run(api, "select 1", **session)


def test_columns_are_described_even_with_no_rows(api, place):
    sql = "select 1.5::decimal(12, 3) as d, 'a'::varchar(9) as v, 1::bigint as n where false"
    done = run(api, sql, **place)
    assert (done["HasResultSet"], done["ResultRows"]) == (True, 0)
    columns = api.get_statement_result(Id=done["Id"])["ColumnMetadata"]
    assert [(c["name"], c["typeName"], c["precision"], c["scale"]) for c in columns] == [
        ("d", "numeric", 12, 3),
        ("v", "varchar", 9, 0),
        ("n", "int8", 19, 0),
    ]
    made = run(api, "create temp table t as select 1 as n", **place)
    assert (made["HasResultSet"], made["ResultRows"]) == (False, -1)


def test_a_batch_that_commits_each_statement_goes_on_after_a_failure(api, place):
    done = api.batch_execute_statement(
        Sqls=["select 1 / 0", "select 1"], ExecutionMode="AUTO_COMMIT", WaitTimeSeconds=30, **place
    )
    parts = api.describe_statement(Id=done["Id"])["SubStatements"]
    assert [part["Status"] for part in parts] == ["FAILED", "FINISHED"]


def test_the_documented_limits_hold(api, session, monkeypatch):
    with pytest.raises(ClientError, match="larger than 100kB"):
        run(api, "select 1 -- " + "é" * 52_000, **session)
    wide = "select repeat('a', 40000), repeat('b', 40000)"
    assert "rows of up to 64 KB" in run(api, wide, **session)["Error"]
    monkeypatch.setattr(executing, "MAX_RESULT_BYTES", 10_000)
    assert "size limit" in run(api, "select generate_series(1, 100000)", **session)["Error"]
    assert values(api, "select 7", **session) == [7]


def test_results_stay_out_of_memory_and_old_ones_go(api, session, monkeypatch):
    tracemalloc.start()
    try:
        large = run(api, "select n, repeat('x', 1000) from generate_series(1, 30500) n", **session)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10e6 < 30e6 < large["ResultSize"]
    last = api.get_statement_result(Id=large["Id"], NextToken="30")
    assert (last["Records"][-1][0], last["TotalNumRows"]) == ({"longValue": 30500}, 30500)
    assert "NextToken" not in last
    monkeypatch.setattr(data, "MAX_KEPT_BYTES", 10e6)
    run(api, "select 1", **session)
    with pytest.raises(ClientError, match="does not exist"):
        api.describe_statement(Id=large["Id"])


def test_no_size_of_answer_leaves_a_libpq_client_waiting(warehouse):
    """Without blocking, libpq reads once for each time that its socket has something."""
    with as_admin(warehouse.deployment.warehouse) as run:
        for size in range(5000, 9000, 7):
            rows = " union all ".join(f"select repeat('{letter}', {size})" for letter in "abc")
            assert len(run(rows)) == 3
