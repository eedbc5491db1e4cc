"""Give readers the candidates that have passed.

Tables whose columns and keys stay take their new rows by DELETE and INSERT, all in one transaction,
which blocks no reader. Each of the others, and each view that has changed, is then swapped in.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from weirline.dbt.engine import report
from weirline.dbt.engine.publishing import catalog, rows, swaps, versions
from weirline.dbt.engine.publishing.catalog import Found
from weirline.dbt.engine.publishing.rows import Checksum, Difference
from weirline.dbt.engine.publishing.swaps import NEW
from weirline.dbt.engine.publishing.versions import Version, Versions
from weirline.dbt.engine.queries import QueryFailed, Session
from weirline.dbt.plan.candidates import TEXT, Name, as_live
from weirline.dbt.plan.retention import Retention
from weirline.deployment import Deployment
from weirline.warehouse.sharing import role
from weirline.warehouse.sql import identifier
from weirline.warehouse.trimmings import Trimmings

_HEAD = re.compile(
    rf"(?is)^(?>{TEXT}|.)*?"
    r'\bcreate\s+(?:or\s+replace\s+)?view\s+(?:"[^"]*"|[\w.$])+\s+as\b'
)


@dataclass(frozen=True)
class Candidate:
    name: Name  # the live one
    stays: bool  # as the twin for the next build
    base: Checksum | None = None  # of the live table, when its twin was made ready
    parents: Collection[Name] = ()
    statement: str = ""  # by which dbt made it, if it is a view
    with_it: Sequence[str] = ()  # statements for the transaction that publishes it


class Publisher:
    def __init__(
        self, session: Session, schemas: list[str], run: str, check_locks: Callable[[], None]
    ) -> None:
        """`schemas` are the live ones of all the job's candidates."""
        self._session, self._schemas, self._run = session, schemas, run
        self._check_locks = check_locks
        self.published: dict[Name, int | None] = {}  # with the rows of each table

    def publish(self, candidates: Sequence[Candidate]) -> None:
        """Each comes after its parents. If this raises, `published` says how far it got."""
        names = [each.name for each in candidates]
        self._known = Versions(self._session, names)
        self._found = catalog.read(self._session, [*names, *(name.candidate for name in names)])
        self._swapped: set[Name] = set()
        in_place, others = [], []
        for each in candidates:
            if each.name.candidate not in self._found:  # It was unchanged, or leaves no relation.
                self.published[each.name] = None
            elif self._keeps_its_relation(each):
                in_place.append(each)
            else:
                others.append(each)
                self._swapped.add(each.name)
        self._commit(in_place, self._in_place)
        for each in others:
            self._commit([each], self._by_itself)

    def hold_back(self, candidates: Collection[Candidate]) -> None:
        """Keep the way from each twin back to its last version, should the live table change."""
        session, names = self._session, [each.name for each in candidates if each.base]
        if not names:
            return
        known = Versions(session, names)
        found = catalog.read(session, [*names, *(name.candidate for name in names)])

        def keep(head: Version, live: Found, twin: Found | None) -> None:
            session.run(catalog.dropping(known.stored, [head.delta]))
            if twin and rows.is_alike(live, twin, self._schemas):
                Difference.find(session, live, twin).keep_old(head.delta)
            else:
                rows.copy(session, live, head.whole, self._schemas)

        for head in (known.head(name) for name in names if name in found):
            if head.whole not in known.stored:
                session.atomically(
                    partial(keep, head, found[head.of], found.get(head.of.candidate))
                )

    def clear_up(self, retention: Retention, awaited: Collection[Name]) -> None:
        """What is left undone here does no harm, and the next publish does it."""
        session, names = self._session, list(self.published)
        if not names:
            return
        try:
            for old in reversed(swaps.swapped_out(session, names)):
                swaps.retire(session, old, awaited)
            session.atomically(lambda: Versions(session, names).prune(retention))
        except QueryFailed as error:
            report.say(f"Some old versions could not be dropped yet: {error}", "warn")

    def _keeps_its_relation(self, candidate: Candidate) -> bool:
        live, new = self._found.get(candidate.name), self._found[candidate.name.candidate]
        if not (live and new.is_view):
            # A foreign key would go with the table that it names.
            has_keys = any("references" in each.lower() for each in new.constraints)
            is_loose = has_keys and self._swapped.intersection(candidate.parents)
            return bool(live and rows.is_alike(live, new, self._schemas) and not is_loose)
        is_same = _query(as_live(new.definition, self._schemas)) == _query(live.definition)
        return (
            is_same and live.columns == new.columns and self._swapped.isdisjoint(candidate.parents)
        )

    def _commit(
        self, candidates: Sequence[Candidate], step: Callable[[Candidate], Version]
    ) -> None:
        def work() -> list[Version]:
            made = list(map(step, candidates))
            self._session.run(sql for each in candidates for sql in each.with_it)
            self._session.run(versions.noting(made))
            self._check_locks()
            return made

        for version in self._session.atomically(work) if candidates else ():
            self.published[version.of] = version.checksum and version.checksum.rows

    def _in_place(self, candidate: Candidate) -> Version:
        session, name = self._session, candidate.name
        live, new, head = self._found[name], self._found[name.candidate], self._known.head(name)
        session.run(self._wanted(live, new).in_place_of(live.trimmings, live.kind, str(live)))
        if new.is_view:
            return head.then(None, self._run)
        if candidate.base:
            self._check_base(candidate)
            difference = Difference.find(session, live, new)
            session.run(catalog.dropping(self._known.stored, [head.delta]))
            if difference and head.whole not in self._known.stored:
                difference.keep_old(head.delta)
            difference.apply()
            return head.then(difference.after(candidate.base), self._run)
        version = head.then(rows.checksum(session, new), self._run)
        self._keep_live(head, version)
        session.run([f"delete from {live}", f"insert into {live} select * from {new}"])
        self._keep_candidate(candidate, version)
        return version

    def _by_itself(self, candidate: Candidate) -> Version:
        session, name = self._session, candidate.name
        live, new, head = self._found.get(name), self._found[name.candidate], self._known.head(name)
        self._check_base(candidate)
        version = head.then(None if new.is_view else rows.checksum(session, new), self._run)
        self._keep_live(head, version)
        trimmings = self._wanted(live, new)
        if live and candidate.stays and (added := rows.added_columns(live, new)):
            # dbt alters such a table too, and so keeps the views that could not be made again.
            session.run(f"alter table {live} add {identifier(at)} {type}" for at, type in added)
            session.run([f"delete from {live}", f"insert into {live} select * from {new}"])
            session.run(trimmings.in_place_of(live.trimmings, "table", str(live)))
            return version
        if not new.is_view:
            rows.copy(session, replace(new, trimmings=trimmings), name.plus(NEW), self._schemas)
            self._keep_candidate(candidate, version)
        elif _HEAD.match(candidate.statement):
            query = _query(as_live(candidate.statement, self._schemas))
            swaps.make_view(session, name, query, trimmings)
        else:
            raise QueryFailed(f"{name.title} is a view that its main statement did not create.")
        swaps.swap(session, name, exists=live is not None)
        return version

    def _check_base(self, candidate: Candidate) -> None:
        """Whoever wrote it took no lock of weirline's, and would lose those rows."""
        live = self._found.get(candidate.name)
        if candidate.base and (not live or rows.checksum(self._session, live) != candidate.base):
            raise QueryFailed(f"{candidate.name.title} was written while dbt built on its twin.")

    def _keep_live(self, head: Version, version: Version) -> None:
        live, stored = self._found.get(head.of), self._known.stored
        self._session.run(catalog.dropping(stored, [head.delta]))
        is_replaced = live and not live.is_view and version.number != head.number
        if live and is_replaced and head.checksum and head.whole not in stored:
            rows.copy(self._session, live, head.whole, self._schemas)

    def _keep_candidate(self, candidate: Candidate, version: Version) -> None:
        if not candidate.stays and version.whole not in self._known.stored:
            self._session.rows(versions.renaming(candidate.name.candidate, version.whole))

    def _wanted(self, live: Found | None, new: Found) -> Trimmings:
        """The candidate's, and the grants by which weirline lets readers see the live relation."""
        stack = Deployment.current().warehouse
        ours = role(stack.role_prefix or "", "reader"), identifier(stack.sql_user or "")
        shared = {grant for grant in live.trimmings.grants if grant.grantee in ours} if live else ()
        return replace(new.trimmings, grants=new.trimmings.grants.union(shared))


def _query(view: str) -> str:
    """From a statement that makes a view, or from a view's definition."""
    return _HEAD.sub("", view).strip().rstrip(";")
