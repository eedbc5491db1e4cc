"""What a build tells the monitors of each table."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest

from tests.fixtures.announced import Announced
from weirline.dbt.job import Attempt, Restore

pytestmark = pytest.mark.slow

STARTED = "2027-01-01T00:00:00+00:00"
PEOPLE = "select * from raw_data.people"
NEWER = " {% if is_incremental() %} where n > (select max(n) from {{ this }}) {% endif %}"


def growing(settings=""):
    return f"{{{{ config(materialized='incremental', {settings}) }}}} {PEOPLE}{NEWER}"


def snapshot(name, settings):
    config = f"{{{{ config(unique_key='id', {settings}) }}}}"
    return f"{{% snapshot {name} %}}{config} {PEOPLE} {{% endsnapshot %}}"


@pytest.fixture
def run(project, warehouse):
    warehouse.query("create schema if not exists raw_data")
    warehouse.query("create table raw_data.people (id int, n int, seen timestamp)")
    warehouse.query("insert into raw_data.people values (1, 1, sysdate), (2, 1, sysdate)")
    numbers, announced = itertools.count(1), Announced(warehouse.bucket)

    def again(job=None, **command):
        attempt = Attempt("shop", f"run{next(numbers)}", STARTED, "dbt")
        project.run(job={"attempt": attempt} | (job or {}), **command)
        assert "could not be stored" not in project.log
        return {name: change for name, change in announced.changes().items() if change}

    return again


def each(changes, fact):
    return {name: getattr(change, fact) for name, change in changes.items()}


@pytest.mark.parametrize("test_first", [False, True])
def test_written_is_the_rows_added_and_replaced_or_is_unknown(project, warehouse, run, test_first):
    begin = f"{datetime.now(UTC) - timedelta(days=1):%F}"
    project.models(
        appended=growing(),
        swapped=growing("unique_key='id', incremental_strategy='delete+insert'"),
        merged=growing("unique_key='id', incremental_strategy='merge'"),
        batched="{{ config(materialized='incremental', incremental_strategy='microbatch', "
        f"event_time='seen', batch_size='day', begin='{begin}') }}}} {PEOPLE} "
        "where seen >= '{{ model.batch.event_time_start if model.batch }}' "
        "and seen < '{{ model.batch.event_time_end if model.batch }}'",
        whole="{{ config(alias='whole_table') }} " + PEOPLE,
        shown="{{ config(materialized='view') }} " + PEOPLE,
    )
    project.write(
        {
            "seeds/fixed.csv": "one\n1\n",
            "snapshots/checked.sql": snapshot("checked", "strategy='check', check_cols=['n']"),
            "snapshots/timed.sql": snapshot("timed", "strategy='timestamp', updated_at='seen'"),
        }
    )
    counted = ("appended", "swapped", "checked", "timed")
    first = run({"test_first": test_first})
    made_anew = {name for name in first if first[name].intent == "full refresh"}
    assert made_anew == {*counted, "merged", "batched"}
    assert {name for name in first if first[name].is_whole} == {"whole", "fixed"}
    assert (first["whole"].table, first["shown"].table) == ("dbt.whole_table", "dbt.shown")

    warehouse.query("update raw_data.people set n = 2, seen = seen + interval '1 s' where id = 1")
    warehouse.query("insert into raw_data.people values (3, 2, sysdate), (4, 2, sysdate)")
    unknown = dict.fromkeys(("merged", "batched", "whole", "shown", "fixed"))
    for written in (3, 0):
        later = run({"test_first": test_first})
        assert each(later, "written") == dict.fromkeys(counted, written) | unknown
        assert set(each(later, "intent").values()) == {None}
        assert each(later, "definition") == each(first, "definition")


def test_what_a_person_set_out_to_do_is_told(project, run):
    project.models(log=growing(), kept=growing("full_refresh=false"), whole=PEOPLE)
    run()
    refreshed = each(run(full_refresh=True), "intent")
    assert refreshed == {"log": "full refresh", "kept": None, "whole": "full refresh"}
    assert run(flags=("--empty",))["kept"].intent == "full refresh"
    period = ("--event-time-start", "2026-01-01", "--event-time-end", "2026-01-02")
    assert run(flags=period)["log"].intent == "backfill"
    backfill = Attempt("shop", "past", STARTED, "dbt", is_backfill=True)
    assert run({"attempt": backfill})["whole"].intent == "backfill"
    assert run({"own_schema": "dbt_mine"}) == {}


def test_the_definition_follows_edits_upstream_and_the_project_s_vars_alone(project, run):
    def edited(**how):
        nonlocal last
        before, last = last, each(run(**how), "definition")
        return {name for name in last if last[name] != before[name]}

    project.models(a="select {{ var('n', 1) }} as n", b="select * from {{ ref('a') }}", c=PEOPLE)
    last = each(run(), "definition")
    assert edited(vars={"n": 2}, env={"TODAY": "Monday"}) == set()
    project.models(c=f"{PEOPLE} where id = 1")
    assert edited() == {"c"}
    settings = "{name: p, profile: mine, models: {+materialized: table}, vars: {n: 3}}"
    project.write({"dbt_project.yml": settings})
    assert edited() == {"a", "b"}


def test_a_model_is_told_of_once_published_left_unchanged_or_restored(project, warehouse, run):
    def attempt(number):
        return Attempt("shop", "retried", STARTED, "dbt", -1, number, 1, 1)

    project.models(log=growing(), whole=PEOPLE)
    test = "select 1 from {{ ref('log') }}, {{ ref('whole') }}, raw_data.faults"
    project.write({"tests/sound.sql": test})
    warehouse.query("create table raw_data.faults (n int)")
    run({"test_first": True})
    warehouse.query("insert into raw_data.faults values (1)")
    warehouse.query("insert into raw_data.people values (3, 2, sysdate)")
    assert run({"test_first": True, "attempt": attempt(1)}) == {}
    warehouse.query("delete from raw_data.faults")
    published = run({"test_first": True, "attempt": attempt(2)})
    assert each(published, "table") == {"log": "dbt.log", "whole": "dbt.whole"}
    assert published["log"].written is None
    restored = run({"test_first": True, "restore": Restore()}, select=("whole",))
    assert each(restored, "intent") == {"whole": "restore"}
    for _ in range(2):
        left = run({"only_changed": True}, select=("whole",), exclude=("sound",))
    assert left == {"whole": published["whole"]}
