"""dbt's JSON events. What the overlay's macros tell comes as events too, named `weirline.…`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from weirline.dbt.job import SECRET
from weirline.dbt.overlay.orders import MARK, SUBJECTS
from weirline.dbt.results import PASSED
from weirline.errors import WeirlineError

# The events of the level "debug" that the engine reads.
READ_AT_DEBUG = frozenset(
    {"NodeStart", "NodeFinished", "SQLQuery", "JinjaLogDebug", "GenericExceptionOnRun"}
)
_STARS = "*****"
_STATUSES = (*PASSED, "error", "fail", "runtime error", "partial success", "skipped")


@dataclass(frozen=True)
class Event:
    name: str
    level: str = "info"
    text: str = ""
    node: str | None = None  # a unique id
    data: Any = field(default_factory=dict)
    thread: str | None = None
    time: str = ""
    invocation: str = ""

    @property
    def seconds(self) -> float:
        """Since 1970."""
        return datetime.fromisoformat(self.time).timestamp()


class EventReader:
    """dbt puts stars for each DBT_ENV_SECRET in its output, even within an id or a number."""

    def __init__(self, env: Mapping[str, str], ids: Iterable[str] = ()) -> None:
        secrets = (value for name, value in env.items() if name.startswith(SECRET))
        self._secrets = [value for value in secrets if value.strip()]
        known = (*ids, *_STATUSES, *SUBJECTS) if self._secrets else ()
        self._unmasked = {self.masked(text): text for text in known}
        self._mark = self.masked(MARK)

    def masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _STARS)
        return text

    def unmasked(self, text: str) -> str:
        """For an id, a status or a subject."""
        return self._unmasked.get(text, text)

    def read(self, line: str) -> Event | None:
        """None for a line that is no event, such as one of a traceback."""
        for text in self._readings(line):
            with suppress(ValueError, KeyError, TypeError):
                return self._event(json.loads(text))
        # A line with no end was cut off as dbt died, before it could act on it.
        if line.endswith("\n") and any(f'"name": "{name}"' in line for name in READ_AT_DEBUG):
            raise WeirlineError("dbt logged an event that could not be read, so it was stopped.")
        return None

    def _readings(self, line: str) -> Iterator[str]:
        yield line
        if _STARS in line:
            yield from (line.replace(_STARS, secret) for secret in self._secrets)

    def _event(self, logged: Mapping[str, Any]) -> Event:
        info, data = logged["info"], logged["data"]
        name, level, text = info["name"], info["level"], info["msg"]
        node = (data.get("node_info") or {}).get("unique_id") or data.get("unique_id")
        if name == "JinjaLogDebug" and data["msg"].startswith(self._mark):
            subject, node, data = json.loads(data["msg"].removeprefix(self._mark))
            name, text = f"weirline.{self.unmasked(subject)}", ""
        elif "run_result" in data:
            data["run_result"]["status"] = self.unmasked(data["run_result"]["status"])
        elif name == "LogHookEndLine":
            data["status"] = self.unmasked(data["status"])
        origin = info["thread"], info["ts"], info.get("invocation_id", "")
        return Event(name, level, text, node and self.unmasked(node), data, *origin)
