"""Log in to a source, and try what a copy would do there."""

import time
from contextlib import closing

from weirline.config import Database
from weirline.errors import WeirlineError
from weirline.progress import several
from weirline.sources.copies import address
from weirline.sources.copies.address import Address
from weirline.sources.copies.selection import Selection
from weirline.sources.copies.server import Server, SourceTable, TableFailed

TRIAL_SECONDS = 120


def connect(place: Address, deadline: float) -> Server:
    if place.kind == address.POSTGRES:
        from weirline.sources.copies.postgres import Postgres

        return Postgres(place, deadline)
    from weirline.sources.copies.mysql import MySql

    return MySql(place, deadline)


def open_all(
    server: Server, selection: Selection, listed: list[SourceTable]
) -> tuple[list[SourceTable], dict[str, str]]:
    """The tables that can be read, and why not for each of the others."""
    tables = sorted(
        (t for t in listed if selection.takes(t.title, t.is_view)), key=lambda t: t.title
    )
    failed = {}
    server.hold(tables)
    for table in tables:
        try:
            server.open(table)
        except TableFailed as error:
            failed[table.title] = str(error)
    server.check_unaltered()
    failed = selection.check_hidden(tables) | selection.check_left_out(listed, tables) | failed
    return [table for table in tables if table.title not in failed], failed


def trial(place: Address, source: Database) -> str:
    """Say what a copy would find, or raise with what is missing. It reads no row."""
    with closing(connect(place, time.monotonic() + TRIAL_SECONDS)) as server:
        selection, listed = Selection(source, server.default_schema), server.tables()
        tables, failed = open_all(server, selection, listed)
        for table in tables:
            try:
                server.probe(selection.plan(table, None).query)
            except TableFailed as error:
                failed[table.title] = str(error)
    problems = [*selection.unmatched(listed), *(f"{title}: {why}" for title, why in failed.items())]
    if problems:
        raise WeirlineError("\n".join(problems[:10]))
    how = "with no TLS" if place.sslmode == "disable" else "over TLS"
    return f"{place.user} logs in to {place} {how}, and can read {several(len(tables), 'table')}."
