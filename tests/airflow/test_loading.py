from collections import defaultdict
from types import SimpleNamespace
from unittest import mock

import pytest
from airflow.sdk.exceptions import AirflowSkipException

from tests.sources.conftest import site  # noqa: F401
from weirline import config
from weirline.airflow import LoadOperator, assets, loading, source_asset


@pytest.fixture
def execute(warehouse, monkeypatch):
    monkeypatch.setattr(loading, "settings", lambda: config.Config(name="p"))

    def run(operator, run_id, start="first"):
        events = defaultdict(mock.Mock)
        context = {
            "dag_run": SimpleNamespace(dag_id="d", run_id=run_id, start_date=start),
            "ti": SimpleNamespace(map_index=-1),
            "outlet_events": events,
            "ds": "2026-01-01",
        }
        rows = operator.execute(context)
        return rows, [call.args[0] for call in events[assets.LOADED].add.call_args_list]

    return run


def test_a_cleared_run_appends_nothing_twice_and_no_rows_emit_no_asset(execute, warehouse):
    daily = LoadOperator(task_id="t", table="days", fetch=lambda ds: [{"day": ds}])
    assert source_asset("days") in execute(daily, "a")[1]
    execute(daily, "a", start="cleared")
    assert warehouse.query("select day::varchar from raw_data.days") == [("2026-01-01",)]
    assert execute(LoadOperator(task_id="u", table="days", fetch=list), "a")[1] == []


@pytest.mark.slow
def test_a_request_that_is_refused_skips_its_task_and_tells_the_caller(site, monkeypatch):  # noqa: F811
    monkeypatch.setattr(loading, "settings", lambda: config.Config(name="p"))

    def execute(body):
        params = {"table": "raw_data.t", "request": site.land(body).id, "rebuild": False}
        context = {"params": params, "ti": ti, "outlet_events": defaultdict(mock.Mock)}
        return loading.RequestOperator(task_id="load").execute(context)

    ti = mock.Mock()
    done = execute("Sales\n\nid,n\n1,2\n")
    assert done["rows_added"] == 1 and any("header is on line 3" in note for note in done["notes"])
    with pytest.raises(AirflowSkipException):
        execute("id,n\n2,x\n")
    assert "line 2, column n" in ti.xcom_push.call_args.args[1]["refused"]


@pytest.mark.slow
def test_a_dlt_source_works_as_the_function(execute, warehouse, monkeypatch, tmp_path):
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path))
    import dlt

    orders = [{"id": 1, "version": 1}, {"id": 2, "version": 1}]

    @dlt.source
    def shop():
        return dlt.resource(lambda: (yield orders), name="orders")

    for run, fetch in enumerate([shop, shop()]):
        rows, _ = execute(LoadOperator(task_id="t", table="s.orders", fetch=fetch, key="id"), run)
        orders[:] = [{"id": 2, "version": 2}]
    assert rows == {"rows_added": 0, "rows_replaced": 1}
    assert warehouse.query("select * from s.orders order by id") == [(1, 1), (2, 2)]
