"""What a sync or a deploy put beside the DAG files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.sdk import conf

from weirline.dbt.graph import Plan, Selection
from weirline.releases import layout

if TYPE_CHECKING:
    from weirline.config import Config

# A release is built by importing the DAG files, and having dbt resolve what they asked for.
ASKED: dict[str, Selection] = {}


def folder() -> Path:
    return Path(conf.get("core", "dags_folder")).expanduser()


def settings() -> "Config":
    """The project's weirline.toml, as last published."""
    from weirline import config

    return config.load(folder())


def plan(selection: Selection) -> Plan | None:
    """The tasks of a selection in the live release, or None if it was built without that one."""
    ASKED[selection.key] = selection
    path = folder() / layout.POINTER
    saved = json.loads(path.read_bytes())["graph"].get(selection.key) if path.exists() else None
    return Plan.load(saved) if saved else None
