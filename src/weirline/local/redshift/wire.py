"""The framing of PostgreSQL's protocol: a letter, a length, a body."""

import socket
import struct
from collections.abc import Callable

MAX_HELD = 64 * 2**20
_LENGTH = struct.Struct("!I")


def message(letter: bytes, body: bytes = b"") -> bytes:
    return letter + _LENGTH.pack(len(body) + 4) + body


def error(code: str, text: str, severity: str = "ERROR", detail: str = "") -> bytes:
    fields = {"S": severity, "V": severity, "C": code, "M": text, "D": detail}
    body = "".join(f"{key}{value}\0" for key, value in fields.items() if value)
    return message(b"E", body.encode() + b"\0")


def fields(body: bytes) -> dict[str, str]:
    """The parts of an error, by their letters."""
    return {part[0]: part[1:] for part in body.decode(errors="replace").split("\0") if part}


def read_exactly(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := connection.recv(count - len(data))):
            raise ConnectionResetError
        data += more
    return data


def read_body(connection: socket.socket, most: int = 2**16) -> bytes:
    """One short message's body, its letter having been read. For logging in, not for results."""
    (length,) = _LENGTH.unpack(read_exactly(connection, 4))
    if not 4 <= length <= most:
        raise ConnectionAbortedError
    return read_exactly(connection, length - 4)


def read(connection: socket.socket, most: int = 2**16) -> tuple[bytes, bytes]:
    return read_exactly(connection, 1), read_body(connection, most)


class Filter:
    """One direction of a connection. Only messages that have a handler are held and replaced."""

    def __init__(self, handlers: dict[bytes, Callable[[bytes], bytes]]) -> None:
        self._handlers = {letter[0]: handler for letter, handler in handlers.items()}
        self._held = bytearray()
        self._wanted = 0  # how many bytes to hold before looking again
        self._passing = 0  # how many bytes are left of a message that is passing through

    def handle(self, letter: bytes, handler: Callable[[bytes], bytes]) -> None:
        self._handlers[letter[0]] = handler

    def feed(self, data: bytes) -> bytes:
        """Take the next bytes that arrived, and give those to send on."""
        if self._held:
            self._held += data
            if len(self._held) < self._wanted:
                return b""
            data = bytes(self._held)
            self._held.clear()
        handlers, length_at, size = self._handlers, _LENGTH.unpack_from, len(data)
        parts = []
        sent, position = 0, self._passing
        self._wanted = 5
        while position + 5 <= size:
            end = position + 1 + length_at(data, position + 1)[0]
            if handler := handlers.get(data[position]):
                if end > size:
                    self._wanted = end - position
                    break
                parts += [data[sent:position], handler(data[position + 5 : end])]
                sent = end
            position = end
        if self._wanted > MAX_HELD:
            raise ConnectionAbortedError
        self._passing = max(position - size, 0)
        self._held += data[position:]
        return b"".join([*parts, data[sent:position]])
