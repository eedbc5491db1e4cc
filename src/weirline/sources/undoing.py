"""Withdraw one load: whether that can be done, and how its table is filled again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from weirline.config import LoadOptions
from weirline.errors import BadInput
from weirline.progress import say
from weirline.sources.cannot_change import CannotChange
from weirline.sources.log import Entry, Log
from weirline.sources.table import State, Table
from weirline.sources.types import Type


def entry_for(log: Log, number: int, text: Sequence[str]) -> Entry:
    """Raise if the landing could not then make the table."""
    log.load(number)
    options, headers = LoadOptions(text=tuple(text)), log.summary.headers
    entry = Entry(id=f"undo-{number}", files=[], options=options, withdraws=number, headers=headers)
    if not (after := log.supposing(entry)).summary.start:
        raise BadInput(
            f"{log.table} had rows before its first load, and the landing lacks those, so no "
            "load can be undone. Delete the rows by hand, or load it with --replace."
        )
    gone = _abandoned(after)
    return entry.but(headers=headers and [each for each in headers if each.column not in gone])


def lasting_columns(log: Log, state: State) -> dict[str, Type]:
    """Those that owe nothing to a withdrawn load. A person may have declared their types."""
    names = _loaded(log) - _touched(log)
    return _declared(log) | {name: type for name, type in state.columns.items() if name in names}


def _declared(log: Log) -> dict[str, Type]:
    withdrawn = log.summary.withdrawn.values()
    return {
        name: Type(*type)
        for each in withdrawn
        for name, type in each.declared.items()
        if name in each.columns
    }


def _loaded(log: Log) -> set[str]:
    return {name for _, entry in log.since(1) for name in entry.columns}


def _touched(log: Log) -> set[str]:
    return {name for each in log.summary.withdrawn.values() for name in each.columns}


def _abandoned(log: Log) -> set[str]:
    return _touched(log) - _loaded(log) - _declared(log).keys()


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
    unwanted = _abandoned(log) - wanted.keys()
    try:
        with table.changing(state, wanted, replace=True) as deleted:
            for name in (name for name in reversed(state.columns) if name in unwanted):
                if not table.drop_unless_read(name):
                    say(f"The column {name} stays as it is, but empty, since a view reads it.")
            added = table.fill_from(others, list(wanted)) if wanted else 0
            yield {"rows_added": added, "rows_deleted": deleted}
    except CannotChange as error:
        raise BadInput(
            f"The column {error.column} must get its old type back, but {error}"
        ) from None
