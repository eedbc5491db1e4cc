"""Fill in a model's report from the tables that its builds left."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from weirline.errors import WeirlineError
from weirline.preview import table_diff
from weirline.preview.driver import Stopped
from weirline.preview.findings import ModelDiff
from weirline.preview.table_diff import ComparedTable, Query

Keys = Sequence[Sequence[str]]
_NOISY = "Two builds of the live release give different rows, so none are compared."


def compare(
    model: ModelDiff, query: Query, old: ComparedTable, new: ComparedTable, keys: Keys, work: str
) -> None:
    shared = [name for name in new.columns if name in old.columns]
    model.columns_added = [name for name in new.columns if name not in old.columns]
    model.columns_removed = [name for name in old.columns if name not in new.columns]
    model.columns_retyped = [name for name in shared if old.columns[name] != new.columns[name]]
    model.types = {name: [old.columns[name], new.columns[name]] for name in model.columns_retyped}
    stable = [name for name in shared if name not in model.volatile_columns]
    model.key = _key(keys, stable)
    rows = table_diff.diff(query, old, new, stable, model.key, work)
    model.rows_added, model.rows_removed = rows.added, rows.removed
    model.rows_changed, model.changed_columns = rows.changed, rows.columns
    model.rows_before = (model.rows_after or 0) - rows.added + rows.removed
    model.examples = rows.examples


def discount_noise(
    model: ModelDiff,
    query: Query,
    old: ComparedTable,
    again: ComparedTable,
    new: ComparedTable,
    keys: Keys,
    work: str,
) -> None:
    """Leave out what differs between `old` and `again`, which are builds of the same code."""
    shared = [name for name in old.columns if name in again.columns and name in new.columns]
    if table_diff.count(query, again) != model.rows_before:
        give_up(model, _NOISY)
        return
    volatile = set(table_diff.unequal_columns(query, old, again, shared))
    stable = [name for name in shared if name not in volatile]
    # The same values may also be dealt to other rows, as by a row_number() with ties.
    noise = table_diff.diff(query, old, again, stable, _key(keys, stable), work)
    volatile |= noise.columns.keys()
    if noise.added or noise.removed or (volatile and len(volatile) == len(shared)):
        give_up(model, _NOISY)
    elif volatile:
        model.volatile_columns = [name for name in shared if name in volatile]
        compare(model, query, old, new, keys, work)


def judge_increment(
    model: ModelDiff, query: Query, grown: ComparedTable, rebuilt: ComparedTable, work: str
) -> None:
    """`grown` is a copy of the live table after an increment of the new code."""

    def kind(table: ComparedTable, name: str) -> str:  # dbt widens a varchar by itself
        return table.columns.get(name, "").partition("varying(")[0]

    def ends_as_rebuilt() -> bool:
        """As one with a key does, if it selects all its rows each time."""
        stable = [name for name in rebuilt.columns if name not in model.volatile_columns]
        if model.rows_changed is not None and grown.columns.keys() >= set(stable):
            with noting_failure(model):
                return not table_diff.diff(query, grown, rebuilt, stable, [], work)
        return False

    touched = (*model.columns_added, *model.columns_removed, *model.columns_retyped)
    if stale := [name for name in touched if kind(grown, name) != kind(rebuilt, name)]:
        model.notes.append(
            f"An increment would leave these columns as they are: {', '.join(stale)}."
        )
    elif (
        model.rows_changed or model.rows_removed or model.columns_added
    ) and not ends_as_rebuilt():
        model.notes.append("An increment would not change the rows that are already there.")
    else:
        return
    model.needs_full_refresh = True


def compare_increments(
    model: ModelDiff,
    query: Query,
    old: ComparedTable,
    new: ComparedTable,
    keys: Keys,
    work: str,
    alike: bool,
) -> None:
    """For a model whose full builds are equal. `alike` is whether its increments' SQL is."""
    model.rows_after = table_diff.count(query, new)
    compare(model, query, old, new, keys, work)
    if model.rows:
        model.notes.append(
            "A full build is the same as before. These are its next increment's rows."
        )
    elif not alike:
        model.notes.append("Its increments are built differently, though the next has equal rows.")


@contextmanager
def noting_failure(model: ModelDiff) -> Iterator[None]:
    """One model that cannot be compared, as one of very many columns, leaves the others' report."""
    try:
        yield
    except Stopped:
        raise
    except WeirlineError:
        give_up(model, "The warehouse could not compare its rows.")


def give_up(model: ModelDiff, why: str) -> None:
    model.rows_added = model.rows_removed = model.rows_changed = None
    model.changed_columns, model.examples = {}, []
    model.notes.append(why)


def _key(keys: Keys, columns: Collection[str]) -> list[str]:
    return next((list(key) for key in keys if set(key) <= set(columns)), [])
