"""A retry learns from a model's receipt whether its rows are in."""

import json
from dataclasses import replace

import pytest

from tests.dbt.engine.test_retry import APPENDS, FIRST, LATE, SECOND, count, mend, ran
from tests.fixtures.commits import cut
from tests.fixtures.dbt import GATED, until

pytestmark = pytest.mark.slow

OWN = """{% materialization adds, default %}
    {% call statement('main') %}insert into {{ this }} {{ sql }}{% endcall %}
    {% do adapter.commit() %}{{ return({'relations': []}) }}
{% endmaterialization %}"""


@pytest.fixture
def cut_try(project, warehouse):
    """A first try, whose commit of the model `log` is cut."""
    warehouse.query("create table dbt.log (id int)")

    def play(when):
        database = warehouse.deployment.warehouse.database
        with cut(when, warehouse.instance.postgres, database, "dbt.log") as happened:
            assert not project.run(job={"attempt": FIRST}).ok
            assert happened.is_set()

    return play


@pytest.mark.parametrize("hook", ["", "{{ config(post_hook='select 1') }}"])
@pytest.mark.parametrize(("when", "again"), [("before", {"log", "after"}), ("after", {"after"})])
def test_a_cut_commit_needs_no_person(project, warehouse, cut_try, when, again, hook):
    project.models(log=hook + APPENDS, after="select id from {{ ref('log') }}")
    cut_try(when)
    assert ran(project.run(job={"attempt": SECOND}).check()) == again
    assert (count(warehouse, "dbt.log"), count(warehouse, "dbt.after")) == (1, 1)


@pytest.mark.parametrize(
    ("when", "ending"), [("before", ""), ("after", ""), ("after", "; commit; begin")]
)
def test_a_strategy_of_the_teams_own_is_in_doubt_only_if_it_commits(
    project, warehouse, cut_try, when, ending
):
    adds = "{{ get_incremental_append_sql(given) }}" + ending
    strategy = f"{{% macro get_incremental_adds_sql(given) %}}{adds}{{% endmacro %}}"
    project.write({"macros/adds.sql": strategy})
    project.models(log="{{ config(incremental_strategy='adds') }}" + APPENDS)
    cut_try(when)
    assert project.run(job={"attempt": SECOND}).ok == (not ending)
    assert count(warehouse, "dbt.log") == 1


@pytest.mark.parametrize("hook", ["after_commit(HOOK)", "['commit', HOOK]"])
def test_receipts_are_written_beside_the_checks_of_only_changed(project, warehouse, hook):
    warehouse.query("create table dbt.log (id int)")
    warehouse.query("create table dbt.raw as select 1 as id")
    hook = hook.replace("HOOK", "'grant select on {{ this }} to nobody_yet'")
    settings = f"materialized='incremental', post_hook={hook}"
    project.models(log=f"{{{{ config({settings}) }}}} select id from dbt.raw")
    assert not project.run(job={"attempt": FIRST, "only_changed": True}).ok
    assert "twice" in project.run(job={"attempt": SECOND, "only_changed": True}).explain()
    assert count(warehouse, "dbt.log") == 1


def test_a_materialization_of_the_teams_own_stays_red_in_doubt(project, warehouse, cut_try):
    project.write({"macros/adds.sql": OWN})
    project.models(log="{{ config(materialized='adds') }} select 1 as id")
    cut_try("after")
    assert "append them twice" in project.run(job={"attempt": SECOND}).explain()
    assert count(warehouse, "dbt.log") == 1


def test_with_no_transaction_a_missing_receipt_proves_nothing(project, warehouse, cut_try):
    flags = {"redshift_skip_autocommit_transaction_statements": True}
    project.write({"dbt_project.yml": json.dumps({"name": "p", "flags": flags})})
    project.models(log=APPENDS)
    cut_try("after")
    assert "append them twice" in project.run(job={"attempt": SECOND}).explain()
    assert count(warehouse, "dbt.log") == 1


def test_a_post_hook_that_commits_and_then_fails_is_not_taken_for_done(project, warehouse):
    project.models(log=f"{{{{ config(post_hook=['commit', '{LATE}']) }}}} {APPENDS}")
    assert not project.run(job={"attempt": FIRST}).ok
    mend(warehouse)
    assert "append them twice" in project.run(job={"attempt": SECOND}).explain()
    assert count(warehouse, "dbt.log") == 1


@pytest.mark.parametrize("whom", ["dbt", "its keeper", "the job"])
def test_a_model_that_a_killed_try_never_reached_runs_in_the_retry(project, warehouse, gate, whom):
    project.models(slow=GATED, log=APPENDS + " from {{ ref('slow') }}")
    running = project.start(job={"attempt": FIRST})
    until(gate.waiting)
    until(lambda: len(project.jobs()) == 1)  # The last test's may still be ending.
    (job,) = project.jobs()
    keeper, dbt = job.children(recursive=True)

    {"dbt": dbt, "its keeper": keeper, "the job": job}[whom].kill()

    assert "died" in running.result().error
    until(lambda: not gate.waiting())
    gate.open()
    project.run(job={"attempt": SECOND}).check()
    assert count(warehouse, "dbt.log") == 1


def test_a_start_hook_that_writes_through_the_adapter_in_a_retry_is_never_green(project, warehouse):
    drops = "{% set old = load_relation(ref('log')) %}"
    drops += "{% do adapter.drop_relation(old) if old %}"
    project.write({"dbt_project.yml": json.dumps({"name": "p", "on-run-start": drops})})
    project.models(log=APPENDS, flaky=LATE)
    assert not project.run(job={"attempt": FIRST}).ok
    mend(warehouse)
    assert "through the adapter" in project.run(job={"attempt": SECOND}).explain()
    last = project.run(job={"attempt": replace(SECOND, try_number=3)})
    assert "neither be kept nor appended again" in last.explain()
