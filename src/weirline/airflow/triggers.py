"""A group's tasks wait for its one dbt invocation in the triggerer, with no worker slot.

They all start with the DAG run, since waiting for each other would cost seconds at every level
of the graph.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from math import inf
from typing import Any

from airflow.triggers.base import (
    BaseTrigger,
    TaskFailedEvent,
    TaskSkippedEvent,
    TaskSuccessEvent,
    TriggerEvent,
)
from tenacity import retry, stop_after_delay, wait_exponential

from weirline.airflow import internals
from weirline.airflow.task_group.following import Ending, Follower, cleared_at
from weirline.airflow.task_group.siblings import Group, States
from weirline.dbt.graph import ENDING
from weirline.dbt.graph_report import Report

# A trigger cannot say `upstream_failed`. `shown_states` does, from the try's ending.
EVENTS = {"success": TaskSuccessEvent, "skipped": TaskSkippedEvent}
LOG_SECONDS = 5


class FollowTrigger(BaseTrigger):
    """It has no arguments: Airflow sends the whole DAG with each trigger, so each byte counts."""

    _logged_at = -inf

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        if not internals.is_tested():  # Airflow was upgraded while the task waited
            yield TriggerEvent(None)  # type: ignore[no-untyped-call]
            return
        ti: Any = self.task_instance
        follower, began = Follower(ti, self.log, cleared_at(ti)), time.monotonic()
        ending = None
        while not ending:
            pause = min(0.3 + (time.monotonic() - began) / 60, 3)
            ending = follower.decide(*await _next_poll(follower.group, pause))
        if ending.why:
            (self.log.error if "failed" in ending.state else self.log.info)("%s", ending.why)
        self._logged_at = time.monotonic()
        if _needs_a_worker(self.task, ending):
            yield TriggerEvent(list(ending))  # type: ignore[no-untyped-call]
        else:
            yield EVENTS.get(ending.state, TaskFailedEvent)(
                xcoms={ENDING: ending.as_xcom(ti.try_number)}
            )

    async def cleanup(self) -> None:
        """Airflow closes the task's log when this returns, and lines yet to reach it are lost."""
        while (left := self._logged_at + LOG_SECONDS - time.monotonic()) > 0:
            with suppress(asyncio.CancelledError):  # it is cancelled once its task has ended
                await asyncio.sleep(left)


def _needs_a_worker(task: Any, ending: Ending) -> bool:
    """Of a task that ends here, Airflow calls no success callback, and gives no other the error."""
    if ending.state in ("success", "failed"):
        return internals.has_work_at_end(task, ending.state)
    return ending.state == "work"


Poll = tuple[States, Report | None]
_polls: dict[Group, asyncio.Task[Poll]] = {}


async def _next_poll(group: Group, pause: float) -> Poll:
    """A group's triggers share each poll, but none gets one that began before it asked."""

    async def poll() -> Poll:
        try:
            await asyncio.sleep(pause)
        finally:
            del _polls[group]
        return await _read(group)

    if group not in _polls:
        _polls[group] = asyncio.create_task(poll())
    return await asyncio.shield(_polls[group])


@retry(stop=stop_after_delay(60), wait=wait_exponential(max=10), reraise=True)
async def _read(group: Group) -> Poll:
    return await asyncio.wait_for(asyncio.to_thread(group.poll), 30)
