"""Two changes that spare a task group seconds in the triggerer. Neither changes a result.

The plugin makes them in a deployment alone, whose version of Airflow is pinned.
"""

import json
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from airflow.jobs.triggerer_job_runner import TriggerRunnerSupervisor
from airflow.serialization.serialized_objects import DagSerialization

from weirline.releases import layout

KEPT_DAGS = 4


@cache
def speed_up(dags: str) -> None:
    build_api_at_boot(dags)
    share_dags()


def build_api_at_boot(dags: str) -> None:
    """The triggerer takes seconds, and 130 MB, to build its tasks' API when first asked."""
    run = TriggerRunnerSupervisor.run

    def ask_then_run(supervisor: Any) -> None:
        with suppress(Exception):  # nothing is published yet, or a trigger will meet it too
            if json.loads(Path(dags, layout.STANDBY).read_bytes())["triggers"]:
                supervisor.client.get("health")
        run(supervisor)

    TriggerRunnerSupervisor.run = ask_then_run  # type: ignore[method-assign,assignment]


def share_dags() -> None:
    """The triggerer builds the whole DAG twice for each trigger, where once would do."""
    from_dict = DagSerialization.from_dict

    @lru_cache(KEPT_DAGS)
    def from_text(text: str) -> Any:
        return from_dict(json.loads(text))

    def shared(serialized_obj: Any) -> Any:
        return from_text(json.dumps(serialized_obj))

    DagSerialization.from_dict = staticmethod(shared)  # type: ignore[method-assign]
