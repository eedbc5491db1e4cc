import time

import pytest

from tests.fixtures.dbt import GATED, until
from weirline.dbt import builds
from weirline.errors import BadInput, WeirlineError

pytestmark = pytest.mark.slow

TESTS = """
models:
  - name: a
    columns: [{name: id, data_tests: [not_null, {unique: {config: {severity: warn}}}]}]
unit_tests:
  - name: b_copies
    model: b
    given: [{input: ref('a'), rows: [{id: 7}]}]
    expect: {rows: [{id: 7}]}
"""


def statuses(result):
    part = {"unit_test": 3}
    return {
        name.split(".")[part.get(name.split(".")[0], 2)]: node.status
        for name, node in result.nodes.items()
    }


def test_a_warning_is_green_and_shown_and_children_run(project, warehouse):
    project.models(
        a="select 1 as id union all select 1",
        e="{{ config(materialized='ephemeral') }} select id from {{ ref('a') }}",
        b="select id from {{ ref('a') }}",
        c="select id from {{ ref('e') }}",
    )
    project.write({"models/a.yml": TESTS})

    result = project.run().check()

    assert statuses(result) == {
        **dict.fromkeys("abc", "success"),
        "not_null_a_id": "pass",
        "unique_a_id": "warn",
        "b_copies": "pass",
    }
    assert list(result.summary()["warned"].values()) == ["Got 1 result, configured to warn if != 0"]
    assert any(
        line.level == "warn" and "unique_a_id" in line.node for line in project.lines if line.node
    )
    assert result.nodes["model.p.c"].relation.endswith(".dbt.c")
    assert warehouse.query("select count(*) from dbt.c") == [(2,)]
    assert not project.run("test", warn_error=True, select=("unique_a_id",)).ok


def test_each_result_says_what_was_run_and_when_and_what_is_there_now(project, warehouse):
    project.models(
        a="select 1 as id union all select 1",
        v="{{ config(materialized='view') }} select 1 as id",
        log="{{ config(materialized='incremental') }} select id from {{ ref('v') }}",
    )
    project.write(
        {
            "seeds/s.csv": "id\n1\n2\n3\n",
            "models/a.yml": "models: [{name: a, columns: [{name: id, data_tests: [unique]}]}]",
        }
    )
    project.run(select=("+log",)).check()
    before = time.time()

    nodes = project.run().nodes

    a, v, log = (nodes[f"model.p.{name}"] for name in ("a", "v", "log"))
    assert [node.table_rows for node in (a, v, log, nodes["seed.p.s"])] == [2, None, 2, 3]
    assert (log.rows, list(log.parents), a.sql) == (1, [v.id], "select 1 as id union all select 1")
    assert before < v.started < log.started < log.ended < time.time()
    assert a.thread.startswith("Thread")
    (test,) = a.tests
    assert warehouse.query(nodes[test].sql) == [(1, 2)]
    passed_at = {id: node.ended for id, node in nodes.items() if node.passed}
    assert set(builds.tested(builds.of(nodes.values()), nodes, passed_at)) == {
        v.id,
        log.id,
        "seed.p.s",
    }


def test_a_failure_names_the_node_and_the_databases_error(project, warehouse):
    project.models(a="select nope", b="select * from {{ ref('a') }}", c="select 1 as id")

    result = project.run()

    assert statuses(result) == {"a": "error", "b": "skipped", "c": "success"}
    with pytest.raises(
        WeirlineError, match=r'(?s)model\.p\.a: .*"nope" does not.*Skipped: model.p.b'
    ):
        result.check()
    assert not result.permanent
    assert "compiled code at" not in result.explain() + project.log


