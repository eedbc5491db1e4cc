"""Fill in a model's report from the tables that its builds left."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from weirline.errors import WeirlineError
from weirline.preview import table_diff
from weirline.preview.findings import Doubt, ModelDiff
from weirline.preview.table_diff import ComparedTable, Noise, Query

Keys = Sequence[Sequence[str]]
NOISY = Doubt("two builds of the live release give different rows")


def added(model: ModelDiff, query: Query, table: ComparedTable) -> None:
    model.columns_added = list(table.columns)
    model.rows_after = model.rows_added = table_diff.count(query, table)
    model.rows_removed = model.rows_changed = 0


def removed(model: ModelDiff, query: Query, table: ComparedTable) -> None:
    model.columns_removed = list(table.columns)
    model.rows_before = model.rows_removed = table_diff.count(query, table)
    model.rows_added = model.rows_changed = 0


def compare(
    model: ModelDiff,
    query: Query,
    old: ComparedTable,
    new: ComparedTable,
    keys: Keys,
    work: str,
    noise: Noise | None = None,
) -> None:
    shared = [name for name in new.columns if name in old.columns]
    model.columns_added = [name for name in new.columns if name not in old.columns]
    model.columns_removed = [name for name in old.columns if name not in new.columns]
    model.columns_retyped = [name for name in shared if old.columns[name] != new.columns[name]]
    model.columns_reordered = shared != [name for name in old.columns if name in new.columns]
    model.types = {name: [old.columns[name], new.columns[name]] for name in model.columns_retyped}
    for key in _usable(keys, [name for name in shared if name not in model.volatile_columns]):
        model.key, rows = key, table_diff.diff(query, old, new, shared, key, work, noise)
        if not rows.has_shared_keys:
            break
    model.has_shared_keys, model.differing_columns = rows.has_shared_keys, rows.differing_columns
    model.rows_added, model.rows_removed = rows.added, rows.removed
    model.rows_changed, model.changed_columns = rows.changed, rows.columns
    model.rows_before = (model.rows_after or 0) - rows.added + rows.removed
    model.examples = rows.examples


def discount_noise(
    model: ModelDiff,
    query: Query,
    old: ComparedTable,
    again: ComparedTable | None,
    new: ComparedTable,
    keys: Keys,
    work: str,
) -> None:
    """Leave out the cells that differ between `old` and `again`, which are builds of one code."""
    if again is None or again.columns.keys() != old.columns.keys():
        model.give_up(NOISY)
        return
    shared = [name for name in old.columns if name in new.columns]
    first, second = (table_diff.checksum(query, table, shared) for table in (old, again))
    if first == second:
        return
    volatile = set(table_diff.unequal_columns(query, old, again, shared))
    steady = [name for name in shared if name not in volatile]
    # The same values may also be dealt to other rows, as by a row_number() with ties.
    dealt = table_diff.diff(query, old, again, steady, _usable(keys, steady)[0], work)
    volatile |= dealt.columns.keys()
    if dealt.added or dealt.removed or not volatile:
        model.give_up(NOISY)
    else:
        model.volatile_columns = [name for name in shared if name in volatile]
        compare(model, query, old, new, keys, work, Noise(again, model.volatile_columns))


@contextmanager
def noting_failure(model: ModelDiff) -> Iterator[None]:
    """One model that cannot be compared, as one of very many columns, leaves the others' report."""
    try:
        yield
    except WeirlineError:
        model.give_up(Doubt("the warehouse could not compare its rows"))


def _usable(keys: Keys, columns: Collection[str]) -> list[list[str]]:
    """The keys to try, which is the empty one if there is no other."""
    return [list(key) for key in keys if set(key) <= set(columns)] or [[]]
