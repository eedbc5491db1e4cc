"""Where a team's own data comes from, and how it is read."""

import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, ValidationError, model_validator

from weirline.config.fields import (
    Cron,
    KeyArn,
    Schema,
    TomlTable,
    distinct,
    duration,
    listed,
    lower,
    one_of,
    shaped,
    span,
)
from weirline.errors import BadInput

RAW_SCHEMA = "raw_data"
_IDENTIFIER = "[a-z_][a-z0-9_]{0,62}"
_TABLE = rf"(?!(weirline|information_schema)\.|pg_){_IDENTIFIER}\.{_IDENTIFIER}"
_TABLE_IN_WORDS = (
    'SCHEMA.TABLE, each of up to 63 letters, digits and _, such as "raw_data.orders", '
    "in a schema other than weirline and Redshift's own"
)

SourceName = Annotated[
    str, shaped(r"[a-z][a-z0-9_-]{0,59}", "its name with only a to z, digits, _ and -")
]
TableName = Annotated[str, lower, shaped(_TABLE, _TABLE_IN_WORDS)]
CopySchema = Annotated[
    Schema,
    shaped(rf"(?!weirline){_IDENTIFIER}", "a schema's name with no $, other than weirline's"),
]
ConnectionName = Annotated[
    str,
    shaped(
        r"[\w.-]{1,200}", "a name, and store the address with `weirline secret NAME --connection`"
    ),
]
_OF_A_DATABASE = (
    *("tables", "schema_name", "keep_deleted", "may_be_empty", "time_limit"),
    *("security_group", "port"),
)
Files = Annotated[
    str,
    shaped(
        r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[^\n$]{0,900})?",
        'a place in S3, such as "s3://acme-raw/orders/" or "s3://acme-raw/orders/*.csv"',
    ),
    AfterValidator(lambda url: url if url.count("/") > 2 else f"{url}/"),
]
Columns = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=300)], ...], listed, distinct
]
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
Patterns = Annotated[Columns, Field(max_length=1000)]
Quotes = Literal["double", "backslash", "none"]


def _separator(value: object) -> str:
    spelt = {**SEPARATORS, "pipe": "|", "\\t": "\t"}.get(str(value).lower(), value)
    if not isinstance(spelt, str) or not re.fullmatch(r'[^"\0\r\n\x80-\U0010ffff]', spelt):
        raise ValueError(f"Write one ASCII character, or one of {', '.join(SEPARATORS)}.")
    return spelt


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise ValueError(
            'Write the name of an encoding, such as "utf-8", "cp1250" or "mac-roman".'
        ) from None
    return name


@dataclass(frozen=True)
class Feed:
    """Data that arrives on a schedule, as the alarms and the cost estimate see it."""

    name: str
    dag: str
    schedule: str
    # Each run publishes the age of its newest data, in seconds.
    metric: str
    dimensions: tuple[tuple[str, str], ...] = ()
    fresh_within: timedelta | None = None  # None: as long as it may go without a run


class LoadOptions(TomlTable):
    """What `weirline load`, a source and LoadOperator all take."""

    key: Columns = ()
    text: Columns = ()
    dates: (
        Annotated[Literal["day-first", "month-first"], one_of("day-first", "month-first")] | None
    ) = None
    decimal: Annotated[Literal["point", "comma"], one_of("point", "comma")] | None = None
    separator: Annotated[str, PlainValidator(_separator)] | None = None
    quotes: Annotated[Quotes, one_of("double", "backslash", "none")] | None = None
    header_line: Annotated[int, Field(strict=True, ge=0)] | None = None  # 0: there is no header
    footer_rows: Annotated[int, Field(strict=True, ge=0, le=10_000)] | None = None
    records: Annotated[str, Field(min_length=1, max_length=300)] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    sheet: Annotated[str, Field(min_length=1, max_length=300)] | None = None


