"""The lines that a job prints, which `weirline.dbt.run` reads."""

import json
import re
from typing import Any
from urllib.parse import quote, quote_plus

from weirline.dbt.results import Node
from weirline.dbt.worker.scratch import PREFIX
from weirline.warm.messages import send

LONGEST = 8_000  # characters of an error

_GONE = re.compile(rf"\n? *compiled code at .*{PREFIX}.*", re.IGNORECASE)
_secrets: set[str] = set()


def hide(secret: str | None) -> None:
    if secret and secret.strip():
        _secrets.update(_spellings(secret))


def _spellings(secret: str) -> set[str]:
    """As SQL, JSON or a URL would hold it."""
    doubled = secret.replace("\\", "\\\\")
    in_sql = (text.replace("'", mark) for text in (secret, doubled) for mark in ("'", "''", "\\'"))
    in_json = (json.dumps(secret, ensure_ascii=plain)[1:-1] for plain in (True, False))
    return {*in_sql, *in_json, quote(secret, safe=""), quote(secret), quote_plus(secret)}


def scrub(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "*****")
    return text


def scrub_all(value: Any) -> Any:
    """A copy of anything that JSON can hold."""
    if isinstance(value, dict):
        return {scrub_all(key): scrub_all(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(scrub_all, value))
    return scrub(value) if isinstance(value, str) and any(s in value for s in _secrets) else value


def tidy(text: str) -> str:
    """Without secrets, or paths that will not outlive the job."""
    return scrub(_GONE.sub("", text) if PREFIX in text else text)


def say(text: str, level: str = "info", about: str | None = None) -> None:
    if text := tidy(text):
        send("line", {"text": text, "level": level, "node": about})


def node(state: Node) -> None:
    send("node", vars(state))


def end(error: str | None, permanent: bool = False) -> None:
    send("end", {"error": error and scrub(error)[:LONGEST], "permanent": permanent})
