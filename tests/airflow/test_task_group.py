import json
from dataclasses import asdict, replace
from datetime import timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG, BaseOperator, TaskGroup
from airflow.serialization.serialized_objects import OperatorSerialization

from weirline.airflow import DbtTaskGroup, internals, published
from weirline.airflow.task_group.dbt_tasks import DbtNodesOperator
from weirline.airflow.task_group.siblings import Group
from weirline.dbt import builds
from weirline.dbt.graph import Plan, Selection, Task
from weirline.dbt.results import Node, Result
from weirline.errors import BadInput
from weirline.releases import layout

PLAN = Plan.of(
    [
        Task("source.s.freshness", ["source.p.s"], []),
        Task("a", ["model.p.a"], ["source.s.freshness"]),
        Task("b.unit_test", ["unit_test.p.b.u"], ["a"]),
        Task("b", ["model.p.b"], ["b.unit_test"]),
        Task("c", ["model.p.c"], []),
    ],
    {"unit_test.p.b.u": "model.p.b"},
)


@pytest.fixture
def dag(tmp_path, monkeypatch):
    groups = [("dbt", 300), ("dbt", None), ("outer.dbt", 300)]
    graph = {Selection(f"d/{id}", max_tasks=most).key: asdict(PLAN) for id, most in groups}
    (tmp_path / layout.POINTER).write_text(json.dumps({"graph": graph}))
    monkeypatch.setattr(published, "folder", lambda: tmp_path)
    defaults = {"retries": 3, "execution_timeout": timedelta(hours=1), "trigger_rule": "all_done"}
    with DAG("d", default_args=defaults) as dag:
        yield dag


def test_tasks_before_the_group_hold_dbt_back_and_tasks_after_wait_for_the_verdict(dag):
    before, late, early, after = (BaseOperator(task_id=id) for id in ("x", "y", "z", "after"))
    with TaskGroup("outer"):
        group = DbtTaskGroup()
    before >> group >> after
    late >> group["b"] << early
    assert group["build"].upstream_task_ids == {"x", "y", "z"}
    assert after.upstream_task_ids == {"outer.dbt.verdict"}
    last = {"outer.dbt.b", "outer.dbt.c", "outer.dbt.assets"}
    assert group["verdict"].upstream_task_ids == last


def test_retries_and_time_limits_belong_to_the_task_that_runs_dbt(dag):
    group = DbtTaskGroup(full_refresh=True, pool="warehouse")
    build, node = group["build"], group["a"]
    assert (build.retries, build.full_refresh, build.trigger_rule) == (3, True, "all_done")
    assert (node.retries, node.execution_timeout, node.pool) == (0, None, "warehouse")


def test_a_default_trigger_rule_does_not_undo_the_gates_between_tasks(dag):
    group = DbtTaskGroup(per_task=True)
    assert [group[id].trigger_rule for id in ("c", "b")] == ["all_done", "all_success"]


def test_a_selection_that_the_graph_lacks_runs_as_one_task(dag):
    (task,) = DbtTaskGroup(select="new", exclude="old")
    assert task.command(None).argv() == ["build", "--select", "new", "--exclude", "old"]


def test_a_selection_in_default_args_counts_as_it_does_for_an_operator(dag):
    dag.default_args |= {"models": "new", "exclude": "old"}
    (task,) = DbtTaskGroup()
    assert task.command(None).argv() == ["build", "--select", "new", "--exclude", "old"]
    (task,) = DbtTaskGroup("own", select="a", exclude=[])
    assert task.command(None).argv() == ["build", "--select", "a"]


@pytest.mark.parametrize(
    "arguments",
    [{"select": "{{ params.x }}"}, {"select": []}, {"select": " "}, {"dir": "{{ ds }}"}],
)
def test_what_cannot_be_drawn_before_a_run_is_refused(dag, arguments):
    with pytest.raises(BadInput, match="d/dbt"):
        DbtTaskGroup(**arguments)


def test_each_node_goes_to_the_dbt_command_that_can_run_it():
    assert PLAN.commands() == {
        "source freshness": {"source.p.s"},
        "build": {"model.p.a", "unit_test.p.b.u", "model.p.b", "model.p.c"},
        "test": set(),
    }
    assert PLAN.only(PLAN.tasks[2]).commands()["test"] == {"unit_test.p.b.u"}
    assert PLAN.behind({"source.p.s"}) == {"model.p.a", "unit_test.p.b.u", "model.p.b"}


def test_a_copied_task_is_stored_as_a_constructed_one_and_shares_nothing_with_it(dag):
    group = DbtTaskGroup(pool="warehouse")
    made, copied = group["source.s.freshness"], group["c"]
    stored = [OperatorSerialization.serialize_operator(task) for task in (made, copied)]
    differing = {key for key in stored[0] | stored[1] if stored[0].get(key) != stored[1].get(key)}
    assert differing == {"task_id", "downstream_task_ids"}
    assert dag.get_task("dbt.c") is copied
    copied.on_failure_callback.append(print)
    copied.params["added"] = 1
    assert (made.on_failure_callback, dict(made.params)) == ([], {})


def test_a_models_asset_is_left_to_the_task_in_which_its_last_test_passes(monkeypatch):
    own, shared = "test.p.own", "test.p.shared"
    nodes = {
        "a": Node("model.p.a", "success", relation="a", tests=[own, shared, "test.p.excluded"]),
        "b": Node("model.p.b", "success", relation="b", tests=[shared]),
        "c": Node("model.p.c", "success", relation="c"),
        "a.test": Node(own, "pass", parents=["model.p.a"]),
        "shared.test": Node(shared, "pass", parents=["model.p.a", "model.p.b"]),
    }
    plan, xcom = Plan.of([Task(id, [node.id], []) for id, node in nodes.items()], {}), {}
    monkeypatch.setattr(Group, "of", lambda ti: Group("d", "r", "dbt", -1))
    monkeypatch.setattr(Group, "xcom", lambda _, task, key: xcom.get((task, key)))
    monkeypatch.setattr(internals, "asset_event_extras", lambda *_: [])

    def emits(task):
        ti = SimpleNamespace(try_number=1, xcom_push=lambda k, v: xcom.update({(task.id, k): v}))
        ti.xcom_push("builds", builds.of([node := nodes[task.id]]))
        operator = DbtNodesOperator(task_id="t", plan=plan, own=task)
        context = {"ti": ti, "dag_run": SimpleNamespace(clear_number=0)}
        return sorted(operator.to_announce(context, Result("build", {node.id: node})))

    assert list(map(emits, plan.tasks)) == [[], [], ["model.p.c"], [], ["model.p.a", "model.p.b"]]


def test_an_unchanged_model_is_owed_an_asset_only_if_its_last_build_had_none():
    left = Node("model.p.a", "unchanged", relation="a", started=9, earlier=True)
    assert builds.of([left]) == {}
    assert builds.of([replace(left, last_built=5)])[left.id]["at"] == 5


def test_a_dag_that_fails_fast_is_told_which_mode_it_needs(dag):
    dag.fail_fast, dag.default_args = True, {}
    with pytest.raises(BadInput, match="per_task=True"):
        DbtTaskGroup()
