"""The settings that all of a project's environments share."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from weirline.config import laptop
from weirline.config.env_settings import Environment
from weirline.config.fields import (
    Count,
    Cron,
    Schema,
    TomlTable,
    Variables,
    cron,
    distinct,
    duration,
    inside,
    listed,
    lower,
    nearest,
    shaped,
    span,
)
from weirline.config.sources import RAW_SCHEMA, Database, Feed, Source, SourceName, SourceSettings
from weirline.deployment import (
    KEEP_DAYS_VARIABLE,
    KEEP_VERSIONS_VARIABLE,
    SCHEMA_VARIABLE,
    THREADS_VARIABLE,
)
from weirline.errors import BadInput
from weirline.project_root import FILE

LOCAL = "local"
MAX_COINS = 5_000
# The bucket is NAME-ENV-ACCOUNT-REGION, and S3 allows it 63 characters.
MAX_STACK_NAME = 35

ON_LOADS = "loads"  # in place of a cron schedule: after each load
_NAME = r"[a-z][a-z0-9]*(-[a-z0-9]+)*"
_NAME_IN_WORDS = "only a to z, digits and single hyphens, starting with a letter"


def _coin_id(value: object) -> int:
    text = str(value).strip()
    if re.fullmatch(r"[1-9][0-9]{0,8}", text):
        return int(text)
    if isinstance(value, str) and any(map(str.isalpha, text)):
        raise ValueError(
            f"{text[:40]!r} is not a coin id, and many coins share a symbol. "
            f"`weirline coins {text[:40]}` finds the id."
        )
    raise ValueError("Write each coin's id, a whole number from 1 up, as in coins = [1, 1027].")


def _cron_or_loads(value: str) -> str:
    return ON_LOADS if value.lower() == ON_LOADS else cron(value)


Coin = Annotated[int, BeforeValidator(_coin_id)]
Currency = Annotated[
    str, AfterValidator(str.upper), shaped(r"[A-Z0-9]{2,10}", 'one currency, such as "USD"')
]
Address = Annotated[
    str,
    shaped(r"https?://[^\s/@?#]+(/[^\s?#]*)?", "an http or https address with no key or password"),
    AfterValidator(lambda url: url.rstrip("/")),
]


class Quotes(TomlTable):
    coins: Annotated[
        tuple[Coin, ...], listed, distinct, Field(min_length=1, max_length=MAX_COINS)
    ] = (1,)
    currency: Currency = "USD"
    schedule: Cron = "*/5 * * * *"
    load_every: Annotated[str, duration("1d")] | None = None
    marts_schedule: Annotated[str, AfterValidator(_cron_or_loads)] | None = None
    api_url: Address | None = None

    @property
    def load_interval(self) -> timedelta | None:
        return span(self.load_every) if self.load_every else None

    @property
    def feed(self) -> Feed:
        return Feed("quotes", "bitcoin-price", self.schedule, "QuoteAge")

    @property
    def marts_cron(self) -> str | None:
        """None means after each load. With `load_every` that shares the warehouse's wake-up."""
        schedule = self.marts_schedule or (ON_LOADS if self.load_every else "1 * * * *")
        return None if schedule == ON_LOADS else schedule


class Dbt(TomlTable):
    project: Annotated[str, inside('a folder inside the project, such as "dbt"')] = "dbt"
    schema_name: Annotated[Schema, Field(alias="schema")] = "dbt"
    threads: Annotated[Count, Field(le=64)] = 4
    keep_versions: Annotated[int, Field(strict=True, ge=0, le=100)] = 3
    keep_days: Annotated[int, Field(strict=True, ge=0, le=90)] = 7
    env: Variables = Field(default_factory=dict)


