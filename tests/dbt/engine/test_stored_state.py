"""`state:`, `result:` and `source_status:` leave out nothing that a full build would change."""

import json

import pytest

from tests.dbt.overlay.test_project_shapes import settings
from tests.fixtures.dbt import GATED, Project, until
from weirline.dbt.job import Attempt, InGroup

pytestmark = pytest.mark.slow

MODIFIED, FRESHER = ("state:modified+",), ("source_status:fresher+",)
EVENTS = "{{ source('public', 'events') }}"


def attempt(day, task="dbt", **tries):
    return Attempt("shop", f"run{day}", f"2027-01-0{day}T00:00:00+00:00", task, **tries)


class Chain:
    """A group with `per_task`, whose tasks run in the order given. Each has one node."""

    def __init__(self, project, select, *ids):
        self.project, self.select, self.ids = project, select, ids

    def task(self, day, at):
        others = self.ids[:at] + self.ids[at + 1 :]
        group = InGroup(other_nodes=others, id="dbt", related_tasks=self.ids[:at])
        job = {"attempt": attempt(day, self.ids[at]), "group": group}
        return self.project.run(select=self.select, nodes=(self.ids[at],), job=job).ok

    def run(self, day):
        return all(self.task(day, at) for at in range(len(self.ids)))


@pytest.fixture
def load(project, warehouse):
    warehouse.query("create table public.events as select 1 as n, '2026-01-01'::timestamp as at")
    fresh = {"loaded_at_field": "at", "freshness": {"warn_after": {"count": 1, "period": "day"}}}
    source = {"name": "public", "tables": [{"name": "events", "config": fresh}]}
    project.write({"models/s.yml": json.dumps({"sources": [source]})})
    project.models(a=f"select 1 / n as n from {EVENTS}", b="select * from {{ ref('a') }}")
    return lambda n: warehouse.query(f"insert into public.events values ({n}, '2026-01-02')")


def test_white_space_in_a_string_is_a_change_and_so_is_taking_it_back(project, warehouse):
    for day, (gap, part) in enumerate([(" ", "b"), ("  ", "c"), (" ", "b")], start=1):
        project.models(a=f"select split_part('a b  c', '{gap}', 2)::varchar as part")
        project.run(select=MODIFIED, job={"attempt": attempt(day)}).check()
        assert warehouse.query("select part from dbt.a") == [(part,)]


def test_yaml_counts_where_a_config_in_the_sql_has_the_same_setting(project, warehouse):
    project.models(a="{{ config(meta={'x': 0}) }} select {{ config.get('meta', {}).get('n') }} n")
    for day in (1, 2):
        project.write({"models/a.yml": f"models: [{{name: a, config: {{meta: {{n: {day}}}}}}}]"})
        project.run(select=MODIFIED, job={"attempt": attempt(day)}).check()
    assert warehouse.query("select n from dbt.a") == [(2,)]


def test_a_large_seed_and_a_materialization_are_compared_too(project, warehouse):
    for day in (1, 2):
        own = f"""{{% materialization own, default %}}{{% call statement('main') %}}
            create table dbt.made{day} (n int) {{% endcall %}}{{% do adapter.commit() %}}
            {{{{ return({{'relations': []}}) }}}}{{% endmaterialization %}}"""
        seed = "n,text\n" + f"{day},{'x' * 50_000}\n" * 22
        project.write({"macros/own.sql": own, "seeds/large.csv": seed})
        project.models(a="{{ config(materialized='own') }} select 1", same="select 1 as n")
        result = project.run(select=MODIFIED, job={"attempt": attempt(day)}).check()
    assert set(result.nodes) == {"model.p.a", "seed.p.large"}
    assert project.run(select=MODIFIED, job={"attempt": attempt(3)}).check().nodes == {}


def test_a_green_run_of_another_selection_hides_no_edit(project, warehouse):
    for day, select in enumerate((MODIFIED, ("a",), MODIFIED), start=1):
        project.models(a="select 1 as id", b=f"select {min(day, 2)} as id")
        project.run(select=select, job={"attempt": attempt(day)}).check()
    assert warehouse.query("select id from dbt.b") == [(2,)]


