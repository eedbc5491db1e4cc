"""Make ready the schemas of candidates, and the twins that builds start from."""

import uuid
from collections.abc import Collection
from functools import partial

from weirline.dbt.engine import report
from weirline.dbt.engine.publishing import catalog, rows, versions
from weirline.dbt.engine.publishing.catalog import Found
from weirline.dbt.engine.publishing.rows import Checksum, Difference
from weirline.dbt.engine.publishing.versions import ANOTHERS, Version, Versions
from weirline.dbt.engine.queries import Session
from weirline.dbt.plan.candidates import Name
from weirline.warehouse.sharing import despite_conflicts
from weirline.warehouse.sql import identifier
from weirline.warehouse.trimmings import Grant


def prepare_schemas(session: Session, schemas: Collection[str]) -> None:
    """A candidate gets the grants that a new table in its live schema would.

    No reader may use its schema, so they give nothing until it is published.
    """
    hidden = {schema: Name(schema, "").candidate.schema for schema in schemas}
    there = {name for (name,) in session.rows("select nspname::varchar from pg_namespace")}

    def make() -> None:
        missing = sorted({*hidden, *hidden.values()} - there)
        session.run(f"create schema if not exists {identifier(schema)}" for schema in missing)

    def inherit() -> None:
        for live, (wanted, present) in _default_grants(session, schemas).items():
            defaults = f"alter default privileges in schema {identifier(hidden[live])}"
            session.run(f"{defaults} {grant.revoking('tables')}" for grant in present - wanted)
            session.run(f"{defaults} {grant.giving('tables')}" for grant in wanted - present)

    despite_conflicts(make)
    despite_conflicts(inherit)
    versions.prepare(session)


def _default_grants(
    session: Session, schemas: Collection[str]
) -> dict[str, tuple[frozenset[Grant], frozenset[Grant]]]:
    """In each schema, and among its candidates. Only a superuser may list them, so this tries."""
    trials = [Name(schema, f"weirline_trial_{uuid.uuid4().hex}") for schema in schemas]
    names = [name for trial in trials for name in (trial, trial.candidate)]
    session.rows("begin")
    try:
        session.run(f"create table {name} (n int)" for name in names)
        found = catalog.grants(session, names)
    finally:
        session.rows("rollback")
    return {trial.schema: (found[trial], found[trial.candidate]) for trial in trials}


class Twins:
    """It also sees to it that each live table is a version, so that it can be restored."""

    def __init__(self, session: Session, names: Collection[Name], to_restore: bool = False) -> None:
        self._to_restore = to_restore
        self._session, self._schemas = session, sorted({name.schema for name in names})
        self._versions = Versions(session, names)
        self._names = names
        self.checksums: dict[Name, Checksum] = {}  # of the live tables that have twins
        self.there: set[Name] = set()  # those whose candidates exist

    def prepare(self, twinned: Collection[Name], snapshots: Collection[Name] = ()) -> None:
        """Leave a twin of each live table among the `twinned`, and no other candidate."""
        session, known = self._session, self._versions
        heads = (known.head(name) for name in self._names)
        wanted = {head.of for head in heads if head.whole not in known.stored}.union(twinned)
        found = catalog.read(session, [*wanted, *(name.candidate for name in wanted)])
        for name in sorted(wanted):
            live, twin = found.get(name), found.get(name.candidate)
            twin = twin if twin and not twin.is_view else None
            if live and not live.is_view:
                session.atomically(
                    partial(self._catch_up, live, twin, name in twinned, name in snapshots)
                )
            elif twin and name in snapshots and not known.head(name).number:
                self.there.add(name)  # Its first build was held back.
            else:
                session.atomically(partial(self._outlive, known.head(name), twin))
        stale = (name.candidate for name in self._names if name not in self.there)
        suffixes = ("", "__dbt_tmp", "__dbt_backup")
        unused = [name.plus(suffix) for name in stale for suffix in suffixes]
        unused += (name.candidate.plus(suffix) for name in self.there for suffix in suffixes[1:])
        session.atomically(lambda: session.run(catalog.dropping(known.stored, unused)))

    def set_aside(self, snapshot: Name, why: str) -> None:
        """Its next build then gets a new twin."""
        self._session.rows(versions.renaming(snapshot.candidate, _aside(snapshot, why)))

    def _catch_up(self, live: Found, twin: Found | None, stays: bool, is_snapshot: bool) -> None:
        session, name, head = self._session, live.name, self._versions.head(live.name)
        checksum = rows.checksum(session, live)
        is_known = checksum == head.checksum
        if twin and is_snapshot and is_known and not self._to_restore:
            self._take(live, checksum)  # It may have versions of rows that were held back.
            self._trim(live, twin)
            return
        if twin and is_snapshot and rows.checksum(session, twin) not in (head.checksum, checksum):
            rows.copy(
                session, twin, _aside(name, "is changed while it is held back"), self._schemas
            )
        if twin and head.delta in self._versions.stored:
            session.run([*rows.patching(twin, head.delta), f"drop table {head.delta}"])
        is_alike = bool(twin and rows.is_alike(live, twin, self._schemas))
        of_twin = rows.checksum(session, twin) if twin else None
        is_patched = twin and is_alike and stays and of_twin != checksum
        difference = Difference.find(session, twin, live) if twin and is_patched else None
        if not is_known:
            self._keep(head, twin if of_twin == head.checksum else None, difference)
            session.run(versions.noting([head.then(checksum, ANOTHERS)]))
        if not stays:
            return
        if twin and is_alike:
            if difference:
                report.say(f"{name.title} and its twin differ, so the twin is brought up to date.")
                difference.apply()
            self._trim(live, twin)
        else:
            session.run(
                catalog.dropping(catalog.kinds(session, [name.candidate.schema]), [name.candidate])
            )
            rows.copy(session, live, name.candidate, self._schemas)
        self._take(live, checksum)

    def _outlive(self, head: Version, twin: Found | None) -> None:
        """The live table is gone, and its twin may be the last copy."""
        session = self._session
        if twin and head.delta in self._versions.stored:
            session.run([*rows.patching(twin, head.delta), f"drop table {head.delta}"])
        is_head = twin and head.checksum and rows.checksum(session, twin) == head.checksum
        self._keep(head, twin if is_head else None, None)

    def _keep(self, head: Version, copy: Found | None, difference: Difference | None) -> None:
        """Another has written the live table. The twin may be a `copy` of the last version."""
        known = self._versions
        if not head.checksum or head.whole in known.stored:
            return
        if copy and difference is not None:
            difference.keep_old(head.delta)
        elif copy:
            rows.copy(self._session, copy, head.whole, self._schemas)
        else:
            lost = [head, *known.leaning_on(head)]
            report.say(
                f"{head.of.title} and its twin were both changed, so {len(lost)} of its versions "
                "can no longer be restored.",
                "warn",
            )
            self._session.run(known.forgetting(lost))

    def _trim(self, live: Found, twin: Found) -> None:
        self._session.run(live.trimmings.in_place_of(twin.trimmings, "table", str(twin)))

    def _take(self, live: Found, checksum: Checksum) -> None:
        self.checksums[live.name] = checksum
        self.there.add(live.name)


def _aside(snapshot: Name, why: str) -> Name:
    """Tell where the versions are kept that the live table will not get."""
    aside = snapshot.candidate.plus(f"__held_{versions.now():%Y%m%d%H%M%S}")
    report.say(
        f"The snapshot {snapshot.title} {why}. It goes on from the live table, and what was held "
        f"back is kept in {aside.title}.",
        "warn",
    )
    return aside
