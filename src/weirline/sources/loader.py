"""From the landing into a table: each entry of its log exactly once, and all of one or none."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import astuple
from typing import TypeVar

import numpy as np
import tenacity

from weirline.aws.lease import Lease
from weirline.deployment import Warehouse
from weirline.errors import BadInput, WeirlineError
from weirline.progress import say
from weirline.sources import (
    arrived,
    cannot_change,
    entry_columns,
    entry_files,
    keys,
    made_text,
    migration,
    placing,
    staging,
    undoing,
)
from weirline.sources.column_names import FILE
from weirline.sources.file import File, FileRefused
from weirline.sources.log import Entry, Log
from weirline.sources.outcome import Outcome, counts, loading
from weirline.sources.personal import cleaning, old_versions
from weirline.sources.personal.privacy import Privacy
from weirline.sources.personal.sieve import Sieve
from weirline.sources.table import Overtaken, State, Table
from weirline.sources.types import TEXT, Type
from weirline.warehouse.connect import connect, is_conflict
from weirline.warehouse.sql import literal

L = TypeVar("L", bound="Loader")

again_if_overtaken = tenacity.retry(
    retry=tenacity.retry_if_exception(lambda e: isinstance(e, Overtaken) or is_conflict(e)),
    wait=tenacity.wait_random_exponential(multiplier=0.2, max=10),
    stop=tenacity.stop_after_attempt(12),
    reraise=True,
)


@contextmanager
def opened(log: Log, warehouse: Warehouse) -> Iterator["Loader"]:
    """The loader that suits the table's log."""
    from weirline.sources.copies.copy_loader import CopyLoader  # which builds on this file

    with opened_as(CopyLoader if log.summary.is_copy else Loader, log, warehouse) as load:
        yield load


@contextmanager
def opened_as(kind: type[L], log: Log, warehouse: Warehouse) -> Iterator[L]:
    with loading(log.table) as outcome, connect(warehouse) as connection:
        table = Table(connection, log.table, warehouse)
        table.prepare()
        try:
            yield kind(log, table, outcome)
            outcome.rows = table.count() if table.state().columns else None
        except Overtaken:
            raise WeirlineError(f"Other loads kept changing {log.table}. Try again.") from None


