"""What one request leaves for later ones, in the warm process's memory and nowhere else.

A key must name everything that its value depends on, since any request may ask for it.
"""

import marshal
from contextlib import suppress

LIMIT = 64 << 20  # bytes; past this the oldest values go

_known: dict[str, bytes] = {}
_new: dict[str, bytes] = {}


def recall(key: str) -> bytes | None:
    return _new.get(key) or _known.get(key)


def keep(key: str, value: bytes) -> bool:
    """Say whether it is kept. If it is too large, an earlier value stays."""
    if fits := len(value) <= LIMIT // 2:
        _new[key] = value
    return fits


def unchanged() -> None:
    """In a fork of a request: export only what is kept from now on."""
    _known.update(_new)
    _new.clear()


def adopt(exported: bytes) -> None:
    """Keep what a fork of this request has exported."""
    with suppress(EOFError, ValueError):  # It had nothing to leave, or died while it wrote.
        _new.update(marshal.loads(exported))


def export() -> bytes:
    return marshal.dumps(dict(_new)) if _new else b""


def absorb(exported: bytes) -> None:
    try:
        values = marshal.loads(exported)
    except (EOFError, ValueError):  # the fork had nothing to leave, or died while it wrote
        return
    for key, value in values.items():
        _known.pop(key, None)
        _known[key] = value
    size = sum(len(key) + len(value) for key, value in _known.items())
    while size > LIMIT:
        oldest = next(iter(_known))
        size -= len(oldest) + len(_known.pop(oldest))
