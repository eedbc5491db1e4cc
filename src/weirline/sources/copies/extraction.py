"""From one table of a snapshot to an entry for its log, whose files have landed."""

import json
import shlex
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weirline.history.change import Arrived
from weirline.progress import say, several
from weirline.sources import entry_files
from weirline.sources.column_names import LOADED_AT
from weirline.sources.copies import columns, generation, parts, values
from weirline.sources.copies.columns import ALTERED, DELETED_AT, ROW
from weirline.sources.copies.differences import Delta, Hashes, Seen
from weirline.sources.copies.generation import Generation
from weirline.sources.copies.records import Copied, CopiedColumn
from weirline.sources.copies.selection import Plan, forerunners, has_same_key
from weirline.sources.copies.server import KEY_HASH, ROW_HASH, Server, TableFailed
from weirline.sources.cron_times import utc_now
from weirline.sources.landing import digest
from weirline.sources.log import Entry
from weirline.sources.personal import hash_key
from weirline.sources.personal.privacy import Privacy
from weirline.sources.types import Type

MAX_DELTA = 1_000_000  # rows. If more differ, the table is loaded whole.
MAX_KEYS = 50_000  # that one query asks for. Past that, all rows are read and most passed over.
PROGRESS_SECONDS = 15


def accepting(table: str) -> str:
    return f"run the DAG once with --conf {shlex.quote(json.dumps({'accept': [table]}))}"


