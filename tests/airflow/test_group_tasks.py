# ruff: noqa: F811
"""A group's tasks run what was drawn, and fail if the run would select more."""

import pytest
from airflow.sdk.exceptions import AirflowFailException

from tests.airflow import test_operators
from tests.fixtures.dbt import project, worker  # noqa: F401
from weirline.airflow.task_group.dbt_tasks import DbtGroupOperator, DbtNodesOperator
from weirline.dbt.graph import Plan, Task

A, B = Task("a", ["model.p.a"], []), Task("b", ["model.p.b"], ["a"])
UNIT = Task("b.unit_test", ["unit_test.p.b.u"], [])
FRESH = Task("source.public.t.freshness", ["source.p.public.t"], [])
PLAN = Plan.of([A, B], {})
ON = {"vars": {"on": "{{ ds }}"}}
WHEN = "var('on', '') != '' or env_var('ON', '') != '' or target.name == 'other'"
YAML = """
sources:
  - name: public
    config:
      loaded_at_field: "'2999-01-01'::timestamp"
      freshness: {error_after: {count: 1, period: day}}
    tables: [{name: t}, {name: u, config: {enabled: "{{ var('source', false) | as_bool }}"}}]
unit_tests: [{name: u, model: b, given: [{input: ref('a'), rows: []}], expect: {rows: []}}]
"""


@pytest.fixture
def run(project, warehouse):
    project.models(
        a="select 1 as id",
        b="select id from {{ ref('a') }}",
        empty="",
        passing="{{ config(materialized='ephemeral') }} select 1",
        extra=f"{{{{ config(enabled={WHEN}) }}}} select id from {{{{ ref('b') }}}}",
    )

    def run(kind=DbtNodesOperator, plan=PLAN, **arguments):
        return (
            test_operators.Task(kind, project, plan=plan, **arguments).execute().summary["counts"]
        )

    return run


@pytest.mark.parametrize("how", [ON, {"env": {"ON": "{{ ds }}"}}, {"target": "other"}])
def test_a_model_that_only_the_run_enables_fails_it_before_anything_is_built(run, warehouse, how):
    for mode in ({"kind": DbtGroupOperator}, {"own": A}):
        with pytest.raises(AirflowFailException, match=r"disagree.* selects model\.p\.extra, for"):
            run(**mode, **how)
    assert warehouse.admin("select * from pg_tables where schemaname = 'dbt'") == []


def test_what_the_selection_leaves_out_needs_no_task(run, project):
    assert run(DbtGroupOperator) == {"success": 2}
    assert run(select="+b", **ON) == {"success": 2}
    assert run(own=A, exclude="extra", **ON) == run(own=B, **ON) == {"success": 1}
    project.write({"tests/t.sql": "select 1 from {{ ref('a') }}"})
    assert run(flags="--exclude-resource-type test") == {"success": 2}
    assert run(select="a+", flags="--resource-type model") == {"success": 2}
    assert run(select="a b", flags="--indirect-selection empty") == {"success": 2}


def test_freshness_and_unit_tests_alone_are_checked_too(run, project, warehouse):
    run()
    warehouse.query("create table public.t as select 1 as id")
    project.write({"models/a.yml": YAML})
    units = Plan.of([UNIT], {UNIT.nodes[0]: "model.p.b"})
    assert run(plan=units, flags="--resource-type unit_test") == {"pass": 1}
    with pytest.raises(AirflowFailException, match=r"selects model\.p\.extra,"):
        run(plan=units, select="test_type:unit extra", **ON)
    sources = {"plan": Plan.of([FRESH], {}), "select": "source:*", "source_freshness": True}
    assert run(**sources) == {"pass": 1}
    with pytest.raises(AirflowFailException, match=r"selects source\.p\.public\.u,"):
        run(**sources, vars={"source": True})


def test_a_task_behind_freshness_alone_still_leads():
    plan = Plan.of([FRESH, A._replace(upstream=[FRESH.id]), B], {})
    assert [plan.leads(task) for task in plan.tasks] == [True, True, False]
