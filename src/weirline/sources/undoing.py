"""Withdraw one load: whether that can be done, and how its table is filled again."""

from collections.abc import Iterator
from contextlib import contextmanager

from weirline.errors import BadInput
from weirline.progress import say
from weirline.sources.cannot_change import CannotChange
from weirline.sources.log import Entry, Log
from weirline.sources.table import State, Table


def entry_for(log: Log, number: int) -> Entry:
    """Raise if the landing could not then make the table."""
    entry = Entry(id=f"undo-{number}", files=[], options=log.load(number).options, withdraws=number)
    if not log.supposing(entry).summary.start:
        raise BadInput(
            f"{log.table} had rows before its first load, and the landing lacks those, so no "
            "load can be undone. Delete the rows by hand, or load it with --replace."
        )
    return entry.but(headers=log.summary.headers)


def rows_loaded(log: Log) -> int:
    """How many the table has, unless something else has written it."""
    count = 0
    for _, entry in log.whole():
        is_anew = entry.replace or entry.withdraws
        count = entry.rows_added if is_anew else count + entry.rows_added - entry.rows_deleted
    return count


def check_all_landed(table: Table, loaded: Table) -> None:
    more = table.count() - (loaded.count() if loaded.state().columns else 0)
    if more > 0:
        raise BadInput(
            f"{table.name} has {more:,} more rows than its loads gave it, and an undo would lose "
            "them. Move them to another table, or drop them with `weirline load --rebuild`."
        )


@contextmanager
def refilling(table: Table, state: State, others: Table, log: Log) -> Iterator[dict[str, int]]:
    """A transaction in which the table has the rows of `others`, which it yields the counts of."""
    wanted = others.state().columns
    touched = {name for each in log.summary.withdrawn.values() for name in each.columns}
    types = {name: wanted[name] for name in wanted if name in touched & state.columns.keys()}
    try:
        with table.changing(state, types if state.columns else wanted, replace=True) as deleted:
            for name in sorted(touched & state.columns.keys() - wanted.keys()) if wanted else ():
                if not table.drop_unless_read(name):
                    say(f"The column {name} stays, empty, since a view reads it.")
            shared = [name for name in wanted if name in (state.columns or wanted)]
            added = table.fill_from(others, shared) if shared else 0
            yield {"rows_added": added, "rows_deleted": deleted}
    except CannotChange as error:
        raise BadInput(
            f"The column {error.column} must get its old type back, but {error}"
        ) from None
