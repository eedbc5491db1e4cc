"""What a load of files or of a function's rows tells the monitors."""

import io

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.fixtures.announced import in_a_task
from weirline.config import Source, sources
from weirline.errors import BadInput
from weirline.history.change import Arrived, Change
from weirline.history.reader import Reader
from weirline.sources import function, prefix
from weirline.sources.personal import forgetting

TABLE = "raw_data.t"


@pytest.fixture
def told(warehouse, monkeypatch):
    return in_a_task(monkeypatch, warehouse.bucket)


@pytest.fixture
def follow(site, warehouse):
    def run(files=None, **settings):
        for name, body in (files or {}).items():
            boto3.client("s3").put_object(Bucket=warehouse.bucket, Key=f"in/{name}", Body=body)
        source = Source(files=f"s3://{warehouse.bucket}/in/", **settings)
        prefix.follow(source, site.log(), warehouse.deployment.warehouse)

    return run


@pytest.fixture
def call(site, warehouse):
    def load(id, given, replace=False):
        asked = function.FetchCall("dag/task", id, "", sources.options(), replace)
        function.load(asked, lambda _: given, site.log(), warehouse.deployment.warehouse)

    return load


def counts(change):
    return change.written, change.added, change.replaced, change.deleted


def test_a_load_tells_its_counts_and_each_column_s_type_and_empty_values(site, told):
    site.load(
        "id,n,note,at,ok,unused\n1,NA,NA,2024-01-01T00:00Z,true,\n2,,,,false,\n3,4,x,,true,\n",
        key="id",
    )
    first = told.last().change
    types = {"id": "number", "n": "number", "note": "text", "at": "time with zone"}
    empty = {"n": 2, "note": 1, "at": 2, "unused": 3}
    assert first.arrived == Arrived(3, types | {"ok": "boolean", "unused": ""}, empty)
    site.load("id,n\n3,0.5\n", "id,note\n4,y\n5,z\n", key="id")
    second = told.last().change
    assert (counts(second), second.is_whole, second.intent) == ((3, 2, 1, 0), False, None)
    del types["at"]
    assert second.arrived == Arrived(3, types, {"n": 2, "note": 1})
    assert second.definition == first.definition
    site.load("id\n9\n", replace=True)
    whole = told.last().change
    assert (counts(whole), whole.is_whole) == ((1, 1, 0, 5), True)
    assert whole.definition != first.definition


def test_a_typed_format_gives_the_type_that_it_declares(site, told):
    site.load('[{"n": 1, "code": "a"}]', name="a.json")
    site.load('[{"n": "2", "code": 7}, {"n": "3", "code": null}]', name="a.json")
    swapped = {"n": "text", "code": "number"}
    assert told.last().change.arrived == Arrived(2, swapped, {"code": 1}, is_declared=False)
    pq.write_table(pa.table({"n": [1.5, None], "code": ["", "b"]}), body := io.BytesIO())
    site.load(body.getvalue(), name="a.parquet")
    types = {"n": "number", "code": "text"}
    assert told.last().change.arrived == Arrived(2, types, {"n": 1, "code": 1})


def test_a_load_with_nothing_to_take_has_no_figure_and_a_failed_one_no_change(site, told):
    site.run(request := site.land("n\n1\n"))
    site.run(request)
    site.load("n\n1\n")
    with pytest.raises(BadInput):
        site.load("n\nx\n")
    assert [node.change for node in told.nodes()[1:]] == [Change(TABLE), Change(TABLE), None]


def test_repairs_say_what_they_are_and_how_large_the_table_is_left(site, told):
    site.load("n\n1\n2\n")
    site.load("n\n3\n")
    told.nodes()
    with site.opened() as load:
        load.undo(2)
    with site.opened() as load:
        load.rebuild()
    site.query(f"drop table {TABLE}")
    with site.opened() as load:
        load.catch_up()
    with site.opened() as load:
        forgetting.forget(load, {"n": "1"}, lambda table: None)
    found = [(node.change.intent, node.change.withdraws, node.rows) for node in told.nodes()]
    assert found == [
        ("undo", 2, 2),
        ("rebuild", None, 2),
        ("rebuild", None, 2),
        ("forget", None, 1),
    ]


@pytest.mark.parametrize(
    ("run", "date", "intent"),
    [
        ("backfill__2027-01-01T00:00:00+00:00", "2027-01-01T00:00:00+00:00", "backfill"),
        ("cli__20270104T120000_ab12", "2027-01-01T00:00:00+00:00", "backfill"),
        ("cli__20270104T120000_ab12", "2027-01-04T12:00:00.250000+00:00", None),
        ("asset_triggered__2027-01-04", "", None),
    ],
)
def test_a_run_for_a_past_date_is_a_backfill(site, told, monkeypatch, run, date, intent):
    monkeypatch.setenv("AIRFLOW_CTX_DAG_RUN_ID", run)
    monkeypatch.setenv("AIRFLOW_CTX_LOGICAL_DATE", date)
    site.load("n\n1\n")
    assert told.last().change.intent == intent


def test_a_prefix_tells_of_idle_runs_and_of_the_files_beside_a_refused_one(
    follow, site, told, warehouse
):
    follow()
    assert told.nodes() == []
    follow({"day=1/a.csv": "n,email\n1,a\n2,b\n"})
    first = told.last().change
    assert first.arrived == Arrived(2, {"n": "number", "email": "text", "day": "number"})
    follow()
    idle = told.last()
    assert (idle.id, idle.state, idle.rows) == (f"load.{TABLE}", "unchanged", None)
    assert idle.change == Change(TABLE)
    assert len(Reader(warehouse.bucket).node(TABLE, 9, None)) == 1

    follow({"day=1/a.csv": "n,email\n1,a\n2,b\n3,c\n", "day=2/b.csv": "n\nx\n"}, exclude=["email"])
    partly = told.last()
    assert (partly.state, partly.rows, counts(partly.change)) == ("error", 3, (3, 1, 2, 0))
    assert "email" not in partly.change.arrived.types
    assert partly.change.definition != first.definition


def test_rows_that_were_only_caught_up_are_not_counted_beside_new_ones(follow, site, told):
    follow({"a.csv": "n\n1\n2\n"})
    site.query(f"drop table {TABLE}")
    follow({"b.csv": "n\n3\n"})
    node = told.last()
    assert (node.rows, node.change.written, node.change.intent) == (3, 1, None)


def test_a_function_that_gives_no_rows_has_written_none_of_them(call, told):
    call("never loaded", [])
    assert told.nodes() == []
    call("a", [{"n": 1, "note": ""}, {"n": 2}])
    assert told.last().change.arrived == Arrived(
        2, {"n": "number", "note": "text"}, {"note": 2}, False
    )
    call("a", [])
    assert told.last().change == Change(TABLE)
    call("b", [])
    idle = told.last()
    assert (idle.state, idle.rows, idle.change.written) == ("unchanged", None, 0)


@pytest.mark.slow
def test_a_dlt_table_that_got_no_rows_is_told_of_beside_one_that_did(
    call, told, monkeypatch, tmp_path
):
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    monkeypatch.setenv("PROVIDERS__ENABLE_AIRFLOW_SECRETS", "false")
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path))
    import dlt

    def resources(**counts):
        return [dlt.resource([{"n": 1}] * count, name=name) for name, count in counts.items()]

    call("first", resources(a=1, b=1, c=0))
    told.nodes()
    call("second", resources(a=2, b=0, c=0))
    written = [(node.name, node.change.written) for node in told.nodes()]
    assert written == [(f"{TABLE}_b", 0), (f"{TABLE}_a", 2)]
