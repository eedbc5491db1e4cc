"""A table's log in the landing: each load that it has taken, in order.

    tables/SCHEMA.TABLE/files/ID/NAME       a file as it was received
    tables/SCHEMA.TABLE/requests/ID.json    what a person or a function asked to have loaded
    tables/SCHEMA.TABLE/log/NUMBER.json     an entry, written just before its load commits
    tables/SCHEMA.TABLE/summary.json        the entries known to be committed, in one object
    tables/SCHEMA.TABLE/prefix.json         a followed prefix's files that are in no entry
    tables/SCHEMA.TABLE/privacy.json        what must stay out: see personal/privacy.py
    tables/SCHEMA.TABLE/digests/ID          of a prefix's file, as it was before it was cleaned
    tables/SCHEMA.TABLE/migrated/NUMBER.json    an entry of 0.2.0, with how its files were read

An entry is written only once the warehouse has accepted its rows. It never changes, unless
personal data is taken out of its files. The warehouse notes the last entry's number in the same
transaction, so whoever comes next can tell if it is behind, after a kill or a restore, and loads
what it lacks. `undo` writes an entry too, and the log is then read as if the one that it withdraws
had never come.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field, JsonValue

from weirline.config import LoadOptions
from weirline.errors import BadInput, WeirlineError
from weirline.sources.arrival import Arrival
from weirline.sources.column_names import ColumnNames
from weirline.sources.copies.records import Copied
from weirline.sources.cron_times import utc_now
from weirline.sources.landing import Landing, digest
from weirline.sources.reading import KnownHeader, Reading

MAX_FILE_BYTES = 2 * 2**30
TOO_LARGE = f"is over the limit of {MAX_FILE_BYTES >> 30} GB, once unzipped. Split it."


class _Record(BaseModel):
    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Landed(_Record):
    name: str  # what its owner calls it
    key: str
    version: str = ""  # of a file in S3, which may come again with other content
    changed: bool = False
    folders: dict[str, str | None] = {}  # the columns that its path gives it
    origin: str = ""  # of a file that was loaded by hand: a digest of its whole path
    # These are known by the time that it is in the log.
    arrival: Arrival | None = None
    reading: Reading | None = None

    @property
    def content(self) -> str:
        """Of a file that was loaded by hand: a digest of its bytes."""
        return self.key.split("/")[-2]

    @property
    def id(self) -> str:
        """A file in S3 is known by its name, and any other by its rows."""
        if self.version:
            return digest(self.name)
        return digest((self.content, self.folders)) if self.folders else self.content

    @property
    def place(self) -> Arrival:
        assert self.arrival
        return self.arrival


class Entry(_Record):
    id: str  # the same on each try
    at: datetime = Field(default_factory=utc_now)
    files: list[Landed]
    options: LoadOptions
    replace: bool = False
    cursors: dict[str, JsonValue] = {}  # by the task that owns each
    withdraws: int | None = None  # the number of an entry. It has no files of its own.
    # With that, the files which other entries would have passed over, but for withdrawn ones.
    repeated: dict[int, set[str]] = {}
    copied: Copied | None = None  # in place of files, if the table is a database's copy
    # What came of it.
    checksum: list[int] | None = None  # of a copy: see copies/checksums.py
    whole: bool = False  # the table held nothing else afterwards
    columns: dict[str, tuple[str, int, int]] = {}
    headers: list[KnownHeader] | None = None  # of all the table's columns; 0.2.0 kept none
    added: list[str] = []  # the columns that the table lacked
    retyped: dict[str, tuple[str, int, int]] = {}  # with the type that each had before
    key: list[str] = []  # the columns that the option names
    later: list[int] = []  # the entries that were loaded first, though they arrived later
    newest: datetime | None = None  # when the latest file arrived, of this entry or an earlier one
    rows_added: int = 0
    rows_replaced: int = 0
    rows_deleted: int = 0

    @property
    def text_columns(self) -> set[str]:
        return set(map(ColumnNames(self.headers or (), self.columns).resolve, self.options.text))


class Withdrawal(BaseModel):
    by: int
    columns: list[str] = []  # that it had added, or given another type
    declared: dict[str, tuple[str, int, int]] = {}  # the types of those that a person had made


class Summary(BaseModel):
    length: int = 0
    start: int = 0  # the last entry that was whole
    entries: dict[str, int] = {}
    files: dict[str, str] = {}  # the version of each, by its id
    cursors: dict[str, JsonValue] = {}
    headers: list[KnownHeader] | None = None
    added: dict[str, int] = {}  # the last entry to add each column, which a person may have dropped
    commas: set[str] = set()  # the columns in which a file has had decimal commas
    withdrawn: dict[int, Withdrawal] = {}
    repeated: dict[int, set[str]] = {}  # as the last undo gives them
    is_copy: bool = False

    def add(self, entry: Entry) -> None:
        self.length += 1
        if entry.copied and entry.whole:  # No try outlasts a copy's lock, so none asks for these.
            self.entries, self.is_copy = {}, True
        self.entries[entry.id] = self.length
        self.cursors |= entry.cursors
        self.headers = entry.headers
        if self.length in self.withdrawn:
            # A prefix must not offer its files again. A person may.
            self.files |= {file.id: file.version for file in entry.files if file.version}
            if self.length == 1 and entry.whole and not entry.rows_deleted:
                self.start = 1  # The table began empty.
            return
        if entry.whole:
            self.start = self.length
        if entry.replace:
            self.files = {id: version for id, version in self.files.items() if version}
        self.files |= {file.id: file.version for file in entry.files if not entry.cursors}
        self.commas = self.commas.union(*(f.reading.commas for f in entry.files if f.reading))
        self.added |= dict.fromkeys(entry.added, self.length)


class Log:
    def __init__(self, landing: Landing, table: str) -> None:
        self.landing, self.table, self._folder = landing, table, f"tables/{table}/"
        saved = landing.read(f"{self._folder}summary.json")
        self.summary = Summary.model_validate_json(saved) if saved else Summary()
        self._committed = self.summary.length
        self.refresh()

    @property
    def is_settled(self) -> bool:
        """Whether every entry is known to be committed, without waking the warehouse."""
        return self._committed == self.summary.length

    @property
    def files_folder(self) -> str:
        return f"{self._folder}files/"

    @property
    def privacy_key(self) -> str:
        return f"{self._folder}privacy.json"

    def file_key(self, id: str, name: str) -> str:
        return f"{self.files_folder}{id}/{name.rpartition('/')[2][-100:]}"

    def digest_key(self, file_key: str) -> str:
        return f"{self._folder}digests/{file_key.split('/')[-2]}"

    def request_key(self, id: str) -> str:
        return f"{self._folder}requests/{id}.json"

    def migrated_key(self, number: int) -> str:
        return f"{self._folder}migrated/{number:09}.json"

    @property
    def notes_key(self) -> str:
        return f"{self._folder}prefix.json"

    def entry(self, number: int) -> Entry | None:
        body = self.landing.read(self._key(number))
        return Entry.model_validate_json(body) if body else None

    def load(self, number: int) -> Entry:
        """One that a person has named, and that stands."""
        found = next(self.among([number] if 0 < number <= self.summary.length else []), None)
        if not found:
            raise BadInput(
                f"{self.table} has no load {number}, or it was undone. "
                f"`weirline history {self.table} --json` gives the number of each."
            )
        return found[1]

    def since(self, first: int) -> Iterator[tuple[int, Entry]]:
        """The loads that stand."""
        return self.among(range(first, self.summary.length + 1))

    def whole(self) -> Iterator[tuple[int, Entry]]:
        """Every entry, as it was written."""
        return map(self._numbered, range(1, self.summary.length + 1))

    def backwards(self, before: int | None = None) -> Iterator[tuple[int, Entry]]:
        """The entries whose rows the table may still hold, from the last."""
        last = self.summary.length if before is None else before - 1
        return self.among(range(last, max(1, self.summary.start) - 1, -1))

    def last_change(self) -> tuple[int, Entry] | None:
        """The last load that stands, but for those that only filled a copy again."""
        return next(
            (each for each in self.backwards() if not each[1].copied or each[1].copied.hashes), None
        )

    def supposing(self, entry: Entry) -> "Log":
        """The log as it would be with one more entry. It is only to be read."""
        other = copy(self)
        other.summary = self.summary.model_copy(deep=True)
        other._add(entry)
        return other

    def retraced(self) -> Iterator[tuple[int, Entry, "Log"]]:
        """Each entry but the last, with the log before it, less all the withdrawn loads."""
        before = copy(self)
        before.summary = Summary(withdrawn=self.summary.withdrawn)
        for number in range(1, self.summary.length):
            entry = self._numbered(number)[1]
            yield number, entry, before
            before.summary.add(entry)

    def refresh(self) -> None:
        while entry := self.entry(self.summary.length + 1):
            self._add(entry)

    def append(self, entry: Entry) -> bool:
        """False if another load took the place."""
        body = entry.model_dump_json().encode()
        if written := self.landing.write_new(self._key(self.summary.length + 1), body):
            self._add(entry)
        return written

    def settle(self) -> None:
        if not self.is_settled:
            self.landing.write(
                f"{self._folder}summary.json", self.summary.model_dump_json().encode()
            )
            self._committed = self.summary.length

    def rewrite(self, number: int, entry: Entry, is_migrated: bool) -> None:
        key = self.migrated_key(number) if is_migrated else self._key(number)
        self.landing.write(key, entry.model_dump_json().encode())

    def newest_first(self, ids: Iterable[str]) -> Iterator[tuple[int, Entry]]:
        """Every entry as it was written, back to the first of those with these ids."""
        wanted = set(ids)
        for number, entry in map(self._numbered, range(self.summary.length, 0, -1)):
            if not wanted:
                return
            wanted.discard(entry.id)
            yield number, entry

    def among(self, numbers: Iterable[int]) -> Iterator[tuple[int, Entry]]:
        """Those of them that stand."""
        withdrawn = self.summary.withdrawn
        left_out = {*withdrawn, *(each.by for each in withdrawn.values())}
        for number, entry in map(self._numbered, (n for n in numbers if n not in left_out)):
            files = [f for f in entry.files if f.id not in self.summary.repeated.get(number, ())]
            yield number, entry.but(files=files, columns=_own_types(number, entry, withdrawn))

    def _numbered(self, number: int) -> tuple[int, Entry]:
        if not (entry := self.entry(number)):
            raise WeirlineError(f"landing/{self._key(number)} was deleted. Restore its version.")
        return number, entry

    def _key(self, number: int) -> str:
        return f"{self._folder}log/{number:09}.json"

    def _add(self, entry: Entry) -> None:
        if entry.withdraws is None:
            self.summary.add(entry)
            return
        before = self.summary
        # A column is absent from these if the table had it before any load that stands.
        types: dict[str, tuple[str, int, int] | None] = {}
        withdrawn = {at: Withdrawal(by=each.by) for at, each in before.withdrawn.items()}
        withdrawn[entry.withdraws] = Withdrawal(by=before.length + 1)
        summary = Summary(withdrawn=withdrawn, repeated=entry.repeated)
        for number, each in (*self.whole(), (before.length + 1, entry)):
            if number in withdrawn:
                declared = {name: type for name, type in each.retyped.items() if name not in types}
                withdrawn[number].declared = declared
                types = {**dict.fromkeys(each.added), **declared, **types}
                withdrawn[number].columns = [
                    name for name, type in each.columns.items() if types.get(name, type) != type
                ]
            elif each.withdraws:
                for withdrawal in withdrawn.values():
                    withdrawal.columns = sorted({*withdrawal.columns} - each.text_columns)
            else:
                types |= _own_types(number, each, withdrawn)
            summary.add(each)
        self.summary = summary


def _own_types(
    number: int, entry: Entry, withdrawn: dict[int, Withdrawal]
) -> dict[str, tuple[str, int, int]]:
    """Without those that the entry took from a load which has since been withdrawn."""
    around = (each for at, each in withdrawn.items() if at < number < each.by)
    free = {name for each in around for name in each.columns} - entry.text_columns
    return {name: type for name, type in entry.columns.items() if name not in free}
