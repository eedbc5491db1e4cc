"""The lines that a job prints, which `weirline.dbt.run` reads."""

import json
import os
import threading
from contextlib import suppress
from dataclasses import replace

from weirline.dbt.results import Node
from weirline.dbt.run import MARK

LONGEST = 8_000  # characters of a line or a message; container logs cut or split longer ones

_lock = threading.Lock()
_secrets: set[str] = set()


def hide(secret: str | None) -> None:
    if secret and secret.strip():
        _secrets.add(secret)


def scrub(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "*****")
    return text


def send(kind: str, value: object) -> None:
    data = f"{MARK}{json.dumps({kind: value})}\n".encode()
    # If the reader has gone, there are still queries to cancel and locks to give back.
    with _lock, suppress(OSError):
        while data:
            data = data[os.write(1, data) :]


def say(text: str, level: str = "info", about: str | None = None) -> None:
    text = scrub(text)
    for start in range(0, len(text), LONGEST):
        send("line", {"text": text[start : start + LONGEST], "level": level, "node": about})


def node(state: Node) -> None:
    send("node", vars(replace(state, message=scrub(state.message)[:LONGEST])))


def end(error: str | None, permanent: bool = False) -> None:
    send("end", {"error": error and scrub(error)[:LONGEST], "permanent": permanent})
