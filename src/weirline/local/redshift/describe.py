"""Ask PostgreSQL what it makes of a statement, without running it.

The question goes over the client's own connection, since no other sees its temporary tables, its
search path or what its transaction has made.
"""

import re
import socket
import struct

from weirline.local.redshift import wire
from weirline.local.redshift.dialect.scopes import Description, ProbeError, ScopeColumn
from weirline.local.redshift.dialect.tokens import Refused

CANCELLED = "57014"
TEXT = (25).to_bytes(4)
_SHOW_TREE = (
    "; set local debug_print_rewritten = on; set local debug_pretty_print = off"
    "; set local client_min_messages = log"
)
_COLUMN = struct.Struct("!6xI2xi2x")  # the type and its modifier, among a column's other fields


class Describer:
    def __init__(self, server: socket.socket) -> None:
        self._server = server
        self.in_transaction = False
        self.busy = False  # the client has sent on without waiting, and answers to it are due
        self._known: dict[bytes, list[tuple[bytes, bytes]]] = {}

    def ready(self, status: bytes) -> None:
        """The server has answered all that the client asked."""
        self.busy, self.in_transaction = False, status != b"I"
        self._known.clear()

    def describe(self, types: bytes, sql: str, tree: bool) -> Description:
        """`types` are those of the parameters, as in the client's own Parse message."""
        begin, undo = (
            ("savepoint weirline", "rollback to weirline; release weirline")
            if self.in_transaction
            else ("begin", "rollback")
        )
        questions = (
            wire.message(b"Q", f"{begin}{_SHOW_TREE * tree}\0".encode()),
            wire.message(b"P", b"\0" + sql.encode() + b"\0" + _for_part(types, sql)),
            wire.message(b"D", b"S\0"),
            wire.message(b"S"),
            wire.message(b"Q", f"{undo}\0".encode()),
        )
        found, notice = Description(), b""
        for letter, body in self._ask(b"".join(questions), 3):
            if letter == b"T":
                found.columns = _columns(body)
            elif letter == b"t":
                found.parameters = struct.unpack(f"!2x{len(body) // 4}I", body)
            elif letter == b"N":
                notice = body
            elif letter == b"1" and tree:  # it is parsed, so the last notice was its tree
                found.tree = wire.fields(notice)["D"]
            elif letter == b"E" and not found.failure:
                fields = wire.fields(body)
                if fields["C"] == CANCELLED:  # while it waited for a lock
                    raise Refused(fields["M"])
                found.failure = ProbeError(fields["M"], int(fields.get("P", 0)) - 1)
        return found

    def is_on(self, setting: str) -> bool:
        """SHOW, unlike a SELECT, does not take the transaction's snapshot."""
        answers = self._ask(wire.message(b"Q", f"show redshift.{setting}\0".encode()), 1)
        values = {body[6:].lower() for letter, body in answers if letter == b"D"}
        return bool(values & {b"on", b"true", b"t", b"yes", b"1"})

    def _ask(self, questions: bytes, count: int) -> list[tuple[bytes, bytes]]:
        """All that the server says, until it has been ready `count` times.

        A busy server cannot be asked. A client that does not wait is mostly repeating a statement
        for many rows, so it gets the answers that the first had.
        """
        if self.busy:
            return self._known.get(questions, [])
        self._server.sendall(questions)
        answers = self._known[questions] = []
        with self._server.makefile("rb") as stream:
            while count:
                if len(head := stream.read(5)) < 5:
                    raise ConnectionResetError
                answers.append((head[:1], stream.read(int.from_bytes(head[1:]) - 4)))
                count -= head[:1] == b"Z"
        return answers


def _for_part(types: bytes, sql: str) -> bytes:
    """A parameter that a part of the statement does not use must still have a type."""
    used = set(map(int, re.findall(r"\$(\d+)", sql)))
    each = (types[at : at + 4] if (at + 2) // 4 in used else TEXT for at in range(2, len(types), 4))
    return types[:2] + b"".join(each)


def _columns(body: bytes) -> list[ScopeColumn]:
    columns = []
    start = 2
    while start < len(body):
        end = body.index(0, start)
        columns.append(ScopeColumn(body[start:end].decode(), *_COLUMN.unpack_from(body, end + 1)))
        start = end + 1 + _COLUMN.size
    return columns
