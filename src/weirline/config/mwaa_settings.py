"""An environment's settings for MWAA."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from weirline.config.fields import (
    SECRET_NAME,
    AddressRanges,
    Count,
    TomlTable,
    distinct,
    listed,
    one_of,
    shaped,
)

CLASSES = ("mw1.micro", "mw1.small", "mw1.medium", "mw1.large", "mw1.xlarge", "mw1.2xlarge")
# The pins in requirements/ are those of this version's image.
VERSION = "3.3.1"
LOG_DAYS = (1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 3653)

# MWAA overrides most of these whatever they are set to, and the stack depends on the rest.
_RESERVED = re.compile(
    r"weirline\..*|secrets\..*|api\.base_url|celery\.(broker_url|result_backend)"
    r"|core\.(executor|auth_manager|dags_folder|plugins_folder|load_examples|multi_team)"
    r"|database\.sql_alchemy_conn|logging\.logging_config_class|operators\.default_queue"
    r"|triggerer\.queues_enabled"
)


def _flatten(table: dict[str, object], section: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads an unquoted `core.parallelism` as a table in a table."""
    for key, value in table.items():
        name = section + key.strip().lower()
        if isinstance(value, dict) and "." not in name:
            yield from _flatten(value, f"{name}.")
        else:
            yield name, value if isinstance(value, str) else json.dumps(value, default=str)


def _options(table: object) -> dict[str, str]:
    if not isinstance(table, dict):
        raise ValueError('Write a table, such as { "core.parallelism" = 32 }.')
    options = dict(_flatten(table))
    for name, value in options.items():
        if len(name) > 64 or not re.fullmatch(r"[a-z][a-z0-9._]*\.[a-z0-9_]+", name):
            raise ValueError(f"Write {name!r:.70} as section.option, like core.parallelism.")
        if _RESERVED.fullmatch(name):
            raise ValueError(f"Remove {name}: MWAA or the stack sets it.")
        if SECRET_NAME.fullmatch(name):
            raise ValueError(f"Remove {name}: it would be readable in the stack's template.")
        if not re.fullmatch(r"[ -~]{1,65536}", value.strip()):
            raise ValueError(f"MWAA takes only one line of ASCII, not empty, for {name}.")
    return options


def _log_days(days: int) -> int:
    if days not in LOG_DAYS:
        raise ValueError(f"CloudWatch keeps logs for one of {', '.join(map(str, LOG_DAYS))} days.")
    return days


# Options and URLs are left out: they can switch MWAA's constraints off, or carry a password.
Requirement = Annotated[
    str,
    shaped(
        r"(?!.*-c )[A-Za-z0-9][\w.-]*(\[[\w., -]+\])? *(([<>]=?|[=!~]=) *[\w.*+!-]+ *(, *|$)){0,4}",
        'a package and its version, such as "scipy==1.16.2", with no URL or pip option',
    ),
]
Requirements = Annotated[
    tuple[Annotated[Requirement, Field(max_length=200)], ...],
    listed,
    distinct,
    Field(max_length=200),
]


class Airflow(TomlTable):
    size: Annotated[str, one_of(*CLASSES), Field(alias="class")] = "mw1.micro"
    version: Annotated[str, one_of(VERSION)] = VERSION
    min_workers: Count = 1
    max_workers: Count | None = None
    ui: Annotated[Literal["public", "private"], one_of("public", "private")] = "public"
    ui_networks: AddressRanges = ()
    log_days: Annotated[Count, AfterValidator(_log_days)] = 30
    options: Annotated[dict[str, str], BeforeValidator(_options)] = Field(default_factory=dict)
    requirements: Requirements = ()
    dbt_requirements: Requirements = ()

    @property
    def worker_ceiling(self) -> int:
        return self.max_workers or (1 if self.size == "mw1.micro" else max(self.min_workers, 4))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        most = max(self.min_workers, self.worker_ceiling)
        if self.size == "mw1.micro" and most > 1:
            raise ValueError('mw1.micro has one worker. For more, set class = "mw1.small".')
        if most > 25:
            raise ValueError("MWAA runs at most 25 workers. Choose a larger class instead.")
        if self.min_workers > self.worker_ceiling:
            raise ValueError("Set max_workers to min_workers or more.")
        if self.ui == "public":
            self.refuse(["ui_networks"], 'unless ui = "private"')
        return self
