"""The rows that one call of a function gives for one table, held in a file until they land."""

import gzip
import re
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import ExitStack

from weirline.config import LoadOptions
from weirline.errors import BadInput
from weirline.progress import say, several
from weirline.sources import json_text
from weirline.sources.log import MAX_FILE_BYTES, Landed, Log
from weirline.sources.pages import Row
from weirline.sources.personal.privacy import Privacy
from weirline.sources.personal.sieve import Sieve


class Spool:
    def __init__(self, held: ExitStack, of: str, key: tuple[str, ...], replace: bool) -> None:
        """`of` names the rows' origin in messages. `held` deletes the file."""
        self.of, self.key, self.replace, self.count = of, key, replace, 0
        self._file = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        packed = gzip.GzipFile(fileobj=self._file, mode="wb", compresslevel=1)
        self._packed = held.enter_context(packed)

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.count += 1
            try:
                self._packed.write(f"{json_text.text(row)}\n".encode())
            except (TypeError, UnicodeEncodeError, RecursionError) as error:
                under = error.under if isinstance(error, json_text.Unstorable) else None
                column = f", column {under:.60}" if under else ""
                raise BadInput(f"Row {self.count:,} of {self.of}{column}: {error}.") from None
            if self._packed.tell() > MAX_FILE_BYTES:
                raise BadInput(
                    f"One run takes {MAX_FILE_BYTES >> 30} GB for a table. Stop sooner, and let "
                    "the cursor carry on in the next run."
                )

    def land(self, log: Log, stem: str, options: LoadOptions, privacy: Privacy) -> list[Landed]:
        if not self.count:
            return []
        self._packed.close()
        self._file.seek(0)
        name = f"{stem}.jsonl.gz"
        file = Landed(name=name, key=log.file_key(uuid.uuid4().hex, name))
        Sieve(log, privacy).land(self._file, file, options)
        say(f"Landed {several(self.count, 'row')}: {file.key}")
        return [file]


def is_spooled(key: str) -> bool:
    """Whether a file of the landing has a function's rows."""
    return bool(re.search(r"/[0-9a-f]{32}/[^/]*\.jsonl\.gz$", key))
