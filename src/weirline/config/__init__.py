"""The one typed reading of weirline.toml."""

from weirline.config.env_settings import (
    AlertSettings,
    Environment,
    NetworkSettings,
    WarehouseSettings,
)
from weirline.config.mwaa_settings import AirflowSettings
from weirline.config.project_settings import FILE, LOCAL, MAX_COINS, Config, Dbt, Quotes
from weirline.config.reading import find_root, load
from weirline.config.sources import Feed, LoadOptions, Source

__all__ = [
    "FILE",
    "LOCAL",
    "MAX_COINS",
    "AirflowSettings",
    "AlertSettings",
    "Config",
    "Dbt",
    "Environment",
    "Feed",
    "LoadOptions",
    "NetworkSettings",
    "Quotes",
    "Source",
    "WarehouseSettings",
    "find_root",
    "load",
]
