"""Ask PostgreSQL what it makes of a statement, without running it.

The question goes over the client's own connection, since no other sees its temporary tables, its
search path or what its transaction has made.
"""

import socket
import struct

from weirline.local.redshift import wire
from weirline.local.redshift.dialect.scopes import Column, Description, Failure

_SHOW_TREE = (
    "; set local debug_print_rewritten = on; set local debug_pretty_print = off"
    "; set local client_min_messages = log"
)
_COLUMN = struct.Struct("!6xI2xi2x")  # the type and its modifier, among a column's other fields


def describe(
    server: socket.socket, in_transaction: bool, types: bytes, sql: str, tree: bool
) -> Description:
    """`types` are those of the parameters, as in the client's own Parse message."""
    begin, undo = (
        ("savepoint weirline", "rollback to weirline; release weirline")
        if in_transaction
        else ("begin", "rollback")
    )
    questions = (
        wire.message(b"Q", f"{begin}{_SHOW_TREE * tree}\0".encode()),
        wire.message(b"P", b"\0" + sql.encode() + b"\0" + types),
        wire.message(b"D", b"S\0"),
        wire.message(b"S"),
        wire.message(b"Q", f"{undo}\0".encode()),
    )
    found = Description()
    tree_text = ""
    for letter, body in _ask(server, b"".join(questions), 3):
        if letter == b"T":
            found.columns = _columns(body)
        elif letter == b"N":
            tree_text = wire.fields(body).get("D", "") * tree
        elif letter == b"1":  # it is parsed, so the last notice was its tree
            found.tree = tree_text
        elif letter == b"E" and not found.failure:
            fields = wire.fields(body)
            found.failure = Failure(fields["M"], int(fields.get("P", 0)) - 1)
    return found


def is_on(server: socket.socket, setting: str) -> bool:
    """SHOW, unlike a SELECT, does not take the transaction's snapshot."""
    answers = _ask(server, wire.message(b"Q", f"show redshift.{setting}\0".encode()), 1)
    values = {body[6:].lower() for letter, body in answers if letter == b"D"}
    return bool(values & {b"on", b"true", b"t", b"yes", b"1"})


def _ask(server: socket.socket, questions: bytes, count: int) -> list[tuple[bytes, bytes]]:
    """All that the server says, until it has been ready `count` times."""
    server.sendall(questions)
    answers = []
    with server.makefile("rb") as stream:
        while count:
            if len(head := stream.read(5)) < 5:
                raise ConnectionResetError
            answers.append((head[:1], stream.read(int.from_bytes(head[1:]) - 4)))
            count -= head[:1] == b"Z"
    return answers


def _columns(body: bytes) -> list[Column]:
    columns = []
    start = 2
    while start < len(body):
        end = body.index(0, start)
        columns.append(Column(body[start:end].decode(), *_COLUMN.unpack_from(body, end + 1)))
        start = end + 1 + _COLUMN.size
    return columns
