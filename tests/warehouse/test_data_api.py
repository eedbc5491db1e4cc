import json
from decimal import Decimal
from types import SimpleNamespace

import boto3
import pytest
from click.testing import CliRunner

from weirline.cli import target
from weirline.cli.query import sql
from weirline.errors import BadInput, WeirlineError
from weirline.warehouse.data_api import query


@pytest.fixture
def where(module_warehouse):
    return module_warehouse.deployment.warehouse


def test_values_keep_their_types(where):
    assert query(
        where,
        "select 1 as i, 0.1::float8 + 0.2 as f, 1.50::numeric(5, 2) as n, false as b, null as z, "
        "'' as e, '比特 :x' as s, '2026-01-02 03:04:05'::timestamp as t, 'NaN'::float8 > 1 as nan",
    ) == [
        {
            "i": 1,
            "f": 0.1 + 0.2,
            "n": Decimal("1.50"),
            "b": False,
            "z": None,
            "e": "",
            "s": "比特 :x",
            "t": "2026-01-02 03:04:05",
            "nan": True,
        }
    ]


def test_parameters_stay_text(where):
    name = "x'; drop table t; --\\"
    rows = query(
        where, "select :name::text as a, (:n + :n::int) as b, ':n' as c", {"name": name, "n": 2}
    )
    assert rows == [{"a": name, "b": 4, "c": ":n"}]


@pytest.mark.parametrize(
    "arguments", [(" ",), ("select :a", {"a": ""}), ("select :a", {"a": None})]
)
def test_what_the_api_cannot_take_is_refused(where, arguments):
    with pytest.raises(BadInput):
        query(where, *arguments)


def test_every_page_is_read(where):
    rows = query(where, "select n from generate_series(1, 2500) as n")
    assert [row["n"] for row in rows] == list(range(1, 2501))
    assert query(where, "select 1 where false") == []


def test_repeated_column_names_lose_no_value(where):
    assert query(where, "select 1 as a, 2 as a, 3 as a_2") == [{"a": 1, "a_3": 2, "a_2": 3}]


def test_the_reader_sees_later_schemas_and_cannot_write(module_warehouse, where):
    module_warehouse.query("create schema later")
    module_warehouse.query("create table later.t as select 7 as n")
    assert query(where, "select n from later.t") == [{"n": 7}]
    for statement in ("delete from later.t", "create table public.mine (n int)"):
        with pytest.raises(WeirlineError, match="The query failed: permission denied"):
            query(where, statement)


def test_ctrl_c_cancels_the_statement(module_warehouse, where):
    running = "select 1 from pg_stat_activity where wait_event = 'PgSleep'"

    def interrupt(**_):
        if module_warehouse.admin(running):
            raise KeyboardInterrupt

    events, polling = boto3.DEFAULT_SESSION.events, "before-call.redshift-data.DescribeStatement"
    events.register(polling, interrupt)
    with pytest.raises(KeyboardInterrupt):
        query(where, "select pg_sleep(100)")
    events.unregister(polling, interrupt)
    assert module_warehouse.admin(running) == []


def test_the_command_prints_numbers_exactly(module_warehouse, monkeypatch):
    attached = SimpleNamespace(deployment=module_warehouse.deployment)
    monkeypatch.setattr(target, "attach", lambda env: attached)
    doubles = [5e-22, 1.5e26, 64123.123456789012, 5e-324]
    columns = [f"'{value!r}'::float8 as d{index}" for index, value in enumerate(doubles)]
    text = f"select {', '.join(columns)}, 12345678901234567890.12 as n, '-inf'::float8 as i"

    printed = CliRunner().invoke(sql, ["-", "--json"], input="\ufeff" + text).stdout

    assert list(json.loads(printed)[0].values())[:4] == doubles
    assert printed.endswith('"n": 12345678901234567890.12, "i": "-Infinity"}]\n')
    assert CliRunner().invoke(sql, ["select 1 as one"]).stdout.split() == ["one", "---", "1"]
