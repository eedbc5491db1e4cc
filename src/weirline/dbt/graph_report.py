"""What one dbt invocation has done so far, task by task."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, TypedDict

from weirline.dbt.graph import Task
from weirline.dbt.results import NAMED, UNCHANGED, Line, Node, held_by
from weirline.progress import several

LOG_LINES = 60
LINE_LENGTH = 1000
# The report is sent and read whole, several times a second. Logs beyond this go into pages.
PAGE_LENGTH = 100_000

Log = list[list[str]]  # each line's level and text


State = Literal["success", "failed", "upstream_failed", "skipped"]


class Outcome(TypedDict):
    """What became of one task's nodes."""

    state: State
    at: float  # when this was known. Like the next, in seconds since the epoch.
    ran: list[float] | None  # when dbt began and ended them
    error: str
    digest: str  # of the task's nodes, as they then were


class TaskOutcome(Outcome):
    log: Log | int  # or the number of the page that has it


class Report(TypedDict):
    started: float
    run_started: str  # the DAG run's start, which changes when the finished run is cleared
    last_try: bool  # if not, a task that failed may yet pass
    tasks: dict[str, TaskOutcome]  # those that have ended
    tested: list[str]  # if dbt failed, the relations that were built and passed their tests
    ok: bool | None  # None until dbt ends
    error: str | None  # a failure that is no task's, such as a hook's


def has_passed(task: Task, outcome: Outcome | None) -> bool:
    """Whether the outcome is a pass of the nodes that the task has now."""
    return bool(outcome and outcome["state"] == "success" and outcome.get("digest") == task.digest)


def span(nodes: Iterable[Node]) -> list[float] | None:
    """When dbt began and ended the nodes, in the last try that ran any. None if none has."""
    ran = [node for node in nodes if node.started and node.status != "skipped"]
    if not ran:
        return None
    end = max(node.ended or 0 for node in ran)
    if now := [node.started or 0 for node in ran if not node.earlier]:
        return [min(now), end]
    # They may have passed in different tries, and the wait between those is not their time.
    work = sum(node.seconds for node in ran)
    return [max(min(node.started or 0 for node in ran), end - work), end]


def details(nodes: Sequence[Node]) -> Iterator[Line]:
    """What dbt's own lines leave out. Among several nodes, only a failure's SQL is of interest."""
    for node in nodes:
        failed = node.failed or node.status == "warn"
        if node.status == UNCHANGED:
            yield Line(f"{node.id} was not run. {node.reason}")
        elif node.relation and node.passed:
            counts = {"written": node.rows, "in all": node.table_rows}
            rows = "".join(
                f", {several(n, 'row')} {what}" for what, n in counts.items() if n is not None
            )
            yield Line(f"Built {node.relation} in {node.seconds:.2f} s{rows}.")
        elif node.readers_copy:
            yield Line(f"{node.id} is held back. {node.readers_copy}", "warn")
        if node.sql and failed and node.id.startswith("test."):
            yield Line(f"`weirline sql` shows the rows that fail {node.id}:\n{node.sql.strip()}")
        elif node.sql and (failed or (len(nodes) <= NAMED and node.relation)):
            yield Line(f"The SQL of {node.id}:\n{node.sql.strip()}")


class Tally:
    def __init__(self, tasks: Sequence[Task], redact: Callable[[str], str]) -> None:
        self.nodes: dict[str, Node] = {}
        self.outcomes: dict[str, TaskOutcome] = {}
        self._tasks, self._redact = tasks, redact
        self._owner = {id: task for task in tasks for id in task.nodes}
        self._left = {task.id: set(task.nodes) for task in tasks}
        self._logs: dict[str, deque[Line]] = defaultdict(lambda: deque(maxlen=LOG_LINES))
        self._pages = 0

    def line(self, line: Line) -> None:
        if line.node in self._owner and line.level != "debug":
            self._logs[self._owner[line.node].id].append(Line(line.text[:LINE_LENGTH], line.level))

    def node(self, node: Node) -> None:
        if not node.done or node.id not in self._owner:
            return
        task = self._owner[node.id]
        self.nodes[node.id] = node
        self._left[task.id].discard(node.id)
        if not self._left[task.id]:
            ended = [self.nodes[id] for id in task.nodes]
            if all(node.passed for node in ended) or any(node.failed for node in ended):
                self._end(task)

    def keep(self, task: Task, passed_at: float) -> None:
        """The task passed before the build task was cleared, and is not run again."""
        self.outcomes[task.id] = {
            "state": "success",
            "at": passed_at,
            "ran": None,
            "error": "",
            "digest": task.digest,
            "log": [],
        }

    def close(self, error: str | None) -> None:
        """End the rest. Each names the tasks that failed by themselves, not those in between."""
        causes: dict[str, set[str]] = {}
        for task in self._tasks:
            before = {cause for id in task.upstream for cause in causes[id]}
            if task.id not in self.outcomes:
                reasons = (self.nodes[id].reason for id in task.nodes if id in self.nodes)
                why = error or next(filter(None, reasons), "dbt did not run all of this.")
                self._end(task, held_by(sorted(before)) if before else why, held=bool(before))
            state = self.outcomes[task.id]["state"]
            causes[task.id] = {"success": set(), "failed": {task.id}}.get(state, before)

    def turn_page(self, store: Callable[[int, dict[str, Log]], None]) -> None:
        """Move the outcomes' logs out of the report, if they have grown long."""
        outcomes = self.outcomes.copy()
        logs = {id: log for id, each in outcomes.items() if isinstance(log := each["log"], list)}
        if sum(len(text) for log in logs.values() for _, text in log) > PAGE_LENGTH:
            self._pages += 1
            store(self._pages, logs)
            for id in logs:
                self.outcomes[id] = {**outcomes[id], "log": self._pages}

    def _end(self, task: Task, why: str = "", held: bool = False) -> None:
        nodes = [self.nodes[id] for id in task.nodes if id in self.nodes]
        noted = [node for node in nodes if node.earlier or node.status == "warn"]
        log = [
            *self._logs[task.id],
            *(Line(f"{n.id}: {n.message}", "info" if n.earlier else "warn") for n in noted),
            *details(nodes),
        ]
        errors = [f"{n.id}: {n.message or n.status}" for n in nodes if n.failed][:NAMED]
        error = self._redact("\n".join(errors) or why)[: 2 * LINE_LENGTH]
        self.outcomes[task.id] = {
            "state": "upstream_failed" if held and not errors else "failed" if error else "success",
            "at": time.time(),
            "ran": span(nodes),
            "error": error,
            "digest": task.digest,
            "log": [[line.level, self._redact(line.text)] for line in log],
        }
