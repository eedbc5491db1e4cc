"""Draw a task for each model, from the plan that a sync published."""

import logging
import shlex
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any, NoReturn

from airflow.sdk import BaseOperator, TaskGroup

from weirline.airflow import internals, published
from weirline.airflow.base_operator import Words, has_template, mapping, project_folder
from weirline.airflow.operators import DbtBuildOperator
from weirline.airflow.task_group import dbt_tasks, follower_tasks
from weirline.dbt.command import selecting
from weirline.dbt.graph import ASSETS, BUILD_TASK, VERDICT, Plan, Selection
from weirline.errors import BadInput

# Airflow reads the whole DAG again for each trigger, so a run costs the square of its tasks.
MAX_TASKS = 300
_OF_GROUP = ("dag", "parent_group", "default_args", "tooltip", "doc_md", "group_display_name")
# Whatever the DAG's defaults say, these are for the build task alone. Followers start with the run.
_FOLLOWING = {
    "trigger_rule": "always",
    "retries": 0,
    "execution_timeout": None,
    "depends_on_past": False,
    "wait_for_downstream": False,
    "max_active_tis_per_dag": None,
    "max_active_tis_per_dagrun": None,
}

log = logging.getLogger(__name__)


class DbtTaskGroup(TaskGroup):
    """Other arguments go to the operator that runs dbt. docs/task-group.md describes them all."""

    def __init__(
        self,
        group_id: str = "dbt",
        *,
        select: Words = None,
        exclude: Words = None,
        selector: str | None = None,
        per_task: bool = False,
        source_freshness: bool = False,
        max_tasks: int | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(group_id, **{k: arguments.pop(k) for k in _OF_GROUP if k in arguments})
        given = {**self.dag.default_args, **self.default_args, **arguments}
        select = arguments.pop("models", select)
        # As an operator does, the group takes from `default_args` what it was not given.
        select = given.get("select", given.get("models")) if select is None else select
        exclude = given.get("exclude") if exclude is None else exclude
        selector = selector or given.get("selector")
        env = {k: str(v) for k, v in _literal("env", given.get("env")).items()}
        if target := given.get("target"):  # a model may be enabled for one target alone
            env |= _literal("target", {"DBT_TARGET": target})
        flags = given.get("flags") or ()
        selection = Selection(
            group=f"{self.dag.dag_id}/{self.group_id}",
            select=_words(select),
            exclude=_words(exclude),
            selector=selector,
            flags=selecting(shlex.split(flags) if isinstance(flags, str) else map(str, flags)),
            vars=_literal("vars", given.get("vars")),
            env=env,
            source_freshness=source_freshness,
            test_first=bool(given.get("test_first")),
            max_tasks=max_tasks or (None if per_task else MAX_TASKS),
        )
        folder = str(given.get("dir") or "")
        if not _is_literal([selection.select, selection.exclude, selector, folder]):
            raise BadInput(
                f"{selection.group}: a task group is drawn before any run, so it takes no "
                "template in its selection or `dir`. DbtBuildOperator does."
            )
        if select is not None and not selection.select:
            raise BadInput(f"{selection.group}: `select` is empty. Leave it out to select all.")
        place = {"dag": self.dag, "task_group": self}
        chosen = {"select": selection.select or None, "models": None, "selector": selector}
        arguments |= place | chosen | {"exclude": selection.exclude}
        if folder:
            from weirline.dbt import graph_file

            arguments["dir"] = project_folder(folder, self.dag.fileloc)
            plan: Plan | None = graph_file.plan(arguments["dir"], selection)
        else:
            plan = published.plan(selection)
        if plan is None:
            # DAG files and the graph reach Airflow one by one, and a run may start in between.
            log.warning("%s is not in the graph: until a sync, it is one task.", selection.group)
            DbtBuildOperator(task_id=BUILD_TASK, **arguments)
            return
        arguments["source_freshness"] = source_freshness
        if per_task:
            _draw_apart(plan, arguments)
        else:
            _draw_together(self, plan, arguments)

    def __enter__(self) -> NoReturn:
        raise BadInput("A DbtTaskGroup holds dbt's tasks alone. Put yours before or after it.")


def _draw_apart(plan: Plan, arguments: dict[str, Any]) -> None:
    drawn: dict[str, BaseOperator] = {}
    for task in plan.tasks:
        # A trigger rule is for the way into the group. Inside it, tests must gate.
        gated: dict[str, Any] = {"trigger_rule": "all_success"} if task.upstream else {}
        drawn[task.id] = dbt_tasks.DbtNodesOperator(
            task_id=task.id, plan=plan, own=task, **arguments | gated
        )
        drawn[task.id].set_upstream([drawn[id] for id in task.upstream])


def _draw_together(group: DbtTaskGroup, plan: Plan, arguments: dict[str, Any]) -> None:
    if group.dag.fail_fast:
        raise BadInput(f"{group.dag.dag_id}: in a DAG with fail_fast, a group needs per_task=True.")
    # These say where a task goes when it is cleared and runs dbt by itself.
    shared = ("dag", "task_group", "queue", "pool", "executor", "executor_config")
    place: dict[str, Any] = {name: arguments[name] for name in shared if name in arguments}
    place |= _FOLLOWING
    # After this long a task looks from a worker, which costs about a second of CPU for each.
    place["patience"] = timedelta(seconds=120 + 6 * len(plan.tasks))
    # In a mapped group, Airflow would start a follower before it can be expanded. On an Airflow
    # that is not tested, followers have no trigger in which to wait.
    tested = internals.is_tested()
    if not tested or next(group.iter_mapped_task_groups(), None):
        place["trigger_rule"] = "all_done"
    build = dbt_tasks.DbtGroupOperator(task_id=BUILD_TASK, plan=plan, **arguments)
    drawn: dict[str, BaseOperator] = {}
    node = None
    for task in plan.tasks:
        if node and tested:
            node = internals.twin(node, task.id)
        else:
            node = follower_tasks.DbtNode(task_id=task.id, **place)
        drawn[task.id] = node
        node.follow([drawn[id] for id in task.upstream] or [build])
    if build.emit_assets:
        drawn[ASSETS] = emitter = follower_tasks.DbtAssets(task_id=ASSETS, **place)
        emitter.follow([build])
    last = [task for task in drawn.values() if not task.downstream_task_ids]
    follower_tasks.DbtVerdict(task_id=VERDICT, **place).follow(last)


def _words(value: Words) -> tuple[str, ...]:
    return tuple(filter(str.strip, map(str, [value] if isinstance(value, str) else value or ())))


def _literal(name: str, values: object) -> dict[str, Any]:
    """The values that are known before a run. They may enable a model, so dbt is given them."""
    if not isinstance(values, Mapping) and not _is_literal(values):
        return {}
    return {key: value for key, value in mapping(name, values).items() if _is_literal(value)}


def _is_literal(value: object) -> bool:
    if isinstance(value, str):
        return not has_template(value)
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_literal, value.values() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, int | float | date)
