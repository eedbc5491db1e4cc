from dataclasses import replace

from weirline.dbt.job import Attempt

FIRST = Attempt("dag", "manual__1", "2027-01-01T00:00:00+00:00", "dbt", try_number=1, max_tries=3)
SECOND = replace(FIRST, try_number=2)


def ran(result):
    return {name.split(".")[2] for name, node in result.nodes.items() if not node.earlier}


def broken_chain(project):
    project.models(
        a="select 1 as id",
        b="select id from {{ ref('a') }} join public.late using (id)",
        c="select id from {{ ref('b') }}",
    )
    assert not project.run(job={"attempt": FIRST}).ok


def test_a_retry_redoes_only_what_failed_or_was_skipped(project, warehouse):
    broken_chain(project)
    assert ran(project.run(job={"attempt": SECOND})) == {"b", "c"}
    warehouse.query("create table public.late as select 1 as id")

    result = project.run(job={"attempt": replace(FIRST, try_number=3)}).check()

    assert ran(result) == {"b", "c"}
    assert result.nodes["model.p.a"].relation  # so its asset is still emitted
    assert warehouse.query("select id from dbt.c") == [(1,)]


def test_anything_but_a_plain_retry_redoes_all(project, warehouse):
    broken_chain(project)
    everything = {"a", "b", "c"}
    cleared_task = replace(SECOND, max_tries=4)
    cleared_run = replace(SECOND, run_started="2027-01-02T00:00:00+00:00")

    for attempt in (cleared_task, cleared_run, replace(SECOND, map_index=1)):
        assert ran(project.run(job={"attempt": attempt})) == everything
    assert ran(project.run(job={"attempt": SECOND}, vars={"since": 2})) == everything
    assert ran(project.run(job={"attempt": SECOND}, env={"SINCE": "2"})) == everything
    project.models(a="select 2 as id")
    assert ran(project.run(job={"attempt": SECOND})) == everything


def test_a_retry_after_a_failed_hook_runs_the_hook_again(project, warehouse):
    project.models(a="select 1 as id")
    project.write({"dbt_project.yml": "{name: p, on-run-end: ['select * from public.late']}"})

    for attempt in (FIRST, SECOND):
        result = project.run(job={"attempt": attempt})
        assert not result.ok
        assert "public.late" in result.explain()


def test_a_hook_that_is_tried_again_sees_the_schemas_that_were_built(project, warehouse):
    """An ephemeral model or an exposure never passes, and must not count as work that is left."""
    project.models(e="{{ config(materialized='ephemeral') }} select 1", a="select 1 as id")
    hook = "insert into public.late values ('{{ schemas | join }}')"
    project.write(
        {
            "dbt_project.yml": f'{{name: p, on-run-end: ["{hook}"]}}',
            "models/x.yml": "exposures: [{name: x, type: ml, owner: {name: o}}]",
        }
    )
    assert not project.run(job={"attempt": FIRST}).ok
    warehouse.query("create table public.late (name varchar)")

    project.run(job={"attempt": SECOND}).check()

    assert warehouse.query("select name from public.late") == [("dbt",)]
