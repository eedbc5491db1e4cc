import json
import signal
import subprocess
import sys
from dataclasses import replace

import boto3
import pytest

from tests.dbt.engine.test_retry import FIRST, ran
from tests.fixtures.dbt import GATED, until
from weirline.dbt.command import Command
from weirline.dbt.job import Job
from weirline.dbt.run import run
from weirline.dbt.runner import Local
from weirline.warm import messages

pytestmark = pytest.mark.slow

TASK = """
import sys
from weirline.dbt.command import Command
from weirline.dbt.job import Job
from weirline.dbt.run import run
run(Job(Command("build", select=tuple(sys.argv[2:])), sys.argv[1]))
"""


@pytest.fixture
def chain(project, gate):
    project.models(
        a="select 1 as id",
        slow=f"-- {{{{ ref('a') }}}}\n{GATED}",
        after="select id from {{ ref('slow') }}",
    )


def nothing_is_left(project, warehouse, gate):
    until(lambda: not gate.waiting() and not project.jobs())
    leases = boto3.client("s3").get_object(Bucket=warehouse.bucket, Key="locks/dbt.json")
    assert set(json.load(leases["Body"])) <= {"writers"}
    assert project.scratch() == []


@pytest.mark.parametrize("warm", [True, False])
def test_stopping_cancels_the_query(project, warehouse, gate, chain, warm):
    running = project.start(runner=Local(warm=warm))
    until(gate.waiting)

    project.stop.set()

    assert "was stopped" in running.result().error
    nothing_is_left(project, warehouse, gate)


@pytest.mark.parametrize("words", [("run-operation", "m"), ("compile",)])
def test_a_macros_query_ends_with_its_job_too(project, warehouse, gate, words):
    macro = f"{{% macro m() %}}{{% do run_query('{GATED}') if execute %}}{{% endmacro %}}"
    project.write({"macros/m.sql": macro, "models/a.sql": "{{ m() }} select 1 as id"})
    running = project.start(words[0], flags=words[1:])
    until(gate.waiting)

    project.jobs()[0].kill()

    assert not running.result().ok
    until(lambda: not gate.waiting())


def test_an_exception_in_the_task_cancels_the_query(project, warehouse, gate, chain):
    def time_out(node):
        if node.id == "model.p.slow":
            until(gate.waiting)
            raise TimeoutError

    with pytest.raises(TimeoutError):
        run(Job(Command("build"), str(project.folder)), on_node=time_out)

    nothing_is_left(project, warehouse, gate)


def test_a_task_killed_outright_leaves_nothing(project, warehouse, gate, chain):
    task = subprocess.Popen([sys.executable, "-c", TASK, project.folder])
    until(gate.waiting)

    task.kill()
    task.wait()

    nothing_is_left(project, warehouse, gate)


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_when_dbt_dies_finished_models_keep_their_state(project, warehouse, gate, chain, how):
    running = project.start(job={"attempt": FIRST})
    until(gate.waiting)
    (dbt,) = project.jobs()

    getattr(dbt, how)()

    result = running.result()
    assert {name: node.status for name, node in result.nodes.items()} == {
        "model.p.a": "success",
        "model.p.slow": "error",
        "model.p.after": "skipped",
    }
    assert ("died" if how == "kill" else "stopped") in result.error
    nothing_is_left(project, warehouse, gate)
    gate.open()
    assert ran(project.run(job={"attempt": replace(FIRST, try_number=2)}).check()) == {
        "slow",
        "after",
    }


class Lagging:
    """Like a container, whose lines are sent in batches: the last ones die with it."""

    def run(self, job, env, on_line, stop):
        kinds = set()

        def hear(line):
            kinds.update(messages.read(line) or ())
            if "opened" not in kinds or "end" in kinds:
                on_line(line)

        return Local().run(job, env, hear, stop)


def test_when_dbts_last_reports_are_lost_its_query_ends_and_no_row_is_appended_twice(
    project, warehouse, gate, chain
):
    project.models(a="{{ config(materialized='incremental') }} select 1 as id")
    running = project.start(job={"attempt": FIRST}, runner=Lagging())
    until(gate.waiting)

    project.jobs()[0].kill()

    assert "died" in running.result().error
    nothing_is_left(project, warehouse, gate)
    gate.open()
    project.run(job={"attempt": replace(FIRST, try_number=2)}).check()
    assert warehouse.query("select id from dbt.a") == [(1,)]


def test_scratch_stays_flat_over_twenty_tasks_some_failed_and_some_killed(project, warehouse, gate):
    project.models(good="select 1 as id", bad="select nope")
    for number in range(20):
        if number % 10 != 5:
            fails = number % 3 == 0
            assert project.run(select=("bad" if fails else "good",)).ok != fails
            assert project.scratch() == []
            continue
        # The lock of a killed task outlasts this test, so each builds a table of its own.
        project.models(slow=f"{{{{ config(alias='slow{number}') }}}} {GATED}")
        until(lambda: not project.jobs())
        task = subprocess.Popen([sys.executable, "-c", TASK, project.folder, "slow"])
        until(lambda: gate.waiting() > number // 10)  # noqa: B023
        (dbt,) = project.jobs()
        task.send_signal(signal.SIGSTOP)  # or it would clear up after dbt
        dbt.kill()
        task.kill()
        task.wait()
        until(lambda: not dbt.is_running())  # noqa: B023
        assert len(project.scratch()) == 1
