"""Two changes that spare a task group seconds in the triggerer. Neither changes a result."""

import json
from functools import cache
from pathlib import Path

from weirline.airflow import internals
from weirline.releases import layout


@cache
def speed_up(dags: str) -> None:
    build_api_at_boot(dags)
    internals.share_dags()


def build_api_at_boot(dags: str) -> None:
    """Only if a published DAG has a task that defers, since the API takes memory."""
    standby = Path(dags, layout.STANDBY)
    internals.build_api_at_boot(lambda: json.loads(standby.read_bytes())["triggers"])
