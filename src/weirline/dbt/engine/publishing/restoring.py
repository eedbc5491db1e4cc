"""`weirline restore`: make candidates of earlier versions, and publish those."""

import json
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from weirline.dbt.engine.batches import Windows
from weirline.dbt.engine.publishing import catalog, rows, swaps, twins
from weirline.dbt.engine.publishing.catalog import Found
from weirline.dbt.engine.publishing.publisher import Candidate, Publisher
from weirline.dbt.engine.publishing.rows import Checksum
from weirline.dbt.engine.publishing.versions import ANOTHERS, Version, Versions
from weirline.dbt.engine.queries import Session
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.plan import candidates
from weirline.dbt.plan.candidates import Name
from weirline.dbt.plan.project import Project
from weirline.dbt.plan.retention import Retention
from weirline.dbt.results import Node
from weirline.errors import BadInput, WeirlineError
from weirline.warm import messages


def tables(project: Project, selected: Collection[str]) -> set[str]:
    found = {id for id in selected if project[id].is_built and not project[id].stores_no_rows}
    if not found:
        raise BadInput(
            "The selection has no table, and a view keeps no rows. If its own SQL is wrong, run "
            "`weirline rollback` and then its DAG. Otherwise restore the tables under it, as in "
            "+NAME, or undo the load."
        )
    return found


def restore(
    space: Workspace,
    project: Project,
    nodes: Collection[str],
    wrapped: Collection[str],
    session: Session,
    check_locks: Callable[[], None],
) -> Iterator[Node]:
    """All of them, in one transaction, or none."""
    job, started = space.job, time.time()
    assert job.attempt
    assert job.restore
    names = {id: Name.of(project[id]) for id in project.in_order(nodes)}
    twins.prepare_schemas(session, {name.schema for name in names.values()})
    known, run = Versions(session, names.values()), job.attempt.run_id
    if any(known.left_by(name, run) for name in names.values()):  # An earlier try has committed.
        wanted = {id: known.first_like(known.head(name)) for id, name in names.items()}
    else:
        live = catalog.read(session, names.values())
        now = {name: rows.checksum(session, each) for name, each in live.items() if each.columns}
        found = _wanted(known, names.values(), now, job.restore.run)
        wanted = dict(zip(names, found, strict=True))
        if other := {id: each for id, each in wanted.items() if each.checksum != now.get(each.of)}:
            schemas = sorted({name.schema for name in names.values()})
            publisher = Publisher(session, schemas, run, check_locks)
            session.atomically(
                lambda: _put_back(space, project, wrapped, session, publisher, other)
            )
            own = {Name.of(node) for node in project.resources.values() if node.is_built}
            publisher.clear_up(Retention.of(space.env), own)

    behind = [project[id] for id in project.descendants(nodes).difference(nodes)]
    outdated = sorted(node.name for node in behind if node.is_built and not node.stores_no_rows)
    # A view of columns that are gone stays on the table that was swapped out.
    olds = swaps.swapped_out(session, list(names.values()))
    unbound = (view for old in olds for view in catalog.bound_to(session, old))
    outdated += sorted({view.name for view in unbound})
    has_read = sorted(node.name for node in behind if node.grows)
    for id, version in wanted.items():
        count = version.checksum and version.checksum.rows
        told = {"node": project[id].name, "run": version.run or None, "rows": count}
        messages.send("output", json.dumps(told | {"outdated": outdated, "has_read": has_read}))
        why = (
            f"Restored to what {version.run or 'another writer'} left at {version.first:%F %R} UTC."
        )
        seconds = round(time.time() - started, 3)
        yield Node(id, "success", seconds=seconds, started=started, table_rows=count, reason=why)


