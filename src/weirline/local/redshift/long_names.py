"""Give back, in results, the names that are too long for PostgreSQL. See dialect/names.py."""

import json
import struct
import threading
from collections.abc import Collection
from pathlib import Path

from weirline.local.redshift import wire
from weirline.local.redshift.dialect.names import shorten

_COLUMN_DETAILS = 18  # the bytes that follow each name in a RowDescription


class LongNames:
    def __init__(self, file: Path) -> None:
        self._file, self._lock = file, threading.Lock()
        known = json.loads(file.read_text()) if file.exists() else []
        self._long = {shorten(name).encode(): name.encode() for name in known}

    def learn(self, names: Collection[str]) -> bool:
        """Remember these. True if any name is known at all."""
        if new := {n for n in names if shorten(n).encode() not in self._long}:
            with self._lock:
                self._long |= {shorten(name).encode(): name.encode() for name in new}
                draft = self._file.with_suffix(".draft")
                draft.write_text(json.dumps([name.decode() for name in self._long.values()]))
                draft.replace(self._file)
        return bool(self._long)

    def in_header(self, body: bytes) -> bytes:
        parts, position = [body[:2]], 2
        while position < len(body):
            end = body.index(0, position)
            name, position = body[position:end], end + 1 + _COLUMN_DETAILS
            parts += self._long.get(name, name), body[end:position]
        return wire.message(b"T", b"".join(parts))

    def in_row(self, body: bytes) -> bytes:
        parts, position = [body[:2]], 2
        while position < len(body):
            end = position + 4 + max(struct.unpack_from("!i", body, position)[0], 0)
            long = self._long.get(body[position + 4 : end])
            parts.append(struct.pack("!i", len(long)) + long if long else body[position:end])
            position = end
        return wire.message(b"D", b"".join(parts))
