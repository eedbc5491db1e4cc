"""Carry out plan/hooks.py: say how each start and end hook is to run, and note what it did."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from weirline.dbt.engine import report, retry
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.group_hooks import GroupHooks
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.saved_progress import Progress
from weirline.dbt.graph import BUILD_TASK
from weirline.dbt.overlay.orders import Order
from weirline.dbt.plan import hooks, statements
from weirline.dbt.plan.hooks import HookTrail, Mode, PassedHook
from weirline.dbt.plan.project import END, START, Project, Resource
from weirline.dbt.plan.retries import RetryPlan
from weirline.dbt.results import PASSED, UNCHANGED, Node
from weirline.errors import BadInput, WeirlineError

_WAITS = "on-run-end waits for the retry, which will finish this run."


class StartHookWroteAgain(WeirlineError):
    """Its Jinja called the adapter, which no macro can stop."""


@dataclass(frozen=True)
class Ending:
    """What a call of dbt is to do about the end hooks."""

    is_due: bool = True  # False if a later call or try will run them
    waits_if_a_node_fails: bool = False
    has_nodes: bool = True


class Hooks(Observer):
    def __init__(
        self,
        project: Project,
        plan: RetryPlan,
        progress: Progress | None,
        group: GroupHooks | None,
        built_before: Collection[str] = (),
    ) -> None:
        """`built_before` are the tables that the group has built, and this job will not."""
        self._built_before = built_before
        self.ending = Ending()
        self.held: set[str] = set()  # the end hooks that this call has left for later
        self._project, self._fingerprints = project, plan.fingerprints
        self._progress, self._group = progress, group
        self._done = dict(plan.hooks.done)
        self._modes: dict[str, Mode] = {}
        self._trails: dict[str, HookTrail] = {}
        self._ended: list[Node] = []

    @property
    def end_is_left(self) -> bool:
        return any(hook.id not in self._done for hook in self._project.hooks(END))

    def orders(self, nodes: Collection[str]) -> Mapping[str, Order]:
        start, end = self._project.hooks(START), self._project.hooks(END)
        if self._group and start:
            self._done = self._group.begin(start, self._fingerprints) | self._done
            if self._progress:  # This task's retry must know of those that another task ran.
                self._progress.note(retry.hook_entries(self._done))
        self._modes = {
            hook.id: hooks.mode(hook, self._done.get(hook.id)) for hook in (*start, *end)
        }
        self._trails = {kind: HookTrail(self._fingerprints) for kind in (START, END)}
        self.held = set() if self.ending.is_due else {hook.id for hook in end}
        earlier = (node for node in self._ended if end and node.id not in nodes)
        return {
            **{node.id: _as_result(node) for node in earlier},
            **{hook.id: self._order(hook) for hook in start},
            **{hook.id: self._order(hook) | self._order_of_end(hook) for hook in end},
        }

    def hear(self, event: Event) -> None:
        if (id := event.node) not in self._modes or id is None:
            return
        kind = START if f"-{START}-" in id else END
        if event.name == "weirline.waits":
            if not self.held:
                report.say(_WAITS)
            self.held.add(id)
        elif event.name == "SQLQuery":
            self._sent(id, kind, event.data["sql"])
        elif event.name == "LogHookEndLine" and id not in self.held:
            is_last = event.data["index"] == event.data["total"]
            if has_passed := event.data["status"] == "success":
                self._note(kind, self._trails[kind].passed(id, is_last, event.invocation))
            if self._group and kind == START and is_last:
                self._group.end(self._done, all_passed=has_passed)

    def amended(self, node: Node) -> Node:
        """A hook that did not do its work again keeps the result that it had."""
        has_run = node.passed and self._modes.get(node.id, Mode.RUN) is not Mode.RUN
        return replace(node, earlier=True) if has_run else node

    def node_ended(self, node: Node) -> None:
        if not node.id.startswith("operation."):
            self._ended.append(node)

    def call_ended(self, was_orderly: bool) -> None:
        if self._group:
            self._group.end(self._done, all_passed=False)

    def _order(self, hook: Resource) -> Order:
        if self._modes[hook.id] is Mode.SKIP:
            report.say(f"{hook.name} has run in this DAG run, and is not run again.")
            return {"skip": True}
        if self._modes[hook.id] is Mode.READ_ONLY:
            return {"harmless": statements.HARMLESS, "code": hook.code}
        return {}

    def _order_of_end(self, hook: Resource) -> Order:
        if not self.ending.is_due:
            return {"skip": True}
        order: Order = {"has_earlier_results": bool(self._ended)}
        if invocation := hooks.invocation_for(hook, self._project, self._done):
            order |= {"invocation": invocation, "code": hook.code}
        if self.ending.waits_if_a_node_fails:
            order |= {"passing": sorted(PASSED), "has_nodes": self.ending.has_nodes}
        return order

    def _sent(self, id: str, kind: str, sql: str) -> None:
        self._trails[kind].sent(sql)
        if kind == START and self._modes[id] is not Mode.RUN and statements.writes(sql):
            raise StartHookWroteAgain(
                f"{self._project[id].name} had run already, and has now changed the warehouse "
                "through the adapter. It may have undone what was built, so all must run again."
            )
        if kind == START and statements.may_remove(sql):
            named = {".".join(target.split(".")[-2:]) for target in statements.targets(sql)}
            if undone := sorted(named.intersection(self._built_before)):
                raise BadInput(
                    f"{self._project[id].name} has changed {', '.join(undone)}, which this task "
                    f"does not build. Clear the task {BUILD_TASK} with its downstream tasks."
                )

    def _note(self, kind: str, passed: Mapping[str, PassedHook]) -> None:
        new = {id: hook for id, hook in passed.items() if self._modes[id] is Mode.RUN}
        self._done |= new
        if self._progress:
            self._progress.note(retry.hook_entries(new), now=any(h.wrote for h in new.values()))
        removed = {target for hook in new.values() if hook.removed for target in hook.targets}
        if self._group and kind == END and removed:
            self._group.removed(removed)


def _as_result(node: Node) -> Order:
    passing = "pass" if node.id.startswith("test.") else "success"
    result = {
        "status": passing if node.status == UNCHANGED else node.status,
        "message": node.message,
        "execution_time": node.seconds,
        "thread_id": node.thread,
        "failures": node.failures,
        "adapter_response": {"rows_affected": -1 if node.rows is None else node.rows},
    }
    return {"result": result, "has_passed": node.passed}
