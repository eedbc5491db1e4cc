"""Take the excluded columns and the forgotten rows out of one file, and hash what is to be."""

import difflib
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from weirline.config import LoadOptions
from weirline.sources import entry_files
from weirline.sources.column_names import ColumnNames, column_name, loosely
from weirline.sources.file import Batch, File, FileRefused
from weirline.sources.formats import cleaned
from weirline.sources.log import Landed, Log
from weirline.sources.personal import hash_key
from weirline.sources.personal.privacy import Privacy
from weirline.sources.reading import Header
from weirline.sources.rows import Chunk, Rows
from weirline.sources.types import TEXT, Type


class Sieve:
    def __init__(self, log: Log, privacy: Privacy) -> None:
        self._log, self._privacy, self._mask = log, privacy, privacy.mask
        self._known = log.summary.headers or []
        self._by_header = {loosely(each.text): each.column for each in self._known}

    def sift(
        self,
        path: Path,
        landed: Landed,
        options: LoadOptions,
        types: Mapping[str, Type],
        into: Path,
    ) -> bool:
        """Write the file as it may be kept, and say if that differs. `types` are its load's."""
        self._named = dict(landed.reading.columns) if landed.reading else {}
        self._hashed: set[Header] = set()
        self._seen: set[str] = set()
        self._is_changed = False
        file = File(path, landed, options, {}, self._masked)
        if file.is_new:
            self._check_names(file.name)
            file.name_columns(ColumnNames(self._known, self._by_header.values()))
        own = {name for header, name in file.columns.items() if header in self._hashed}
        wanted = self._types(file, types, own)

        def kept() -> Iterator[Chunk]:
            yield file.no_rows()
            for chunk, batch in file.as_read():
                stays = ~self._forgotten(file, batch, wanted, own)
                self._is_changed |= not stays.all()
                columns = {header: values.filter(stays) for header, values in chunk.columns.items()}
                yield Chunk(int(stays.sum()), columns, chunk.kinds)

        cleaned.write(into, file.reading.but(columns=(), notations={}), self._hashed, kept())
        return self._is_changed

    def _masked(self, rows: Rows) -> Rows:
        self._hashed |= rows.hashed

        def chunks() -> Iterator[Chunk]:
            for chunk in rows.chunks:
                columns, kinds = dict(chunk.columns), dict(chunk.kinds)
                for header, values in chunk.columns.items():
                    self._seen |= (names := self._names(header))
                    if names & self._mask.exclude:
                        del columns[header]
                        kinds.pop(header, None)
                        self._is_changed = True
                    elif names & self._mask.hash and header not in rows.hashed:
                        columns[header], kinds[header] = hash_key.current().hashed(values), set()
                        self._hashed.add(header)
                        self._is_changed = True
                yield Chunk(chunk.size, columns, kinds)

        return replace(rows, chunks=chunks())

    def _names(self, header: Header) -> set[str]:
        known = self._named.get(header), self._by_header.get(loosely(header.text))
        return {column_name(header.text), *filter(None, known)}

    def _check_names(self, file: str) -> None:
        """A file may lack a hidden column. If it has one of nearly that name, that is a slip."""
        hidden = self._mask.exclude | self._mask.hash
        others = self._seen - hidden - set(self._by_header.values())
        for name in sorted(hidden - self._seen - set(self._by_header.values())):
            alike = difflib.get_close_matches(name, others, n=1, cutoff=0.8)
            outer = [each for each in others if name.startswith(f"{each}_")]
            if (alike or outer) and not self._log.summary.length:
                raise FileRefused(
                    file,
                    f"has no column {name} to exclude or hash, but has {[*alike, *outer][0]}. "
                    "Correct the name. Only whole columns can be hidden.",
                )

    def _types(self, file: File, types: Mapping[str, Type], hashed: set[str]) -> dict[str, Type]:
        """As which each column of a rule is read."""
        found = {}
        for rule in self._privacy.rules:
            for name, spelt in zip(rule.columns, rule.kinds, strict=True):
                if profile := file.profiles.get(name):
                    typed = (each for each in (types.get(name), Type(*spelt)) if each)
                    fits = (
                        each
                        for each in typed
                        if each.kind != "text" and profile.notations(each.kind)
                    )
                    found[name] = TEXT if name in hashed else next(fits, TEXT)
                    if found[name] != TEXT:
                        file.choose(name, found[name].kind)
        return found

    def _forgotten(
        self, file: File, batch: Batch, types: Mapping[str, Type], hashed: set[str]
    ) -> np.ndarray:
        if not types:
            return np.zeros(batch.size, bool)
        rows = {name: file.values(batch, name, type) for name, type in types.items()}
        return self._privacy.forgotten_among(rows, types, hashed)


def land(log: Log, body: IO[bytes], landed: Landed, options: LoadOptions, privacy: Privacy) -> None:
    """What must stay out never reaches the bucket."""
    if not privacy.hides_anything:
        log.landing.upload(landed.key, body)
        return
    with entry_files.scratch_folder() as scratch:
        with (path := scratch / "file").open("wb") as file:
            shutil.copyfileobj(body, file)
        Sieve(log, privacy).sift(path, landed, options, {}, sifted := scratch / "sifted")
        _upload(log, landed.key, sifted)


def sift_landed(
    log: Log,
    landed: Landed,
    options: LoadOptions,
    types: Mapping[str, Type],
    privacy: Privacy,
    key: str,
) -> bool:
    """If a file of the landing has what must stay out, write it without that to `key`."""
    with entry_files.scratch_folder() as scratch:
        log.landing.download(landed.key, path := scratch / "file")
        if is_changed := Sieve(log, privacy).sift(path, landed, options, types, scratch / "sifted"):
            _upload(log, key, scratch / "sifted")
    return is_changed


def _upload(log: Log, key: str, path: Path) -> None:
    with path.open("rb") as file:
        log.landing.upload(key, file)