class Extraction:
    def __init__(
        self,
        server: Server,
        plan: Plan,
        before: Generation,
        privacy: Privacy,
        may_be_empty: bool,
        is_accepted: bool,
    ) -> None:
        self._server, self._plan, self._before, self._log = server, plan, before, before.log
        self._privacy, self._may_be_empty = privacy, may_be_empty or is_accepted
        self._is_accepted = is_accepted
        self._types, self._now = columns.types(plan.shape), str(utc_now())
        self.has_landed = False
        self.altered: Counter[str] = Counter()  # the values that changed, by column
        self._fetched, self._empty = 0, Counter[str]()  # rows, and their empty values by column
        self._source_rows: int | None = None

    @property
    def arrived(self) -> Arrived:
        """The table's whole shape, and the rows that `entry` has fetched from the source."""
        types = {column.name: Type(*column.type) for column in self._plan.shape.columns}
        spelt = {name: t.name if t.is_character else str(t) for name, t in types.items()}
        return Arrived(self._fetched, spelt, dict(+self._empty), source_rows=self._source_rows)

    @property
    def definition(self) -> str:
        """A digest of what the team has set. The columns and the key are the source's own."""
        return digest((self._plan.shape.hidden, self._plan.shape.keeps_deleted))

    def entry(self, afresh: bool = False) -> Entry | None:
        """None if the table is as it last was."""
        last = self._before.last
        with entry_files.scratch_folder() as scratch:
            if last and last.shape == self._plan.shape and not afresh:
                seen = self._read(scratch, with_values=False)
                if (seen.rows, seen.total) == (last.rows, last.total):
                    return None
                if entry := self._delta(scratch, seen):
                    return entry
            return self._whole(scratch, afresh)

    def _delta(self, scratch: Path, seen: Seen) -> Entry | None:
        shape, path = self._plan.shape, scratch / "delta.parquet"
        with closing(Hashes(scratch, self._before.hashes(scratch), seen.path)) as hashes:
            delta = hashes.delta(shape.keeps_deleted, MAX_DELTA, path)
        self._begin()
        if not (delta and self._fetch(delta)):
            return None
        self._add_deleted(delta.deleted)
        touched = parts.Writer(self._log.landing, f"{self._folder}touched/", generation.TOUCHED)
        touched.add({ROW: pa.array(delta.touched).cast(pa.string())})
        copied = self._copied(seen, path, touched=touched.finish(), size=len(delta.touched))
        counts = {"rows_added": delta.added, "rows_replaced": delta.replaced}
        return generation.entry_of(self._id, copied, False, **counts, rows_deleted=delta.removed)

    def _fetch(self, delta: Delta) -> bool:
        """False if the rows are not those that were hashed, as a view's or MyISAM's may not be."""
        fetched = [np.empty(0, np.int64)]

        def take(batch: pa.Table) -> None:
            row = self._hashes(batch)[0]
            if (is_fresh := np.isin(row, delta.fresh)).any():
                fetched.append(row[is_fresh])
                self._add(batch.filter(is_fresh), fetched[-1])

        if len(delta.fresh):
            keys = delta.source_keys.tolist() if len(delta.source_keys) <= MAX_KEYS else None
            self._stream(take, with_values=True, keys=keys)
        return np.array_equal(np.sort(np.concatenate(fetched)), delta.fresh)

    def _whole(self, scratch: Path, afresh: bool) -> Entry:
        shape, last, path = self._plan.shape, self._before.last, scratch / "whole.parquet"
        self._begin()
        seen = self._read(scratch, with_values=True)
        keeps = "none"
        if last and shape.keeps_deleted and not afresh:
            is_comparable = last.shape == shape or has_same_key(last.shape, shape)
            keeps = "all" if is_comparable else "kept"
            if not is_comparable:
                say(f"{shape.table} has a new key or none, so rows deleted just now are not kept.")
        landed = [] if keeps == "none" else self._before.hashes(scratch)
        with closing(Hashes(scratch, landed, seen.path)) as hashes:
            self._add_deleted(hashes.whole(keeps, path))
        had = (
            [*generation.of(self._before.entries[0]).dropped, *columns.types(last.shape)]
            if last
            else []
        )
        dropped = sorted(set(had) - self._types.keys())
        earlier = [] if self.cleans else self._before.loads
        copied = self._copied(seen, path, dropped=dropped, earlier=earlier, size=seen.rows)
        return generation.entry_of(self._id, copied, whole=True)

    @property
    def cleans(self) -> bool:
        """Whether earlier loads may hold values that are now to be hidden."""
        last = self._before.last
        return last is not None and not set(last.shape.hidden).issuperset(self._plan.shape.hidden)

    def _read(self, scratch: Path, with_values: bool) -> Seen:
        with Seen(scratch / "seen.parquet") as seen:

            def take(batch: pa.Table) -> None:
                hashes = self._hashes(batch)
                seen.add(*hashes)
                if with_values:
                    self._add(batch, hashes[0])

            self._stream(take, with_values)
        last, self._source_rows = self._before.last, seen.rows
        if last and last.rows and not seen.rows and not self._may_be_empty:
            raise TableFailed(
                f"it is empty, and had {several(last.rows, 'row')}, so its copy is left as it was. "
                "If that is right, list it in the source's `may_be_empty`, or "
                f"{accepting(self._plan.shape.table)}."
            )
        return seen

    def _stream(
        self,
        take: Callable[[pa.Table], None],
        with_values: bool,
        keys: Collection[int] | None = None,
    ) -> None:
        """One batch is worked on while the next is read."""
        working: Future[None] | None = None
        count, told = 0, time.monotonic()

        def hand_over(batch: pa.Table) -> None:
            nonlocal working, count, told
            self._server.seconds_left()
            if working:
                working.result()
            working, count = beside.submit(take, batch), count + len(batch)
            if time.monotonic() - told > PROGRESS_SECONDS:
                done = "read" if with_values else "compared"
                say(f"{self._plan.shape.table}: {several(count, 'row')} {done}")
                told = time.monotonic()

        with ThreadPoolExecutor(1) as beside:
            self._server.read(self._plan.query, hand_over, values=with_values, keys=keys)
            if working:
                working.result()

    def _hashes(self, batch: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each row and of its key as they are stored, and of its key as the source has it."""
        row = np.asarray(batch[ROW_HASH])
        key = np.asarray(batch[KEY_HASH]) if self._plan.query.key else row
        secret = hash_key.current()
        return secret.scrambled(row), secret.scrambled(key), key

    def _begin(self) -> None:
        self._id, self.has_landed = generation.new_id(), True
        self._folder = parts.folder(self._log.table, self._id)
        self._writer = parts.Writer(self._log.landing, f"{self._folder}rows/", self._types)
        self.altered.clear()
        self._fetched, self._empty = 0, Counter()

    def _add(self, batch: pa.Table, hashes: np.ndarray) -> None:
        notes: values.Notes = {}
        rows = {ROW: pa.array(hashes).cast(pa.string())}
        pairs = zip(self._plan.shape.columns, self._plan.columns, batch.columns[2:], strict=True)
        for column, source, chunks in pairs:
            given = chunks.combine_chunks()
            if column.is_hashed:
                rows[column.name] = hash_key.current().hashed(given)
            else:
                rows[column.name] = values.held(
                    column.name, given, source.type, notes, source.is_checked
                )
            held = given if column.is_hashed else rows[column.name]  # An empty text has a hash.
            self._empty[column.name] += held.null_count + pc.equal(held, "").true_count
        self._fetched += len(batch)
        self.altered.update(name for row in notes.values() for name in row)
        self._write(rows, notes, pa.nulls(len(batch), pa.string()))

    def _add_deleted(self, hashes: np.ndarray) -> None:
        """The source no longer has these rows, so they are taken from the landing."""
        if not (len(hashes) and self._before.last):
            return
        had = forerunners(self._before.last.shape, self._plan.shape)
        shown = {
            old.name: c.name
            for c in self._plan.shape.columns
            if not c.is_hashed
            for old in had[c.name]
        }
        for old in self._before.rows(hashes):
            nulls, changed = pa.nulls(len(old[ROW]), pa.string()), values.Notes()
            rows = {ROW: old[ROW]}
            for column in self._plan.shape.columns:
                earlier = (
                    _carried(old[each.name], each, column, changed) for each in had[column.name]
                )
                rows[column.name] = pc.coalesce(*earlier, nulls)
            lost = Counter(name for row in changed.values() for name in row)
            if lost and not self._is_accepted:
                raise TableFailed(
                    f"the new type of {min(lost)} cannot hold what its deleted rows have there. To "
                    f"give that up, {accepting(self._plan.shape.table)}."
                )
            self.altered += lost
            notes: values.Notes = {
                row: {shown[name]: why for name, why in json.loads(text).items() if name in shown}
                for row, text in enumerate(old[ALTERED].to_pylist())
                if text
            }
            notes |= {row: notes.get(row, {}) | more for row, more in changed.items()}
            self._write(rows, notes, pc.fill_null(old.get(DELETED_AT, nulls), self._now))

    def _write(
        self, rows: Mapping[str, pa.Array], notes: values.Notes, deleted_at: pa.Array
    ) -> None:
        size = len(deleted_at)
        own = {ALTERED: values.as_column(notes, size), DELETED_AT: deleted_at}
        rows = {**rows, **own, LOADED_AT: pa.repeat(self._now, size)}
        forgotten = self._privacy.forgotten_among(rows, self._plan.shape)
        if forgotten.any():
            rows = {name: column.filter(~forgotten) for name, column in rows.items()}
        self._writer.add(rows)

    def _copied(self, seen: Seen, hashes: Path, **more: object) -> Copied:
        key = generation.land_hashes(self._log, self._id, hashes)
        copied = Copied(shape=self._plan.shape, rows=seen.rows, total=seen.total, hashes=key)
        return copied.model_copy(update=more | {"parts": self._writer.finish()})


def _carried(
    given: pa.Array, old: CopiedColumn, new: CopiedColumn, notes: values.Notes
) -> pa.Array:
    if new.is_hashed and not old.is_hashed:
        return hash_key.current().hashed(given)
    return values.carried(new.name, given, Type(*old.type), Type(*new.type), notes)
