"""Play Airflow's part for one DAG run: the order of its tasks, their tries and their failures."""

import inspect
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from graphlib import TopologicalSorter
from types import SimpleNamespace

from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowException, AirflowFailException
from airflow.sdk.execution_time.context import OutletEventAccessors

from tests.differential.projects import END, START
from tests.differential.scenarios import ALWAYS, OPERATOR, PER_TASK
from weirline.airflow import DbtBuildOperator, DbtTaskGroup


@dataclass
class Outcome:
    ok: bool
    nodes: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    tries: int = 1  # the most that a task took
    held_back: bool = False  # whether a task never ran, since one before it failed


class StateStore(dict):
    """What Airflow keeps for a task between its tries."""

    set = dict.__setitem__

    def delete(self, key):
        self.pop(key, None)


def execute(operator, context):
    """Airflow's wrapper would complain that no task runner is calling."""
    inspect.unwrap(type(operator).execute)(operator, context)


class DagRun:
    def __init__(self, dag_id, run_id, run, arguments, set_faults, log):
        self.dag_id, self.run_id, self.run, self.arguments = dag_id, run_id, run, arguments
        self.set_faults, self.log = set_faults, log
        self.clear_number, now = 0, datetime.now(UTC)
        self.start_date = self.run_after = self.logical_date = self.data_interval_end = now
        self.data_interval_start = now - timedelta(days=1)

    def play(self):
        """One task at a time. A group's other tasks only show what these have done."""
        outcome, passed, tasks = Outcome(True), set(), self._tasks()
        waits_for = {id: sorted(tasks[id].upstream_task_ids) for id in sorted(tasks)}
        for place, id in enumerate(TopologicalSorter(waits_for).static_order()):
            if not passed.issuperset(waits_for[id]):
                outcome.held_back = True
            elif error := self._run_task(id, outcome, first=place == 0):
                outcome.ok, outcome.error = False, f"{id}: {error}"
            else:
                passed.add(id)
        return outcome

    def _tasks(self):
        """Those that run dbt. They are made anew for each try, as a worker makes them."""
        with DAG(self.dag_id) as dag:
            if self.run.through == OPERATOR:
                DbtBuildOperator(task_id="build", **self.arguments)
            else:
                DbtTaskGroup(per_task=self.run.through == PER_TASK, **self.arguments)
        return {task.task_id: task for task in dag.tasks if isinstance(task, DbtBuildOperator)}

    def _run_task(self, id, outcome, first):
        """The error of its last try, if that failed."""
        store = StateStore()
        for number in range(1, self.run.tries + 1):
            faults = self.run.faults_in(number)
            # A hook's passing fault is over after the first task, or each would need its retries.
            over = set() if first else {START, END}.difference(self.run.faults_in(ALWAYS))
            self.set_faults([name for name in faults if name not in over])
            self.log.append(f"--- {self.run_id}, {id}, try {number}")
            nodes, error = self._try(self._tasks()[id], number, store)
            if error is None or isinstance(error, AirflowFailException):
                break
        outcome.nodes |= nodes
        outcome.tries = max(outcome.tries, number)
        return error and repr(error)

    def _try(self, operator, number, store):
        nodes, on_node = {}, operator.on_node

        def note(node):
            nodes[node.id] = node.status
            on_node(node)

        operator.on_node = note
        operator.on_line = lambda line: self.log.append(line.text)
        ti = SimpleNamespace(dag_id=self.dag_id, run_id=self.run_id, task_id=operator.task_id)
        ti.map_index, ti.try_number, ti.max_tries = -1, number, operator.retries
        ti.xcom_push = ti.xcom_pull = lambda *_, **__: None
        ti.task, operator.emit_assets = operator, False  # Only Airflow knows which are owed.
        context = {"dag_run": self, "ti": ti, "task_state_store": store}
        try:
            execute(operator, context | {"outlet_events": OutletEventAccessors()})
        except (AirflowException, AirflowFailException) as error:
            return nodes, error
        return nodes, None
