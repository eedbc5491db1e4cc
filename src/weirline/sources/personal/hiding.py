"""`exclude` and `hash` of a function or a prefix. A copy reads its source otherwise instead."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from weirline.deployment import Warehouse
from weirline.errors import BadInput
from weirline.progress import say
from weirline.sources import loader, made_text
from weirline.sources.column_names import ColumnNames
from weirline.sources.loader import Loader
from weirline.sources.log import Log
from weirline.sources.personal import cleaning, masking
from weirline.sources.personal.privacy import Mask, Privacy


@dataclass(frozen=True)
class Hiding:
    exclude: Collection[str] = ()
    hash: Collection[str] = ()
    on_cleaned: Callable[[str], object] = lambda table: None

    def begin(self, log: Log, owner: str, warehouse: Warehouse) -> Privacy:
        """Have the table hide these, in all that it has stored too."""
        privacy, names = Privacy.of(log), ColumnNames(log.summary.headers or (), ())
        mask = Mask(
            exclude=set(map(names.resolve, self.exclude)), hash=set(map(names.resolve, self.hash))
        )
        if mask != privacy.masks.get(owner, Mask()):
            _adopt(log, privacy, owner, mask, warehouse)
        for other, theirs in privacy.masks.items():
            if more := (theirs.exclude - mask.exclude) | (theirs.hash - mask.hash):
                say(f"{log.table} also hides {', '.join(sorted(more))}, as {other} last asked.")
        if privacy.owed & {cleaning.DROP, cleaning.REFILL}:
            with loader.opened(log, warehouse) as load:
                _clean_table(load, privacy)
        cleaning.finish(log, privacy, self.on_cleaned)
        return privacy


def _adopt(log: Log, privacy: Privacy, owner: str, mask: Mask, warehouse: Warehouse) -> None:
    """Nothing is changed unless all of it can be."""
    old, new = privacy.mask, Privacy(masks=privacy.masks | {owner: mask}).mask
    more, steps = Mask(exclude=new.exclude - old.exclude, hash=new.hash - old.hash), set()
    if lost := privacy.columns_needed_despite(new):
        raise BadInput(
            f"Rows of {log.table} were forgotten by {', '.join(lost)}, and would come back if that "
            "were hidden so. Load another table."
        )
    if log.summary.length and (shown := old.hash - new.hash - new.exclude):
        raise BadInput(
            f"{log.table} has hashes in {', '.join(sorted(shown))}, which plain values would be "
            "mixed with. Put that back in `hash`, or load another table."
        )
    if log.summary.length and (more.exclude or more.hash):
        with loader.opened(log, warehouse) as load:
            steps = _steps(load, more, new)

    def note(stored: Privacy) -> None:
        stored.masks[owner] = mask
        stored.owed |= steps

    privacy.change(log, note)


def _steps(load: Loader, more: Mask, hidden: Mask) -> set[str]:
    """Those that would hide `more` in a table that has been loaded. Raise if none would."""
    log, state = load.log, load.catch_up()
    for name in sorted((more.exclude | more.hash) - state.columns.keys()):
        if meant := masking.alike(name, state.columns.keys() - hidden.exclude - hidden.hash):
            raise BadInput(f"{log.table} has no column {name} to hide. Did you mean {meant}?")
    names = ColumnNames(log.summary.headers or (), ())
    keys = {names.resolve(name) for _, entry in log.since(1) for name in entry.options.key}
    for name in sorted(keys & more.exclude):
        raise BadInput(f"Earlier loads of {log.table} have the key {name}. Hash it instead.")
    if not (hashed := more.hash & state.columns.keys()):
        return {cleaning.FILES, cleaning.DROP, cleaning.VERSIONS}
    for name in sorted(keys & hashed):
        if state.columns[name].kind != "text" and made_text.first_respelt(
            log, name, state.columns[name]
        ):
            raise BadInput(
                f"Files write the key {name} otherwise than {log.table} holds it, so one key could "
                "get two hashes. Load them into another table."
            )
    if not log.summary.start:
        raise BadInput(
            f"{log.table} has rows that no load gave it, so {min(hashed)} cannot be hashed from "
            "the landing. Load another table, or exclude the column."
        )
    load.check_all_landed(state)
    return {cleaning.FILES, cleaning.REFILL, cleaning.DROP, cleaning.VERSIONS}


def _clean_table(load: Loader, privacy: Privacy) -> None:
    cleaning.clean_landing(load.log, privacy)
    if cleaning.REFILL in privacy.owed:
        load.rebuild()
    table, state = load.table, load.catch_up()
    with table.changing(state, {}, replace=False):
        for name in sorted(privacy.mask.exclude & state.columns.keys()):
            if not table.drop_unless_read(name):
                table.empty_column(name)
                say(f"The column {name} stays, but empty, since a view reads it.")
    done = {cleaning.REFILL, cleaning.DROP}
    privacy.change(load.log, lambda stored: stored.owed.difference_update(done))
