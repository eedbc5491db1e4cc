"""Put a new table or view in the place of a live one, where its rows alone will not do.

Each swap locks one relation, so it cannot deadlock with a reader who joins several. The views that
are bound to the old relation go on reading it until they are replaced, and it is dropped last.
"""

import re
import secrets
from collections.abc import Collection, Sequence
from functools import partial

from weirline.dbt.engine import report
from weirline.dbt.engine.publishing import catalog
from weirline.dbt.engine.publishing.catalog import Found
from weirline.dbt.engine.publishing.versions import renaming
from weirline.dbt.engine.queries import QueryFailed, Session
from weirline.dbt.plan.candidates import Name
from weirline.warehouse.sharing import CANDIDATES
from weirline.warehouse.trimmings import Trimmings

NEW = "__weirline_new"
_OLD = re.compile(r"__weirline_old_[0-9a-f]{6}")  # Several may wait for their views at once.


def make_view(session: Session, name: Name, query: str, trimmings: Trimmings) -> None:
    """Under the name from which `swap` takes it."""
    session.rows(f"create view {(new := name.plus(NEW))} as {query}")
    made = Trimmings(catalog.grants(session, [new])[new], {})
    session.run(trimmings.in_place_of(made, "view", str(new)))


def swap(session: Session, name: Name, exists: bool) -> None:
    """In the caller's transaction."""
    if exists:
        session.rows(renaming(name, name.plus(f"__weirline_old_{secrets.token_hex(3)}")))
    session.rows(renaming(name.plus(NEW), name))


def swapped_out(session: Session, names: Sequence[Name]) -> list[Name]:
    """The relations that once had these names and are still there, in the names' order."""
    there = catalog.kinds(session, {name.schema for name in names})
    olds = {old: Name(old.schema, _OLD.sub("", old.name)) for old in there if _OLD.search(old.name)}
    return sorted(
        (old for old in olds if olds[old] in names), key=lambda old: names.index(olds[old])
    )


def retire(session: Session, old: Name, awaited: Collection[Name] = ()) -> bool:
    """Drop a relation that was swapped out, once the views on it have been made again.

    It stays for a view that cannot be, if that is `awaited`: a later task will replace it.
    """
    is_free = True
    for name in catalog.bound_to(session, old):
        view = catalog.read(session, [name]).get(name)
        if not view or name.schema.startswith(CANDIDATES):
            continue
        if _OLD.search(name.name):
            is_free &= retire(session, name, awaited)
        elif not (why := _bind_again(session, view)):
            for unbound in swapped_out(session, [name]):
                is_free &= retire(session, unbound, awaited)
        elif name in awaited:
            is_free = False
            report.say(f"{name.title} shows its old rows until it is built again: {why}", "warn")
        else:
            lost = f"{name.title} is dropped, as dbt would drop it. It could not be made again"
            report.say(f"{lost}: {why}", "warn")
    if is_free:
        dropping = catalog.dropping(catalog.kinds(session, [old.schema]), [old])
        session.atomically(partial(session.run, list(dropping)))
    return is_free


def _bind_again(session: Session, view: Found) -> str | None:
    """None, or why it could not be."""
    if view.definition.lower().startswith("create"):  # how Redshift shows one
        return "it is a materialized view."

    def remake() -> None:
        make_view(session, view.name, _OLD.sub("", view.definition).rstrip("; "), view.trimmings)
        swap(session, view.name, exists=True)

    try:
        session.atomically(remake)
    except QueryFailed as error:
        return str(error)
    return None