class SourceOverrides(LoadOptions):
    schedule: Cron = "0 * * * *"
    exclude: Patterns = ()
    hash: Patterns = ()
    # Of files.
    files: Files | None = None
    table: TableName | None = None
    fresh_within: Annotated[str, duration("30d")] | None = None
    kms_key: KeyArn | None = None
    # Of a database.
    connection: ConnectionName | None = None
    tables: Annotated[Patterns, Field(min_length=1)] = ("*",)
    schema_name: Annotated[CopySchema | None, Field(alias="schema")] = None
    keep_deleted: Annotated[bool, Field(strict=True)] = False
    may_be_empty: Patterns = ()
    time_limit: Annotated[str, duration("10h")] = "1h"
    security_group: (
        Annotated[str, lower, shaped("sg-[0-9a-f]{8,17}", "an id, as sg-0a1b2c3d")] | None
    ) = None
    port: Annotated[int, Field(strict=True, ge=1, le=65535)] | None = None

    def feed(self, name: str) -> Feed:
        within = span(self.fresh_within) if self.fresh_within else None
        return Feed(name, f"load-{name}", self.schedule, "SourceAge", (("Source", name),), within)


class SourceSettings(SourceOverrides):
    """A `[sources.NAME]` as it is written."""

    @model_validator(mode="after")
    def _files_or_database(self) -> Self:
        if bool(self.files) == bool(self.connection):
            raise ValueError(
                "Give it either files, for a prefix in S3, or a database's connection."
            )
        if self.files:
            self.refuse(_OF_A_DATABASE, "for files")
            check_key_is_kept(self.key, self.exclude)
            return self
        self.refuse(
            [*LoadOptions.model_fields, "table", "fresh_within", "kms_key"], "for a database"
        )
        for name in (name for name in (*self.exclude, *self.hash) if "." not in name.strip(".")):
            raise ValueError(f'Write {name:.60} with its table, as "users.email" or "*.email".')
        if self.port and not self.security_group:
            raise ValueError("port is for security_group. The connection has the one to log in at.")
        return self


class Database(SourceOverrides):
    """As `Config.databases_in` gives it, with its schema filled in."""

    connection: str
    schema_name: Annotated[str, Field(alias="schema")]

    @property
    def longest(self) -> timedelta:
        """For which one run may read the source."""
        return span(self.time_limit)


class Source(SourceOverrides):
    """As `Config.sources_in` gives it, with its table filled in."""

    files: Files

    @property
    def options(self) -> LoadOptions:
        return LoadOptions(**self.model_dump(include=set(LoadOptions.model_fields)))

    @property
    def bucket(self) -> str:
        return self.files.split("/")[2]

    @property
    def pattern(self) -> str:
        """What a file's whole key matches, with * for any text."""
        path = self.files.split("/", 3)[3]
        return path if "*" in path else f"{path}*"

    @property
    def prefix(self) -> str:
        return self.pattern.partition("*")[0]

    def matches(self, key: str) -> bool:
        return re.fullmatch(".*".join(map(re.escape, self.pattern.split("*"))), key) is not None


def check_key_is_kept(key: Collection[str], exclude: Collection[str]) -> None:
    for name in {name.casefold() for name in key}.intersection(map(str.casefold, exclude)):
        raise ValueError(f"{name:.60} is in the key, so it cannot be excluded. Hash it instead.")


def options(**given: object) -> LoadOptions:
    try:
        return LoadOptions.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        advice = problem["msg"].removeprefix("Value error, ")
        raise BadInput(f"The option {problem['loc'][0]}: {advice}") from None


def hidden(
    key: Collection[str], exclude: object, hash: object
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The columns to exclude and those to hash, from one name or several."""
    try:
        given = SourceOverrides.model_validate({"exclude": exclude, "hash": hash})
        check_key_is_kept(key, given.exclude)
    except ValidationError:
        raise BadInput(
            "Give `exclude` and `hash` each a column's name, or a list of them."
        ) from None
    except ValueError as error:
        raise BadInput(str(error)) from None
    return given.exclude, given.hash


def table_name(text: str, *, any_database: bool = False) -> str:
    """A name with no schema is in raw_data. Only a sample, on the laptop, can name a database."""
    name = (text if "." in text else f"{RAW_SCHEMA}.{text}").strip().lower()
    if not re.fullmatch(rf"([a-z][\w-]*\.)?{_TABLE}" if any_database else _TABLE, name):
        raise BadInput(f"{text!r:.80} cannot be loaded. Write {_TABLE_IN_WORDS}.")
    return name
