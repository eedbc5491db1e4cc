"""Where a job follows dbt's run. Each method gets dbt's own function first."""

from typing import TYPE_CHECKING

from dbt.graph.selector import NodeSelector
from dbt.task.base import BaseRunner
from dbt.task.run import MicrobatchModelRunner, RunTask
from dbt.task.runnable import GraphRunnableTask
from redshift_connector import Cursor

from weirline.dbt.worker.patches import around

if TYPE_CHECKING:
    from weirline.dbt.worker.only_changed.decisions import OnlyChanged
    from weirline.dbt.worker.retry import Retry
    from weirline.dbt.worker.tracker import Tracker


def follow(tracker: "Tracker") -> None:
    around(NodeSelector, "get_selected", tracker.select)
    around(GraphRunnableTask, "_runtime_initialize", tracker.begin)
    around(GraphRunnableTask, "call_runner", tracker.start)
    around(BaseRunner, "run", tracker.build)
    around(GraphRunnableTask, "_handle_result", tracker.finish)


def resume(retry: "Retry") -> None:
    around(RunTask, "safe_run_hooks", retry.hooks.run_all)
    around(RunTask, "get_hook_sql", retry.hooks.render)
    around(Cursor, "execute", retry.hooks.execute)
    around(BaseRunner, "run", retry.build)
    around(Cursor, "execute", retry.execute)
    around(MicrobatchModelRunner, "get_batches", retry.batches.choose)
    around(MicrobatchModelRunner, "_is_incremental", retry.batches.is_incremental)
    around(GraphRunnableTask, "call_runner", retry.batches.run)


def skip(only_changed: "OnlyChanged") -> None:
    around(BaseRunner, "run", only_changed.build)
    around(Cursor, "execute", only_changed.execute)
