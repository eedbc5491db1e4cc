"""Keep what a retry will need to know, and read it back. plan/retries.py decides on it.

Each entry of the saved progress is one of these:

    {"status": …}      a node that has passed, with its result
    {"receipt": …}     a model that appends, and may have begun to; "" if it writes no receipt
    {"refuse": …}      a model that must not run again, with the reason
    {"once": …}        a hook that has passed, and whether it wrote
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from weirline.dbt.engine import receipts, saved_progress
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.queries import Direct
from weirline.dbt.engine.saved_progress import Progress
from weirline.dbt.job import Job
from weirline.dbt.overlay.orders import Order
from weirline.dbt.plan import appends, retries
from weirline.dbt.plan.appends import Rows
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.hooks import PassedHook
from weirline.dbt.plan.project import Project, Relation
from weirline.dbt.plan.retries import Action, EarlierTries, PassedNode, RetryPlan
from weirline.dbt.plan.statements import Trail
from weirline.dbt.results import Node
from weirline.deployment import Deployment

_INVOCATION = "asked"  # the entry that is no node's
_KEPT = (
    "status",
    "message",
    "seconds",
    "rows",
    "table_rows",
    "started",
    "thread",
    "failures",
    "last_built",
)
_FOUND_BY_RECEIPT = "An earlier try committed its rows, and was cut off before it could say so."


def earlier_tries(progress: Progress) -> EarlierTries:
    entries = {id: entry for id, entry in progress.entries.items() if isinstance(entry, dict)}
    passed, refused, hooks = {}, {}, {}
    for id, entry in entries.items():
        if "status" in entry:
            place = entry["place"]
            relation = (
                Relation(place["database"], place["schema"], place["alias"]) if place else None
            )
            passed[id] = PassedNode(entry["fingerprint"], relation, "rewritten" in entry)
        elif "once" in entry:
            did = entry["once"], bool(entry["removed"])
            hooks[id] = PassedHook(entry["fingerprint"], *did, entry.get("invocation", ""))
        else:
            refused[id] = entry.get("refuse", retries.MAY_HAVE_COMMITTED)
    return EarlierTries(progress.entries.get(_INVOCATION), passed, refused, hooks, progress.lost)


def note_rewritten(progress: Progress, ids: Collection[str]) -> None:
    """The lease tells of another's write once, and this try may fail before it acts on that."""
    marked = {id: progress.entries[id] | {"rewritten": True} for id in ids}
    progress.note(marked, now=bool(marked))


def read_receipts(progress: Progress, warehouse: Direct) -> None:
    """Replace each doubt about a model's rows with what its receipts prove."""
    entries = {id: each for id, each in progress.entries.items() if isinstance(each, dict)}
    doubts = {id: entry for id, entry in entries.items() if entry.get("receipt")}
    found = (
        receipts.stages(warehouse, [each["receipt"] for each in doubts.values()]) if doubts else {}
    )
    for id, entry in doubts.items():
        rows = appends.rows(found.get(entry["receipt"], ()))
        if rows is Rows.ABSENT:
            del progress.entries[id]
        elif rows is Rows.PRESENT:
            result = vars(Node(id, "success", _FOUND_BY_RECEIPT))
            progress.entries[id] = entry["if_passed"] | {name: result[name] for name in _KEPT}


def hook_entries(passed: Mapping[str, PassedHook]) -> dict[str, Any]:
    return {
        id: {
            "once": hook.wrote,
            "removed": hook.removed,
            "fingerprint": hook.fingerprint,
            "invocation": hook.invocation,
        }
        for id, hook in passed.items()
    }


