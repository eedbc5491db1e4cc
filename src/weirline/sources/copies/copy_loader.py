"""From the landing into the copy of a source's table. Readers see one change at a time."""

from collections.abc import Callable, Sequence

from weirline.errors import BadInput
from weirline.progress import say
from weirline.sources import undoing
from weirline.sources.cannot_change import CannotChange
from weirline.sources.copies import checksums, columns, generation, parts
from weirline.sources.copies.generation import Generation, of
from weirline.sources.copies.parts import Parts
from weirline.sources.copies.records import Copied
from weirline.sources.loader import Loader, again_if_overtaken
from weirline.sources.log import Entry, Log
from weirline.sources.personal import cleaning
from weirline.sources.personal.privacy import Privacy
from weirline.sources.table import Overtaken, State, Table
from weirline.sources.types import Type


class _Changed(Exception):
    """The table is not what its loads made it."""


class CopyLoader(Loader):
    def load(
        self, request: Entry, narrow: Callable[[Entry], Entry | None] = lambda one: one
    ) -> Entry | None:
        raise BadInput(
            f"{self.log.table} is the copy of a database's table, and takes no other rows. "
            "Load these into another table."
        )

    @again_if_overtaken
    def take(self, entry: Entry, after: int) -> None:
        """Load an entry that was worked out when the log had the length `after`."""
        self.log.refresh()
        if entry.id in self.log.summary.entries:
            self.catch_up()
        elif self.log.summary.length != after:
            raise BadInput(f"{self.log.table} was changed while the source was read. Run it again.")
        elif of(entry).is_restated:
            self._commit(self.catch_up(), [], entry)
        elif entry.replace:
            state = self.table.state()
            if not after and state.columns and self.table.has():
                raise BadInput(
                    f"{self.log.table} has rows that no copy gave it. Drop it, or give the source "
                    "another `schema`."
                )
            self._commit(state, [entry], entry)
        else:
            state = self.catch_up()
            try:
                self._commit(state, [entry], entry)
            except _Changed:
                self._say_changed()
                self._commit(state, [*Generation(self.log).entries, entry], entry)

    @again_if_overtaken
    def catch_up(self) -> State:
        self.log.refresh()
        state, summary = self.table.state(), self.log.summary
        if summary.length and not is_up_to_date(self.log, state):
            missing = [entry for _, entry in self.log.since(state.number + 1)]
            noted = self.log.entry(state.number) if state.columns and state.number else None
            follows = noted and noted.id == state.id and not any(e.replace for e in missing)
            follows = follows and all(
                each.by <= state.number for each in summary.withdrawn.values()
            )
            self._commit(state, missing if follows else Generation(self.log).entries, None)
        self.log.settle()
        return self.table.state()

    def mend(self) -> None:
        """Make the table what its loads give, if it is not."""
        self.catch_up()
        if not is_intact(self.log, self.table):
            self._say_changed()
            self.rebuild()

    @again_if_overtaken
    def rebuild(self) -> None:
        self.outcome.intent = self.outcome.intent or "rebuild"
        self.log.refresh()
        loads = Generation(self.log)
        assert loads.last
        same = Copied(shape=loads.last.shape, rows=loads.last.rows, total=loads.last.total)
        self._commit(
            self.table.state(), loads.entries, generation.entry_of(generation.new_id(), same)
        )

    @again_if_overtaken
    def undo(self, number: int, text: Sequence[str] = ()) -> None:
        self.outcome.intent, self.outcome.withdraws = "undo", number
        state = self.catch_up()
        if number in self.log.summary.withdrawn:
            return
        self.log.load(number)
        if number != (self.log.last_change() or [0])[0]:
            raise BadInput(
                f"{self.log.table} is a copy, whose loads each build on the one before. Undo its "
                "last load, and then the next."
            )
        entry = undoing.withdrawal(self.log, number, ())
        loads = Generation(self.log.supposing(entry)).entries
        there = set(self.log.landing.keys(parts.folder(self.log.table)))
        if not (loads and there.issuperset(key for each in loads for key in of(each).keys)):
            raise BadInput(f"The landing keeps no earlier state of {self.log.table}.")
        undone = Generation(self.log).last
        assert undone
        self._commit(state, loads, entry, also_drop=list(columns.types(undone.shape)))

    def _commit(
        self,
        state: State,
        entries: Sequence[Entry],
        new: Entry | None,
        also_drop: Sequence[str] = (),
    ) -> None:
        """Apply the entries, and enter a `new` one in the log, in one transaction."""
        log, table = self.log, self.table
        if any(entry is not new for entry in entries):
            cleaning.clean_landing(log, Privacy.of(log))  # if that was cut off
        last = log.entry(log.summary.length) if log.summary.length else None
        is_whole = bool(entries) and entries[0].replace
        types = columns.types(of(entries[0]).shape) if entries else {}
        altered = _unlike(types, state)
        sums: list[int] | None
        if altered and not is_whole and new:
            raise _Changed
        try:
            with table.changing(state, altered, replace=is_whole) as emptied:
                if is_whole:
                    self._drop(
                        {*of(entries[0]).dropped, *also_drop} & state.columns.keys() - types.keys()
                    )
                if new and entries and not is_whole:
                    assert last
                    sums = self._apply_checked(new, types, last.checksum)
                else:
                    for entry in entries:
                        self._apply_rows(entry, types)
                    sums = table.totals(checksums.expressions(types)) if new and entries else None
                if new and is_whole:
                    assert sums
                    new = new.but(rows_added=sums[0], rows_replaced=0, rows_deleted=emptied)
                noted = new or last
                assert noted
                table.note(log.summary.length + bool(new), noted.id)
                if new and not log.append(new.but(checksum=sums or (last and last.checksum))):
                    raise Overtaken
        except CannotChange as error:
            raise BadInput(f"The column {error.column} must change its type, but {error}") from None
        log.settle()
        self.outcome.load = log.summary.length
        for entry in [new] if new else entries:
            self.outcome.rows_added += entry.rows_added
            self.outcome.rows_replaced += entry.rows_replaced
            self.outcome.rows_deleted += entry.rows_deleted

    def _apply_checked(
        self, entry: Entry, types: dict[str, Type], expected: list[int] | None
    ) -> list[int]:
        """Return the table's new checksum, which takes one scan of it."""
        table, sums = self.table, checksums.expressions(types)
        if (before := table.totals(sums)) != expected:
            raise _Changed
        with table.finding(self._parts(of(entry).touched, generation.TOUCHED)) as touched:
            lost = table.totals(sums, touched)
            table.delete(touched)
            table.copy(self._parts(of(entry).parts, types))
            gained = table.totals(sums, touched)
        return [had - less + more for had, less, more in zip(before, lost, gained, strict=True)]

    def _apply_rows(self, entry: Entry, types: dict[str, Type]) -> None:
        if touched := of(entry).touched:
            self.table.delete_keys(self._parts(touched, generation.TOUCHED))
        self.table.copy(self._parts(of(entry).parts, types))

    def _parts(self, keys: Sequence[str], types: dict[str, Type]) -> Parts:
        return Parts(self.log.landing, keys, types, self.table.role)

    def _drop(self, names: set[str]) -> None:
        for name in sorted(names):
            is_gone = self.table.drop_unless_read(name)
            fate = "is dropped" if is_gone else "stays, but empty, since a view reads it"
            say(f"The column {name} of {self.log.table} is no longer copied, and {fate}.")

    def _say_changed(self) -> None:
        say(f"{self.log.table} is not as it was left, so it is filled again from the landing.")


def is_up_to_date(log: Log, state: State) -> bool:
    return (
        bool(state.columns)
        and log.summary.entries.get(state.id) == state.number == log.summary.length
    )


def is_intact(log: Log, table: Table) -> bool:
    """Whether it holds what its last load left. That takes one scan."""
    state, copied, last = table.state(), Generation(log).last, log.entry(log.summary.length)
    assert copied and last
    types = columns.types(copied.shape)
    if not is_up_to_date(log, state) or _unlike(types, state):
        return False
    return table.totals(checksums.expressions(types)) == last.checksum


def _unlike(types: dict[str, Type], state: State) -> dict[str, Type]:
    """Those that the table lacks, or has with another type. The catalog may not size VARBYTE."""
    binary = (columns.VARBYTE.name, "bytea")
    has = {n: columns.VARBYTE if t.name in binary else t for n, t in state.columns.items()}
    return {name: type for name, type in types.items() if has.get(name) != type}
