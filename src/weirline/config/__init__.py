"""The one typed reading of weirline.toml."""

from weirline.config.env_settings import Alerts, Environment, Network, Warehouse
from weirline.config.mwaa_settings import Airflow
from weirline.config.project_settings import LOCAL, MAX_COINS, Config, Dbt, Quotes
from weirline.config.reading import load
from weirline.config.sources import Database, Feed, LoadOptions, Source
from weirline.project_root import FILE, find_root

__all__ = [
    "FILE",
    "LOCAL",
    "MAX_COINS",
    "Airflow",
    "Alerts",
    "Config",
    "Database",
    "Dbt",
    "Environment",
    "Feed",
    "LoadOptions",
    "Network",
    "Quotes",
    "Source",
    "Warehouse",
    "find_root",
    "load",
]
