"""Drop, on a worker, the candidates and versions of models, and orphans with theirs."""

import re
from collections.abc import Collection, Iterator
from contextlib import closing

from weirline.aws.lease import Lease
from weirline.dbt.engine import built_record, locks
from weirline.dbt.engine.logins import Logins
from weirline.dbt.engine.publishing import catalog
from weirline.dbt.engine.publishing.versions import Versions
from weirline.dbt.engine.queries import Direct, QueryFailed, Session
from weirline.dbt.plan.candidates import Name
from weirline.deployment import Deployment
from weirline.releases import orphans, pointer
from weirline.releases.orphans import Orphan
from weirline.releases.relations import Relations
from weirline.warehouse import late_views
from weirline.warehouse.sharing import CANDIDATES
from weirline.warehouse.sql import literal

_KEPT = re.compile(r"__(weirline_[vd]\d+|held_\d+|dbt_(tmp|backup)\w*)$")


def drop(deployment: Deployment, tables: Collection[str]) -> dict[str, str | None]:
    """For each of these that is still an orphan: None if it is gone, or why it stays."""
    bucket, database = deployment.bucket, deployment.warehouse.database.lower()
    with (
        Lease(bucket, locks.KEY, "weirline orphans --drop") as lease,
        closing(Direct(Logins(deployment.warehouse))) as direct,
    ):
        lease.take([f"{database}.{table}" for table in tables])
        found = [each for each in orphans.find(bucket) if each.table in tables]
        with direct.session() as session:
            outcome = dict(_drop_all(session, found))
    gone = {table for table, why in outcome.items() if why is None}
    built_record.change(bucket, lambda known: {t: known[t] for t in known.keys() - gone})
    return outcome


def drop_kept(deployment: Deployment, table: str) -> None:
    """Drop the candidates and versions of all that was built from a table.

    Nothing says what an orphan or a disabled model was built from, so theirs go too.
    """
    bucket, database = deployment.bucket, deployment.warehouse.database.lower()
    relations = Relations.of(bucket, pointer.read(bucket).live)
    tables = (
        {relations.nodes[id].table for id in relations.built_from(table)} if relations else set()
    )
    if not (tables := tables | set(orphans.with_disabled(bucket))):
        return
    names = [Name(*each.split(".", 1)) for each in sorted(tables)]
    with (
        Lease(bucket, locks.KEY, f"the cleaning of {table}") as lease,
        closing(Direct(Logins(deployment.warehouse))) as direct,
    ):
        lease.take([f"{database}.{each}" for each in tables])
        with direct.session() as session:
            kinds = catalog.kinds(session, ["weirline", *(name.candidate.schema for name in names)])
            candidates = {name.candidate for name in names}
            kept = [
                each for each in kinds if Name(each.schema, _KEPT.sub("", each.name)) in candidates
            ]

            def drop_them() -> None:
                if Name("weirline", "versions") in kinds:
                    known = Versions(session, names)
                    session.run(known.forgetting([v for name in names for v in known.of(name)]))
                session.run(catalog.dropping(kinds, kept))

            session.atomically(drop_them)


def _drop_all(session: Session, found: list[Orphan]) -> Iterator[tuple[str, str | None]]:
    """One may be needed only by another, so this goes round for as long as any goes."""
    while found:
        reasons = {each.table: each.kept_for or _drop(session, each) for each in found}
        if all(reasons.values()):
            yield from reasons.items()
            return
        yield from ((table, None) for table, why in reasons.items() if why is None)
        found = [each for each in found if reasons[each.table]]


def _drop(session: Session, orphan: Orphan) -> str | None:
    name = Name(*orphan.table.split(".", 1))
    there = session.rows(
        "select c.oid::bigint, relkind::varchar, definition from pg_class as c "
        "join pg_namespace as n on n.oid = relnamespace "
        "left join pg_views on schemaname = nspname and viewname = relname "
        f"where nspname = {literal(name.schema)} and relname = {literal(name.name)}"
    )
    kinds = catalog.kinds(session, ["weirline", name.candidate.schema])
    loads = f"select 1 from weirline.loads where table_name = {literal(name.title)}"
    if there and there[0][0] != orphan.built.oid:
        return "it was made anew since dbt built it, so drop it by hand if it is yours"
    if there and Name("weirline", "loads") in kinds and session.rows(loads):
        return "it has been loaded into"
    copies = (each for each in kinds if each.schema == name.candidate.schema)
    own = [
        name,
        *(each for each in copies if re.sub(r"__weirline_[vd]\d+$", "", each.name) == name.name),
    ]
    if views := sorted({view for each in own for view in _read_by(session, each)} - {name.title}):
        return f"it is read by the view {', '.join(views)}"

    def drop_it() -> None:
        if Name("weirline", "versions") in kinds:
            known = Versions(session, [name])
            session.run(known.forgetting(known.of(name)))
        session.run(catalog.dropping(kinds, [name.candidate]))
        for _, kind, definition in there:
            is_materialized = (definition or "").lower().startswith("create materialized")
            what = "materialized view" if is_materialized else "view" if kind == "v" else "table"
            session.run(
                f"drop view {each} cascade"
                for each in catalog.bound_to(session, name)
                if each.schema.startswith(CANDIDATES)
            )
            session.rows(f"drop {what} {name}")

    try:
        session.atomically(drop_it)
    except QueryFailed as error:
        return f"the warehouse would not drop it: {error}"
    return None


def _read_by(session: Session, name: Name) -> list[str]:
    late = (Name(*view) for view in late_views.naming(session.rows, name.title))
    views = {*catalog.bound_to(session, name), *late}
    return sorted(view.title for view in views - {name} if not view.schema.startswith(CANDIDATES))