def test_a_selector_that_is_widened_is_another_selection(project, warehouse):
    for day, (names, id) in enumerate([("ab", 1), ("a", 2), ("ab", 2)], start=1):
        definition = {"intersection": ["state:modified", {"union": list(names)}]}
        selectors = {"selectors": [{"name": "ci", "definition": definition}]}
        project.write({"selectors.yml": json.dumps(selectors)})
        project.models(a="select 1 as id", b=f"select {id} as id")
        project.run(selector="ci", job={"attempt": attempt(day)}).check()
    assert warehouse.query("select id from dbt.b") == [(2,)]


def test_with_no_history_an_exclusion_by_result_excludes_nothing(project, warehouse):
    project.models(a="select 1 as id")
    result = project.run(exclude=("result:error",), job={"attempt": attempt(1)})
    assert set(result.check().nodes) == {"model.p.a"}


def test_a_run_that_was_overtaken_has_left_other_code(project, warehouse, gate, tmp_path):
    slow = Project(tmp_path / "older", project.worker)
    slow.models(first=GATED, a="select 1 as id from {{ ref('first') }}")
    running = slow.start(job={"attempt": attempt(1)})
    until(gate.waiting)
    # This run writes another table, so it need not wait.
    project.models(a="{{ config(alias='b') }} select 2 as id")
    project.run(select=MODIFIED, job={"attempt": attempt(2)}).check()
    gate.open()
    running.result().check()
    result = project.run(select=MODIFIED, job={"attempt": attempt(3)})
    assert set(result.check().nodes) == {"model.p.a"}


def test_a_hook_that_is_the_same_is_not_modified(project, warehouse):
    project.write(settings(**{"on-run-end": "select count(*) from {{ ref('a') }}"}))
    project.models(a="select 1 as id")
    for day in (1, 2):
        result = project.run(select=("+state:modified",), job={"attempt": attempt(day)})
    assert result.check().nodes == {}


def test_a_rollback_builds_the_table_that_a_renamed_model_has_replaced(project, warehouse):
    first = {"a": "select 1 as id"}
    second = {"renamed": "{{ config(alias='a') }} select 2 as id", "broken": "select nonsense"}
    for day, models in enumerate((first, second, first), start=1):
        for file in project.folder.glob("models/*"):
            file.unlink()
        project.models(**models)
        assert project.run(select=MODIFIED, job={"attempt": attempt(day)}).ok == (day != 2)
    assert warehouse.query("select id from dbt.a") == [(1,)]


def test_a_task_sees_the_edit_that_failed_upstream_and_was_taken_back(project, warehouse):
    project.models(child="{{ config(materialized='view') }} select id from {{ ref('parent') }}")
    project.write({"tests/small.sql": "select * from {{ ref('parent') }} where id > 1"})
    chain = Chain(project, MODIFIED, "model.p.parent", "test.p.small", "model.p.child")
    for day, id in enumerate((1, 2, 1), start=1):
        project.models(parent=f"select {id} as id")
        assert chain.run(day) == (id == 1)
    assert warehouse.query("select id from dbt.child") == [(1,)]


def test_a_task_sees_the_error_upstream_that_kept_it_from_running(project, warehouse, load):
    chain = Chain(project, ("result:error+", "source:public.events+1"), "model.p.a", "model.p.b")
    assert chain.run(1)
    load(0)
    assert not chain.run(2)
    warehouse.query("update public.events set n = 1")
    assert chain.run(3)
    assert warehouse.query("select count(*) from dbt.b") == [(2,)]


def test_a_load_between_two_tasks_reaches_both_in_the_next_run(project, warehouse, load):
    chain = Chain(project, FRESHER, "model.p.a", "model.p.b")
    assert chain.run(1)
    assert chain.task(2, 0)
    load(1)
    assert chain.task(2, 1)
    assert chain.run(3)
    assert warehouse.query("select count(*) from dbt.b") == [(2,)]


def test_a_cleared_task_looks_at_the_sources_again(project, warehouse, load):
    for day in (1, 2):
        project.run(select=FRESHER, job={"attempt": attempt(day)}).check()
    load(1)
    project.run(select=FRESHER, job={"attempt": attempt(2, try_number=2, max_tries=1)}).check()
    assert warehouse.query("select count(*) from dbt.b") == [(2,)]