class Loader:
    def __init__(self, log: Log, table: Table, outcome: Outcome) -> None:
        self.log, self.table, self.outcome = log, table, outcome
        self._last_types: dict[str, tuple[int, Type]] = {}

    @again_if_overtaken
    def load(
        self, request: Entry, narrow: Callable[[Entry], Entry | None] = lambda one: one
    ) -> Entry | None:
        """Load a request, unless an earlier try did, and return its entry in the log.

        `narrow` leaves out what the log has come to hold since the request was made.
        """
        self.log.refresh()
        afresh = request.replace and request.id not in self.log.summary.entries
        state = self.table.state() if afresh else self.catch_up()
        if number := self.log.summary.entries.get(request.id):
            return self.log.entry(number)
        if entry := narrow(request):
            entry = self._apply(placing.placed(self.log, entry, state), state)
            self.log.settle()
        return entry

    def after_a_drop(self, request: Entry) -> Entry:
        """A person who drops a table and loads it again wants none of its old rows back."""
        state = self.table.state()
        self.log.refresh()
        # A load that began the table afresh may have been killed before its commit.
        dropped = state.number >= max(1, self.log.summary.start) and not state.columns
        return request.but(replace=True) if dropped else request

    @again_if_overtaken
    def catch_up(self) -> State:
        """Load the entries that the table lacks, after a kill, a restore or a drop."""
        state = self.table.state()
        self.log.refresh()
        last = self.log.entry(state.number) if state.columns and state.number else None
        first = state.number + 1 if last and last.id == state.id else 1
        summary = self.log.summary
        if any(number < first <= each.by for number, each in summary.withdrawn.items()):
            return self._withdraw(state, None)
        start = summary.start
        return self._replay(max(first, start), state, afresh=first <= start)

    @again_if_overtaken
    def rebuild(self) -> None:
        self.outcome.intent = self.outcome.intent or "rebuild"
        state, start = self.table.state(), self.log.summary.start
        if not self.log.summary.length:
            raise BadInput(
                f"Nothing has been loaded into {self.log.table}, so there is no rebuild."
            )
        if state.columns and not start and self.table.has():
            raise BadInput(
                f"{self.log.table} had rows before its first load, and the landing lacks those. "
                "To rebuild it without them, empty it first."
            )
        for number, entry in self.log.since(start or 1):  # before any row is deleted
            for name, spelt in entry_columns.undropped(self.log, number, entry).columns.items():
                held, loaded = state.columns.get(name, TEXT), Type(*spelt)
                if "text" not in (held.kind, loaded.kind) and held.kind != loaded.kind:
                    raise BadInput(
                        f"The column {name} of {self.log.table} is {held}, and the landing has "
                        f"it as {loaded}. A rebuild cannot give both, so nothing was changed."
                    )
        self._replay(start or 1, state, afresh=True)

    @again_if_overtaken
    def undo(self, number: int, text: Sequence[str] = ()) -> None:
        """Withdraw an entry, unless an earlier try did. The columns in `text` keep their type."""
        self.outcome.intent, self.outcome.withdraws = "undo", number
        state = self.catch_up()
        if number not in self.log.summary.withdrawn:
            entry = undoing.entry_for(self.log, number, text)
            self.check_all_landed(state)
            self._withdraw(state, entry)

    def check_all_landed(self, state: State) -> None:
        """Raise if the table has rows or values that it would lose by being filled again."""
        undoing.check_columns_landed(self.table, state, self.log)
        # The log still counts rows that were forgotten.
        if state.columns and (
            self.table.count() > undoing.rows_loaded(self.log) or Privacy.of(self.log).rules
        ):
            with self._aside(self.log, state) as loaded:
                undoing.check_all_landed(self.table, loaded)

    def _withdraw(self, state: State, entry: Entry | None) -> State:
        """The other loads are made again in another table, so that readers see one change.

        With no `entry`, the log has it already, and the table does not.
        """
        log = self.log.supposing(entry) if entry else self.log
        last = entry or log.entry(log.summary.length)
        assert last
        with (
            self._aside(log, state) as others,
            undoing.refilling(self.table, state, others, log) as rows,
        ):
            self.table.note(log.summary.length, last.id)
            if entry and not self.log.append(entry.but(**rows)):
                raise Overtaken
        self.outcome.rows_added += rows["rows_added"]
        self.outcome.rows_deleted += rows["rows_deleted"]
        self.log.settle()
        return self.table.state()

    @contextmanager
    def _aside(self, log: Log, state: State) -> Iterator[Table]:
        """A table that has what the loads of this log make."""
        with Lease(log.landing.bucket, "locks/undo.json", "an undo") as lease:
            lease.take([log.table])
            with self.table.spare(undoing.lasting_columns(log, state)) as spare:
                other = Loader(log, spare, Outcome(log.table))
                other._load_again(max(1, log.summary.start), spare.state(), afresh=True)
                lease.check()
                yield spare

    def _replay(self, first: int, state: State, afresh: bool) -> State:
        before, state = state, self._load_again(first, state, afresh)
        length, is_stale = self.log.summary.length, afresh and state is before
        # The log may end with an undo, and have no load that stands.
        if (state.number < length or is_stale) and (last := self.log.entry(length)):
            with self.table.changing(state, {}, replace=is_stale):
                self.table.note(length, last.id)
            state = self.table.state()
        self.log.settle()
        return state

    def _load_again(self, first: int, state: State, afresh: bool) -> State:
        if first <= self.log.summary.length:
            cleaning.clean_landing(self.log, Privacy.of(self.log))  # if that was cut off
        for index, (number, entry) in enumerate(self.log.since(first)):
            say(f"Loading entry {number:,} of {self.log.summary.length:,} from the landing.")
            replace = entry.replace or (afresh and index == 0)
            entry = migration.current(self.log, number, entry)
            entry = entry_columns.undropped(self.log, number, entry)
            if self.log.summary.withdrawn and entry.key and entry.files and not entry.replace:
                # It may have been weighed against a withdrawn load, or not past one that replaced.
                entry = entry.but(later=entry_files.later_entries(self.log, entry, number))
            self._apply(entry.but(replace=replace), state, number)
            state = self.table.state()
            if state.number != number:
                raise Overtaken
        return state

    def _apply(self, entry: Entry, state: State, number: int | None = None) -> Entry:
        """Without a `number` the entry is new, and enters the log just before the commit."""
        table, privacy = self.table, None if number else Privacy.of(self.log)
        if privacy and privacy.hides_anything:
            sifting = Sieve(self.log, privacy)
            for landed in entry.files:
                if sifting.sift_landed(landed, entry.options, state.columns, landed.key):
                    old_versions.mark(self.log.landing, self.log.table)
        with ExitStack() as held:
            scratch = held.enter_context(entry_files.scratch_folder())
            files = entry_files.read(self.log, entry, scratch)
            text: list[str] = []  # an entry that is loaded again has its types already
            if not number:
                excluded = privacy.mask.exclude if privacy else ()
                names = entry_columns.names(self.log, entry, state, excluded)
                for file in files:
                    file.name_columns(names)
                text = list(map(names.resolve, entry.options.text))
                entry = entry.but(headers=names.known, key=[*map(names.resolve, entry.options.key)])
            types = entry_columns.types(self.log, table, entry, files, state, text)
            if number:
                made_text.respell(self.log, number, entry, files, types, self._last_types)
            elif not entry.replace:
                made_text.check_keys(self.log, files, entry.key, state.columns, types)
            if files and not types and (not state.columns or any(file.size for file in files)):
                raise FileRefused(files[0].name, "names no column.")
            key = {name: types.get(name, TEXT) for name in entry.key}
            kept = keys.latest(files, key, scratch)
            if entry.later:
                kept = kept & entry_files.not_superseded(self.log, entry, files, key)
            count = int(kept.sum())
            # The rows are written while the warehouse deletes those that they replace.
            beside = held.enter_context(ThreadPoolExecutor(1))
            rows = beside.submit(staging.stage, self.log, files, types, kept, table.role)
            whole = entry.replace or not state.columns or not table.has()
            if not (replaces := key and count and not whole):
                rows.result()  # before the table is locked
            held.enter_context(cannot_change.blaming(files, state.columns, types))
            emptied = held.enter_context(table.changing(state, types, entry.replace))
            if privacy and privacy.rules != Privacy.of(self.log).rules:  # Rows were just forgotten.
                raise Overtaken
            deleted = self._delete_replaced(files, key, kept) if replaces else 0
            if not key and (changed := [file.name for file in entry.files if file.changed]):
                deleted += table.delete(f"{FILE} in ({', '.join(map(literal, changed))})")
            if count:
                table.copy(rows.result())
            entry = entry.but(
                files=[
                    landed.but(reading=file.reading)
                    for landed, file in zip(entry.files, files, strict=True)
                ],
                whole=whole and (entry.replace or not self.log.summary.length),
                columns={name: astuple(type) for name, type in types.items()},
                added=[name for name in types if name not in state.columns],
                retyped={
                    name: astuple(old)
                    for name, old in state.columns.items()
                    if types.get(name, old) != old
                },
                rows_added=max(0, count - deleted),
                rows_replaced=min(count, deleted),
                rows_deleted=emptied + max(0, deleted - count),
            )
            table.note(number or self.log.summary.length + 1, entry.id)
            if not number and not self.log.append(entry):
                raise Overtaken
        self.outcome.load = number or self.log.summary.length
        self.outcome.rows_added += entry.rows_added
        self.outcome.rows_replaced += entry.rows_replaced
        self.outcome.rows_deleted += entry.rows_deleted
        if privacy:  # Only a new entry has one.
            # With no file, dlt does not say what the table's key is.
            definition = arrived.definition(entry, privacy.mask) if files else ""
            arrivals = (arrived.of_file(file, types) for file in files)
            self.outcome.take(counts(entry), arrivals, definition, entry.replace)
            self.outcome.is_of_files = not entry.cursors  # A function's entry has its cursor.
        return entry

    def _delete_replaced(self, files: list[File], key: dict[str, Type], kept: np.ndarray) -> int:
        """New rows often have keys past all of the table's, and those need no looking up."""
        for name, type in key.items():
            if type.is_integer:
                kept = kept & keys.between(files, name, type, *self.table.extent(name))
        if not kept.any():
            return 0
        staged = staging.stage(self.log, files, key, kept, self.table.role)
        return self.table.delete_keys(staged)
