"""Withdraw one load: whether that can be done, and how its table is filled again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from weirline.config import LoadOptions
from weirline.errors import BadInput
from weirline.progress import say, several
from weirline.sources import uploads
from weirline.sources.cannot_change import CannotChange
from weirline.sources.log import Entry, Log
from weirline.sources.table import State, Table
from weirline.sources.types import Type
from weirline.warehouse.sql import identifier


def withdrawal(log: Log, number: int, text: Sequence[str]) -> Entry:
    options, headers = LoadOptions(text=tuple(text)), log.summary.headers
    return Entry(id=f"undo-{number}", files=[], options=options, withdraws=number, headers=headers)


def entry_for(log: Log, number: int, text: Sequence[str]) -> Entry:
    """Raise if the landing could not then make the table."""
    log.load(number)
    entry, headers = withdrawal(log, number, text), log.summary.headers
    if not (after := log.supposing(entry)).summary.start:
        raise BadInput(
            f"{log.table} had rows before its first load, and the landing lacks those, so no "
            "load can be undone. Delete the rows by hand, or load it with --replace."
        )
    gone = _abandoned(after)
    headers = headers and [each for each in headers if each.column not in gone]
    return entry.but(headers=headers, repeated=_repeated(after))


def _repeated(log: Log) -> dict[int, set[str]]:
    """A person who has replaced a table by mistake loads its files again, and then undoes."""
    withdrawn, found = log.summary.withdrawn, {}
    for number, entry, before in log.retraced():
        followed = any(at < number < each.by for at, each in withdrawn.items())
        if followed and number not in withdrawn and any(file.origin for file in entry.files):
            taken = uploads.unloaded(before, entry, tell=lambda _: None)
            ids = {file.id for file in entry.files}
            if again := ids.difference(file.id for file in (taken.files if taken else ())):
                found[number] = before.summary.repeated[number] = again
    return found


def lasting_columns(log: Log, state: State) -> dict[str, Type]:
    """Those that owe nothing to a withdrawn load. A person may have declared their types."""
    names = _loaded(log) - _touched(log)
    # A load that replaces leaves the columns of those before it, which are not read again.
    replaced = (entry for number, entry in log.since(1) if number < log.summary.start)
    earlier = {name: Type(*type) for each in replaced for name, type in each.columns.items()}
    types = _declared(log) | {name: earlier[name] for name in earlier if name in state.columns}
    return types | {name: type for name, type in state.columns.items() if name in names}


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


def check_columns_landed(table: Table, state: State, log: Log) -> None:
    loaded = {name for _, entry in log.whole() for name in entry.columns}
    for name in sorted(state.columns.keys() - loaded - table.defaults().keys()):
        if table.has(f"{identifier(name)} is not null"):
            raise BadInput(
                f"No load has filled the column {name} of {table.name}, which would be "
                "emptied. Copy its values to another table and drop it, or give it its first name."
            )


def check_all_landed(table: Table, loaded: Table) -> None:
    more = table.count() - (loaded.count() if loaded.state().columns else 0)
    if more > 0:
        raise BadInput(
            f"{table.name} has {several(more, 'more row')} than its loads gave it, which would be "
            "lost. Move them to another table, or drop them with `weirline load --rebuild`."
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