def _put_back(
    space: Workspace,
    project: Project,
    wrapped: Collection[str],
    session: Session,
    publisher: Publisher,
    wanted: Mapping[str, Version],
) -> None:
    names = {id: version.of for id, version in wanted.items()}
    # With twins of all, each live table is a version too, so that this can be taken back.
    ready = twins.Twins(session, names.values(), to_restore=True)
    ready.prepare(names.values(), [names[id] for id in names if project[id].kind == "snapshot"])
    known, made = Versions(session, names.values()), []
    for id, version in wanted.items():
        node, name = project[id], version.of
        _make(session, known, version, sorted({each.schema for each in names.values()}))
        if node.batching:
            newest = f"select max({node.batching.event_time})::timestamp from {name.candidate}"
            reached = min(version.last, session.rows(newest)[0][0] or node.batching.begin)
            Windows(space.bucket, space.job, project).go_back(node, reached)
        stays = candidates.needs_a_twin(project, node, wrapped)
        made.append(Candidate(name, stays, ready.checksums.get(name)))
    publisher.publish(made)


def _wanted(
    known: Versions, names: Collection[Name], now: Mapping[Name, Checksum], run: str | None
) -> list[Version]:
    """Raise, before anything is changed, unless each has a version to go back to."""
    kept = {name: [each for each in known.of(name) if each.checksum] for name in names}
    if never := [name.title for name in names if not kept[name]]:
        raise BadInput(
            f"No version of {never[0]} is kept: it was never built with test_first, or `forget` "
            "has dropped its versions."
        )
    if run:
        numbers = {name: known.live_after(name, run) for name in names}
        found = {
            name: [replace(each, run=run) for each in kept[name] if each.number == numbers[name]]
            for name in names
        }
    else:
        found = _before_the_last_change(known, kept, now)
    for name in (name for name in names if not found[name]):
        runs = ", ".join(dict.fromkeys(each.run for each in reversed(kept[name]) if each.run))
        what = f"that the run {run} left" if run else "that differs from the live one"
        raise BadInput(f"No version of {name.title} {what} is kept. Those kept are of {runs}.")
    return [found[name][-1] for name in names]


def _before_the_last_change(
    known: Versions, kept: dict[Name, list[Version]], now: Mapping[Name, Checksum]
) -> dict[Name, list[Version]]:
    """The tables go back to one moment, so one that the last change did not touch stays."""
    last_change = {
        name: (head.first, known.first_run(head))
        if (head := versions[-1]).checksum == now.get(name)
        else (datetime.max, ANOTHERS)
        for name, versions in kept.items()
    }
    _, last_run = max(last_change.values())
    return {
        name: [each for each in versions if each.checksum != now.get(name)]
        if last_change[name][1] == last_run
        else versions
        for name, versions in kept.items()
    }


def _with_live_grants(session: Session, version: Version) -> Found:
    """Its whole copy. Whoever has lost the right to read the table must not get it back."""
    found = catalog.read(session, [version.whole, version.of])
    whole, live = found[version.whole], found.get(version.of, found[version.whole])
    columns = [name for name, _ in whole.columns]
    grants = frozenset(grant for grant in live.trimmings.grants if grant.fits(columns))
    return replace(whole, trimmings=replace(whole.trimmings, grants=grants))


def _make(session: Session, known: Versions, wanted: Version, schemas: list[str]) -> None:
    """Start from the nearest version that is whole, or else from the twin, and patch that."""
    candidate, deltas = wanted.of.candidate, []
    for version in (each for each in known.of(wanted.of) if each.number >= wanted.number):
        if version.whole in known.stored:
            session.run(catalog.dropping(known.stored, [candidate]))
            rows.copy(session, _with_live_grants(session, version), candidate, schemas)
            break
        deltas += [version.delta] if version.delta in known.stored else []
    made = catalog.read(session, [candidate]).get(candidate)
    if made:
        session.run(sql for delta in reversed(deltas) for sql in rows.patching(made, delta))
    if not made or rows.checksum(session, made) != wanted.checksum:
        raise WeirlineError(
            f"The tables that keep that version of {wanted.of.title} have been changed or dropped, "
            "so nothing was restored."
        )
