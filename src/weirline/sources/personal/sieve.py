"""Write a file without its excluded columns and its forgotten rows, and with its hashes."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from weirline.config import LoadOptions
from weirline.progress import say, several
from weirline.sources import entry_files
from weirline.sources.column_names import ColumnNames
from weirline.sources.file import Batch, File, FileRefused
from weirline.sources.formats import cleaned
from weirline.sources.log import Landed, Log
from weirline.sources.personal import hash_key
from weirline.sources.personal.masking import Masking
from weirline.sources.personal.privacy import Keys, Privacy
from weirline.sources.rows import Chunk
from weirline.sources.types import TEXT, Type


def digest_of(body: IO[bytes]) -> bytes:
    digest = hashlib.sha256()
    while block := body.read(2**20):
        digest.update(block)
    return hash_key.current().of(digest.hexdigest()).encode()


class Sieve:
    def __init__(self, log: Log, privacy: Privacy) -> None:
        self._log, self._privacy, self._known = log, privacy, log.summary.headers or []
        self.erased: list[Keys] = []
        self._load = 0

    def land(self, body: IO[bytes], landed: Landed, options: LoadOptions) -> None:
        """What must stay out never reaches the bucket."""
        if not self._privacy.hides_anything:
            self._log.landing.upload(landed.key, body)
            return
        with entry_files.scratch_folder() as scratch:
            with (path := scratch / "file").open("wb") as file:
                shutil.copyfileobj(body, file)
            self._sift(path, landed, options, {})
            self._upload(path, landed.key)

    def sift_landed(
        self,
        landed: Landed,
        options: LoadOptions,
        types: Mapping[str, Type],
        key: str,
        load: int = 0,
    ) -> bool:
        """If a file of the landing has what must stay out, write it without that to `key`.

        `types` are those of its load, which has the number `load` if it is in the log.
        """
        self._load = load
        with entry_files.scratch_folder() as scratch:
            self._log.landing.download(landed.key, path := scratch / "file")
            if is_changed := self._sift(path, landed, options, types):
                self._upload(path, key)
        return is_changed

    @property
    def _stands(self) -> bool:
        """An undone load's keys may have been wrong, and someone else's."""
        return self._load > 0 and self._load not in self._log.summary.withdrawn

    def _upload(self, path: Path, key: str) -> None:
        with path.with_suffix(".sifted").open("rb") as file:
            self._log.landing.upload(key, file)

    def _sift(
        self, path: Path, landed: Landed, options: LoadOptions, types: Mapping[str, Type]
    ) -> bool:
        if landed.version and not self._log.landing.read(self._log.digest_key(landed.key)):
            with path.open("rb") as original:  # A prefix must still know it when it comes again.
                self._log.landing.write(self._log.digest_key(landed.key), digest_of(original))
        masking = Masking(self._privacy.mask, self._known, landed)
        file = File(path, landed, options, {}, masking)
        columns = {each.column for each in self._known}
        names = ColumnNames(self._known, columns, self._privacy.mask.exclude)
        if file.is_new:
            file.name_columns(names)
        hashed = {name for header, name in file.columns.items() if header in masking.hashed}
        for name in sorted(hashed - self._privacy.mask.hash) if file.is_new else ():
            why = (
                f"has a column that is named like a hashed one, and would be {name}. Hash that too."
            )
            raise FileRefused(file.name, why)
        reader = _Reader(file, types, hashed)
        key, left_out = [names.resolve(each) for each in options.key], 0

        def kept() -> Iterator[Chunk]:
            nonlocal left_out
            yield file.no_rows()
            for chunk, batch in file.as_read():
                stays = ~self._forgotten(reader, batch, key)
                left_out += chunk.size - int(stays.sum())
                columns = {header: values.filter(stays) for header, values in chunk.columns.items()}
                yield Chunk(int(stays.sum()), columns, chunk.kinds)

        reading = file.reading.but(columns=(), notations={})
        cleaned.write(path.with_suffix(".sifted"), reading, masking.hashed, masking.masked, kept())
        if left_out and file.is_new:
            say(f"{file.name}: {several(left_out, 'forgotten row')} left out.")
        return masking.is_changed or left_out > 0

    def _forgotten(self, reader: "_Reader", batch: Batch, key: list[str]) -> np.ndarray:
        found, has = np.zeros(batch.size, bool), reader.file.profiles.keys()
        for rule in (each for each in self._privacy.rules if each.holds_for(has, key, self._load)):
            wanted = {name: Type(*type) for name, type in rule.types.items()}
            found |= rule.matches(*reader.read(batch, wanted), reader.hashed)
        if key and found.any() and has >= set(key) and self._stands:
            values, types = reader.read(batch, {name: reader.types.get(name, TEXT) for name in key})
            erased = {name: column.filter(found) for name, column in values.items()}
            self.erased.append(replace(Keys.of(erased, types, reader.hashed), load=self._load))
        return found


class _Reader:
    """Gives a file's values as a table would hold them."""

    def __init__(self, file: File, types: Mapping[str, Type], hashed: set[str]) -> None:
        self.file, self.types, self.hashed = file, types, hashed

    def read(
        self, batch: Batch, wanted: Mapping[str, Type]
    ) -> tuple[dict[str, pa.Array], dict[str, Type]]:
        """Each with the type that is wanted if its values fit that, and otherwise as text."""
        values, types = {}, {}
        for name, type in wanted.items():
            loaded = self.types.get(name, TEXT)
            if self._choose(name, type):
                values[name], types[name] = self.file.values(batch, name, type), type
            elif not self.file.is_new and self._choose(
                name, loaded
            ):  # It has since been made text.
                held = loaded.write(self.file.values(batch, name, loaded))
                values[name], types[name] = loaded.as_text(held), TEXT
            else:
                values[name], types[name] = self.file.values(batch, name, TEXT), TEXT
        return values, types

    def _choose(self, name: str, type: Type) -> bool:
        is_typed = type.kind != "text" and name not in self.hashed
        if fits := is_typed and bool(self.file.profiles[name].notations(type.kind)):
            self.file.choose(name, type.kind)
        return fits
