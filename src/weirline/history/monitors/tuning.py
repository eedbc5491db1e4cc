"""What a team may say of a table under `meta.monitors`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from weirline.errors import BadInput

Kind = Literal["volume", "stale", "nulls", "schema"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MAX_STALE_DAYS = 400

_IGNORE = "ignore_columns"
_DAY = 86_400
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "day", "days"), _DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * _DAY),
}
# For each kind: what each unit that may follow its number is worth, and the range of the product.
_UNITS: dict[Kind, Mapping[str, float]] = {
    "volume": {"": 1, "x": 1},
    "stale": _SECONDS,
    "nulls": {"": 1, "%": 0.01},
    "schema": {},
}
_ABOVE_AND_UP_TO = {"volume": (1, math.inf), "stale": (0, MAX_STALE_DAYS * _DAY), "nulls": (0, 1)}
_WANTED = {
    "volume": "a factor above 1, such as 3, or false",
    "stale": f"a time of up to {MAX_STALE_DAYS} days, such as 30m, 6h or 2d, or false",
    "nulls": "a share above 0 and up to 1, such as 0.5 or 50%, or false",
    "schema": "true or false",
}


@dataclass(frozen=True)
class Tuning:
    off: tuple[Kind, ...] = ()
    # Each of these three takes the place of what would be learned.
    volume: float | None = None  # times as many rows as usual, or as few
    stale: float | None = None  # seconds without a renewal
    nulls: float | None = None  # the rise in a column's share of empty values, from 0 to 1
    ignore_columns: tuple[str, ...] = ()  # in lower case

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> Self:
        limits = saved["volume"], saved["stale"], saved["nulls"]
        return cls(tuple(saved["off"]), *limits, tuple(saved[_IGNORE]))


def parse(node: str, given: object) -> Tuning:
    """Read the `meta.monitors` of the node with that id, or raise BadInput."""
    place = f"{node}: meta.monitors"
    if (is_on := _switch(given)) is not None:
        return Tuning() if is_on else Tuning(off=KINDS)
    if not isinstance(given, Mapping):
        raise BadInput(
            f"{place} cannot be {_shown(given)}. Write false, or settings such as "
            "{volume: 3, stale: 6h}. If another tool reads this key, give that tool another."
        )
    settings = _settings(place, given)
    limits = {
        kind: _limit(place, kind, settings[kind])
        for kind in KINDS
        if _switch(settings.get(kind)) is None
    }
    return Tuning(
        off=tuple(kind for kind in KINDS if _switch(settings.get(kind)) is False),
        volume=limits.get("volume"),
        stale=limits.get("stale"),
        nulls=limits.get("nulls"),
        ignore_columns=_columns(place, settings.get(_IGNORE)),
    )


def _switch(value: object) -> bool | None:
    """On, off, or None for any other value. Quotes and Jinja both leave a boolean as text."""
    if value is None or isinstance(value, bool):
        return value is not False
    word = value.strip().lower() if isinstance(value, str) else ""
    return (
        True if word in ("true", "on", "yes") else False if word in ("false", "off", "no") else None
    )


def _settings(place: str, given: Mapping[object, object]) -> dict[str, object]:
    known = (*KINDS, _IGNORE)
    settings: dict[str, object] = {}
    for key, value in given.items():
        name = re.sub(r"[- ]", "_", str(key).strip().lower())
        if name not in known:
            # Imported here, so that reading a published tuning does not load pydantic.
            from weirline.config.fields import nearest

            raise BadInput(f"{place} has no setting {_shown(key)}. {nearest(name, known)}")
        if name in settings:
            raise BadInput(f"{place} has {name} twice. Remove one.")
        settings[name] = value
    return settings


def _limit(place: str, kind: Kind, value: object) -> float:
    text = str(value).strip().lower() if isinstance(value, str | int | float) else ""
    found = re.fullmatch(r"((?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)\s*([a-z%]*)", text)
    if found and found[2] in _UNITS[kind]:
        limit = float(found[1]) * _UNITS[kind][found[2]]
        above, up_to = _ABOVE_AND_UP_TO[kind]
        if above < limit <= up_to and math.isfinite(limit):
            return limit
    raise BadInput(f"{place}.{kind} cannot be {_shown(value)}. Write {_WANTED[kind]}.")


def _columns(place: str, value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise BadInput(
            f"{place}.{_IGNORE} cannot be {_shown(value)}. Write a list of columns, such as "
            "[note], with quotes around a name that YAML takes for a number or a boolean."
        )
    return tuple(dict.fromkeys(name.strip().lower() for name in names if name.strip()))


def _shown(value: object) -> str:
    return f"{value!r:.60}"