class Config(TomlTable):
    name: Annotated[str, lower, shaped(_NAME, _NAME_IN_WORDS)]
    quotes: Quotes | None = None
    sources: Annotated[dict[SourceName, SourceSettings], Field(max_length=50)] = Field(
        default_factory=dict
    )
    dbt: Dbt = Field(default_factory=Dbt)
    env: dict[Annotated[str, shaped(_NAME, f"its name with {_NAME_IN_WORDS}")], Environment] = (
        Field(default_factory=dict)
    )

    @model_validator(mode="before")
    @classmethod
    def _laptop_supplies_its_existing_warehouse(cls, given: Any) -> Any:
        match given:
            case {"env": {"local": {"warehouse": {"existing": _}} as local} as envs}:
                return given | {"env": envs | {LOCAL: laptop.with_existing_warehouse(local)}}
        return given

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        if f"{self.name}-".startswith(("sthree-", "amzn-s3-demo-")):
            raise ValueError(f"S3 reserves the bucket names that start {self.name}. Change name.")
        longest = self.stack_name(max([LOCAL, *self.env], key=len))
        if len(longest) > MAX_STACK_NAME:
            raise ValueError(
                f"{longest[:80]} is too long to be part of a bucket's name. Shorten the name of "
                f"the project or the environment, to {MAX_STACK_NAME} characters together."
            )
        return self

    @model_validator(mode="after")
    def _environments_stay_apart(self) -> Self:
        owners: dict[object, str] = {}
        for name, each in self.env.items():
            warehouse = each.warehouse
            if name == LOCAL:
                if each.account:
                    raise ValueError("env.local is the laptop: it has no account.")
                continue
            place = (each.network.vpc_id, warehouse.kind, warehouse.existing, warehouse.database)
            if warehouse.existing and owners.setdefault(place, name) != name:
                raise ValueError(
                    f"env.{owners[place]} and env.{name} would build the same tables. "
                    "Give each its own warehouse.database."
                )
        return self

    @model_validator(mode="after")
    def _sources_stay_apart(self) -> Self:
        for env in (*self.env, LOCAL):
            for name in self.environment(env).sources.keys() - self.sources.keys():
                raise ValueError(f"env.{env}.sources.{name} overrides no [sources.{name}].")
            owners: dict[str | None, str] = {}
            places = {name: (each.table, "table") for name, each in self.sources_in(env).items()}
            places |= {
                n: (each.schema_name, "schema") for n, each in self.databases_in(env).items()
            }
            for name, (place, kind) in places.items():
                if place == self.dbt.schema_name:
                    raise ValueError(f"sources.{name} would load dbt's schema. Give it another.")
                if owners.setdefault(place, name) != name:
                    raise ValueError(
                        f"sources.{owners[place]} and sources.{name} both load {place}. "
                        f"Give each its own {kind}."
                    )
        return self

    def sources_in(self, env: str) -> dict[str, Source]:
        """Each source of files, with this environment's overrides."""
        return {
            name: Source.model_validate({"table": f"{RAW_SCHEMA}.{name.replace('-', '_')}"} | given)
            for name, given in self._sources(env).items()
            if "files" in given
        }

    def databases_in(self, env: str) -> dict[str, Database]:
        """Each source that is a database, with this environment's overrides."""
        return {
            name: Database.model_validate({"schema": f"raw_{name.replace('-', '_')}"[:63]} | given)
            for name, given in self._sources(env).items()
            if "connection" in given
        }

    def _sources(self, env: str) -> dict[str, dict[str, Any]]:
        overrides, found = self.environment(env).sources, {}
        for name, source in self.sources.items():
            found[name] = source.model_dump(exclude_unset=True, by_alias=True)
            if name in overrides:
                found[name] |= overrides[name].model_dump(exclude_unset=True, by_alias=True)
                try:
                    SourceSettings.model_validate(found[name])
                except ValidationError as error:
                    why = error.errors()[0]["msg"].removeprefix("Value error, ")
                    raise ValueError(f"env.{env}.sources.{name}: {why}") from None
        return found

    def feeds(self, env: str) -> list[Feed]:
        """All that arrives on a schedule."""
        every = {**self.sources_in(env), **self.databases_in(env)}
        sources = [source.feed(name) for name, source in every.items()]
        return [self.quotes.feed, *sources] if self.quotes else sources

    def environment(self, name: str) -> Environment:
        if name not in self.env and name != LOCAL:
            known = sorted({*self.env, LOCAL})
            raise BadInput(f"{FILE} has no [env.{name}]. {nearest(name, known)}")
        return self.env.get(name) or Environment()

    def dbt_variables(self, env: str) -> dict[str, str]:
        """What the dbt project reads with `env_var()` here, and the settings that its runs need."""
        profile = {"schema_name": SCHEMA_VARIABLE, "threads": THREADS_VARIABLE}
        profile |= {"keep_versions": KEEP_VERSIONS_VARIABLE, "keep_days": KEEP_DAYS_VARIABLE}
        given = self.dbt.model_dump(include=set(profile), exclude_defaults=True)
        own = {profile[key]: str(value) for key, value in given.items()}
        return self.dbt.env | self.environment(env).dbt.env | own

    def stack_name(self, env: str) -> str:
        return f"{self.name}-{env}"

    def secrets_prefix(self, env: str) -> str:
        """Known before a deploy, so that secrets can be stored first and outlive the stack."""
        return self.stack_name(env)