class Retry(Observer):
    def __init__(
        self,
        job: Job,
        project: Project,
        progress: Progress,
        plan: RetryPlan,
        wrapped: Collection[str],
        as_airflow: Direct | None,
    ) -> None:
        self._job, self._project, self._progress, self._plan = job, project, progress, plan
        self._wrapped, self._as_airflow = wrapped, as_airflow
        self._carried = {id: progress.entries[id] for id in plan.those_to(Action.CARRY)}
        self._appending: set[str] = set()  # those of this call that have not passed yet
        self._trails: dict[str, Trail] = defaultdict(Trail)
        self._spoiled: set[str] = set()  # failed, or built on what failed
        self.receipts: dict[str, str] = {}  # for a publish to write, in place of the models

    def begin(self, invocation: str) -> None:
        """What is done again is forgotten first, in case this try is cut short."""
        steps, known = self._plan.steps, self._progress.entries
        hooks = {id for id in known if id.startswith("operation.")} - self._plan.hooks.done.keys()
        changes: dict[str, Any] = dict.fromkeys(
            known.keys() & self._plan.those_to(Action.RUN) | hooks
        )
        changes |= {id: {"refuse": steps[id].reason} for id in self._plan.those_to(Action.REFUSE)}
        self._progress.note({_INVOCATION: invocation} | changes, now=bool(changes))

    def result_of(self, id: str) -> dict[str, Any]:
        """A carried node's, as fields of a `Node`."""
        return {name: self._carried[id].get(name) for name in _KEPT}

    def orders(self, nodes: Collection[str]) -> Mapping[str, Order]:
        """Before a model can append, leave word that it may have."""
        assert self._job.attempt
        if not self._job.attempt.will_retry:
            return {}
        project = self._project
        self._appending = self._plan.appending.intersection(nodes)
        self._trails.clear()
        able = set(filter(self._can_write_receipts, self._appending))
        has_table = able and self._as_airflow and receipts.prepare(self._as_airflow)
        given = {id: digest(self._job.id, id) for id in able if has_table}
        doubts = {
            id: {"receipt": given.get(id, ""), "if_passed": self._facts(id)}
            for id in self._appending
        }
        self._progress.note(doubts, now=True)
        if self._job.test_first:
            self.receipts |= given
            return {}
        return {
            id: receipts.order(
                receipt, project[id], appends.ends_with_its_commit(project, project[id])
            )
            for id, receipt in given.items()
        }

    def hear(self, event: Event) -> None:
        if event.name == "SQLQuery" and event.node in self._appending:
            self._trails[event.node].follow(event.data["sql"])

    def node_ended(self, node: Node) -> None:
        if node.id not in self._plan.steps or node.id.startswith("source."):
            return
        # With `on_error: continue`, dbt builds on a model that has failed.
        if not node.passed or not self._spoiled.isdisjoint(self._project.named_parents(node.id)):
            self._spoiled.add(node.id)
        elif not node.earlier:
            entry = {name: getattr(node, name) for name in _KEPT} | self._facts(node.id)
            with saved_progress.may_fail():
                self._progress.note({node.id: entry}, now=node.id in self._appending)
            self._appending.discard(node.id)

    def call_ended(self, was_orderly: bool) -> None:
        """dbt's log shows which of the other models cannot have appended anything."""
        clean = (id for id in self._appending if not self._trails[id].may_have_committed_rows)
        self._progress.note({} if self._job.test_first else dict.fromkeys(clean))

    def _can_write_receipts(self, id: str) -> bool:
        """One transaction can write to only one of Redshift's databases."""
        node = self._project[id]
        if not (self._as_airflow and node.relation):
            return False
        is_here = node.relation.database.lower() == Deployment.current().warehouse.database.lower()
        can_write = appends.can_write_receipts(self._project, node, self._wrapped)
        return is_here and (can_write or self._job.test_first)

    def _facts(self, id: str) -> dict[str, Any]:
        node, place = self._project[id], {}
        if node.is_built and (at := node.relation):
            place = {"database": at.database, "schema": at.schema, "alias": at.name}
        return {"fingerprint": self._plan.fingerprints.get(id), "place": place}