def test_a_failed_batch_gives_the_databases_error(project, warehouse):
    project.models(
        m="""{{ config(materialized='incremental', incremental_strategy='microbatch',
        unique_key='id', event_time='day', begin='2024-01-01', batch_size='day') }}
        select nope as id, 1 as day"""
    )
    days = ("--event-time-start", "2024-01-01", "--event-time-end", "2024-01-02")
    failed = project.run(flags=days).nodes["model.p.m"]
    assert '"nope" does not exist' in failed.message
    assert "select nope" in failed.sql


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ({"select": ("qoute",)}, "qoute"),
        ({"select": ("quote qoute",)}, "qoute"),
        ({"select": ("quote", "tag:nightyl+")}, "tag:nightyl"),
        ({"select": ("quote,other",)}, "quote,other"),
        ({"select": ("quote",), "exclude": ("quote",)}, "quote"),
        ({"selector": "some"}, "gone"),
        ({"nodes": ("model.p.quote", "model.p.gone")}, "model.p.gone"),
        ({"flags": ("--no-such-flag",)}, "--no-such-flag"),
    ],
)
def test_a_wrong_selection_fails_by_name_and_builds_nothing(project, warehouse, command, named):
    project.models(quote="select 1 as id", other="select 1 as id")
    project.write(
        {"selectors.yml": "selectors: [{name: some, definition: {union: [quote, gone]}}]"}
    )

    with pytest.raises(BadInput, match=named):
        project.run(**command).check()

    assert warehouse.admin("select * from pg_tables where schemaname = 'dbt'") == []


def test_selection_is_dbts_own_and_brings_the_tests(project, warehouse):
    project.models(
        a="{{ config(tags=['t']) }} select 1 as id",
        b="select id from {{ ref('a') }}",
        z="select 1 as id",
    )
    project.write({"models/a.yml": TESTS})

    for select in ("tag:t", "+b"):
        asked = {"select": (select,), "exclude": ("tag:unused",)}
        listed = project.run("ls", flags=("--output=json", "--output-keys=unique_id"), **asked)
        built = project.run(**asked).check()
        assert set(built.nodes) == {line.split('"')[3] for line in listed.output}
        assert "not_null_a_id" in statuses(built)

    assert list(project.run(nodes=("model.p.a",)).check().nodes) == ["model.p.a"]
    assert project.run("snapshot").ok  # it has none, and none was asked for
    assert not project.run("test", select=("z",)).ok


def test_no_change_is_a_right_answer_to_a_selection_of_changes(project, warehouse, tmp_path):
    project.models(a="select 1 as id")
    project.run("parse", job={"artifacts": str(tmp_path / "before")}).check()

    result = project.run(select=("state:modified+",), flags=("--state", str(tmp_path / "before")))

    assert (result.ok, result.nodes) == (True, {})


def test_a_project_that_does_not_parse_fails_with_dbts_reason(project, warehouse):
    project.models(a="select * from {{ ref('gone') }}")
    assert "depends on a node named 'gone'" in project.run().error


def test_a_stale_or_unreadable_source_fails_with_its_reason(project, warehouse):
    fresh = "config: {loaded_at_field: seen, freshness: {error_after: {count: 1, period: day}}}"
    tables = f"[{{name: old, {fresh}}}, {{name: gone, {fresh}}}]"
    project.write({"models/s.yml": f"sources: [{{name: public, tables: {tables}}}]"})
    warehouse.query("create table public.old as select '2020-01-02'::timestamp as seen")

    said = project.run("source freshness").explain()

    assert "source.p.public.old: Its newest row is from 2020-01-02" in said
    assert '"public.gone" does not exist' in said


def test_failing_fast_cancels_the_other_queries(project, warehouse, gate):
    warehouse.admin("""create function public.later() returns int language plpgsql as $$ begin
        while (select count(*) from pg_stat_activity where wait_event = 'PgSleep'
               and datname = current_database() and pid <> pg_backend_pid()) = 0
        loop perform pg_stat_clear_snapshot(); perform pg_sleep(0.01); end loop;
        raise 'broken'; end $$""")
    project.models(slow=GATED, bad="select public.later() as id")

    assert "broken" in project.run(flags=("--fail-fast",)).explain()

    until(lambda: not gate.waiting())
