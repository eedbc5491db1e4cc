"""Kinds of value that several settings share. Each refusal says what to write instead."""

import difflib
import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Network
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

REGION = r"[a-z]{2,4}(-[a-z]+)+-\d"
_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1)}
SECRET_NAME = re.compile(
    r"dbt_env_secret.*|.*(password|secret|token|(secret|fernet|api|access)_key)", re.IGNORECASE
)


class TomlTable(BaseModel):
    # DAG files import this module, and most never need each table's validator by itself.
    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, defer_build=True
    )

    def refuse(self, keys: Collection[str], reason: str) -> None:
        """A setting that would be ignored is a mistake worth hearing about."""
        fields = type(self).model_fields
        if given := sorted(
            fields[key].alias or key for key in self.model_fields_set.intersection(keys)
        ):
            raise ValueError(f"{' and '.join(given)} cannot be set {reason}.")


def nearest(word: str, known: Collection[str]) -> str:
    """A sentence that offers the likeliest of `known`, or else all of them."""
    close = difflib.get_close_matches(word[:100].strip().lower(), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."


def one_of(*choices: str) -> BeforeValidator:
    def check(value: object) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise ValueError(f"{value!r:.60} is not a choice. {nearest(word, choices)}")
        return word

    return BeforeValidator(check)


def shaped(pattern: str, wanted: str) -> AfterValidator:
    # The value is not repeated in the message: a secret pasted in the wrong place stays unlogged.
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"Write {wanted}.")
        return value

    return AfterValidator(check)


def inside(wanted: str) -> AfterValidator:
    def check(value: str) -> str:
        path = PurePosixPath(value.replace("\\", "/"))
        if not value or PureWindowsPath(value).anchor or ".." in path.parts:
            raise ValueError(f"Write {wanted}.")
        return str(path)

    return AfterValidator(check)


def cron(value: str) -> str:
    from croniter import croniter

    value = " ".join(value.split())
    try:
        if len(value) > 200 or not (value.startswith("@") or len(value.split()) == 5):
            raise ValueError
        # Parsing alone lets through a date that never comes, such as 30 February.
        croniter(value, datetime(2024, 1, 1, tzinfo=UTC)).get_next()
    except ValueError:
        raise ValueError('Write a cron schedule of five fields, such as "*/5 * * * *".') from None
    return value


def duration(longest: str) -> BeforeValidator:
    def check(value: object) -> str:
        text = "".join(str(value).lower().split())
        if not re.fullmatch(r"[1-9][0-9]{0,3}[mhd]", text) or span(text) > span(longest):
            raise ValueError(f'Write a time from "1m" to "{longest}", such as "30m" or "1h".')
        return text

    return BeforeValidator(check)


def span(duration: str) -> timedelta:
    return int(duration[:-1]) * _UNITS[duration[-1]]


def _address_range(value: str) -> str:
    try:
        network = IPv4Network(value, strict=False)
    except ValueError:
        raise ValueError('Write an IPv4 range, such as "10.20.0.0/16".') from None
    if str(network) != value:
        raise ValueError(f'Write this range as "{network}".')
    if not network.prefixlen:
        raise ValueError('That is the whole internet. Name a network, such as "10.20.0.0/16".')
    return value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[object, ...]) -> tuple[object, ...]:
    return tuple(dict.fromkeys(values))


def _plain(variables: dict[str, str]) -> dict[str, str]:
    for name in variables:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"{name!r:.60} is not a variable's name. Use letters, digits and _.")
        if SECRET_NAME.fullmatch(name):
            raise ValueError(f"Remove {name}: secrets never go in this file.")
    return variables


listed = BeforeValidator(_as_list)
distinct = AfterValidator(_distinct)
lower = AfterValidator(str.lower)

Cron = Annotated[str, AfterValidator(cron)]
KeyArn = Annotated[
    str,
    shaped(
        rf"arn:aws[a-z-]*:kms:{REGION}:\d{{12}}:key/[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}",
        "the ARN of a single-region key, not an alias: arn:aws:kms:REGION:ACCOUNT:key/ID",
    ),
]
Schema = Annotated[
    str,
    lower,
    shaped(
        r"(?!pg_|information_schema$)[a-z_][a-z0-9_$]{0,62}",
        "a schema's name, of up to 63 letters, digits and _, that is not Redshift's own",
    ),
]
Count = Annotated[int, Field(strict=True, ge=1)]
Variables = Annotated[dict[str, str], AfterValidator(_plain)]
AddressRange = Annotated[str, AfterValidator(_address_range)]
# A security group takes 60 inbound rules.
AddressRanges = Annotated[tuple[AddressRange, ...], listed, distinct, Field(max_length=50)]
