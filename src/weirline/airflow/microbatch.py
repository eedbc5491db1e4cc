"""Rebuild large incremental tables one period at a time, with dbt's microbatch strategy."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from weirline import dates
from weirline.airflow import masking, task_state
from weirline.airflow.operators import DbtRunOperator
from weirline.dbt.command import Command
from weirline.dbt.job import Job
from weirline.dbt.results import Result
from weirline.errors import BadInput

if TYPE_CHECKING:
    from airflow.sdk import Context

SIZES = ("hour", "day", "month", "year")
MAX_PERIODS = 20_000
PROGRESS = "rebuilt"

Date = str | date | None


class DbtRebuildOperator(DbtRunOperator):
    """Runs the selected microbatch models for each period from `start` up to `end`, oldest first.

    Each period is committed and recorded. A retry, or a clear of the failed task, goes on with the
    first that is missing, unless the release or the arguments have changed.
    """

    template_fields: Sequence[str] = (*DbtRunOperator.template_fields, "start", "end", "period")

    def __init__(
        self, *, start: Date = None, end: Date = None, period: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.start = start
        self.end = end
        self.period = period

    def invoke(self, context: "Context", job: Job | None = None) -> Result:
        job = job or self.job(context)
        wanted = ("--resource-type", "model", "--output", "json", "--output-keys", "name config")
        listing = super().invoke(
            context, replace(job, command=replace(job.command, verb="ls", flags=wanted))
        )
        if not listing.ok:
            return listing
        configs = _microbatch_configs(job.command, listing.output)
        now = context["dag_run"].run_after
        spans = periods(
            dates.parse(self.start or min(c["begin"] for c in configs), "start", now=now).utc,
            dates.parse(self.end or now, "end", now=now).utc,
            _size(self.period, [config["batch_size"] for config in configs]),
        )

        state = task_state.store(context)
        asked = repr((job.command, job.profile, masking.revealed(self.env), listing.release, spans))
        plan = hashlib.sha256(asked.encode()).hexdigest()
        saved = state.get(PROGRESS)
        done = int(str(saved[1])) if isinstance(saved, list) and saved[0] == plan else 0
        seconds = 0.0
        # The last period is never recorded, so there is always one to run.
        for number, (start, end) in enumerate(spans[done:], start=done + 1):
            self.log.info("Period %d of %d: %s to %s", number, len(spans), start, end)
            bounds = ("--event-time-start", str(start), "--event-time-end", str(end))
            command = replace(
                job.command,
                flags=(*job.command.flags, *bounds),
                # Only the first period may replace the table: each would drop those before it.
                full_refresh=job.command.full_refresh and number == 1,
            )
            result = super().invoke(context, replace(job, command=command))
            seconds += result.seconds
            if not result.ok:
                where = f"Period {number} of {len(spans)}, from {start}, was not rebuilt."
                return replace(result, error=f"{where} {result.error or ''}".rstrip())
            state.set(PROGRESS, [plan, number % len(spans)])
        return replace(result, seconds=seconds)


def periods(start: datetime, end: datetime, size: str) -> list[tuple[datetime, datetime]]:
    """The whole calendar periods that cover `start` up to, but not at, `end`."""
    if start >= end:
        raise BadInput(f"There is nothing to rebuild: start ({start}) is not before end ({end}).")
    kept = (start.year, start.month, start.day, start.hour)[: len(SIZES) - SIZES.index(size)]
    year, month, day, hour = (*kept, *(1, 1, 1, 0)[len(kept) :])
    edges = [datetime(year, month, day, hour)]
    while edges[-1] < end:
        if len(edges) > MAX_PERIODS:
            raise BadInput(
                f"{start} to {end} is more than {MAX_PERIODS:,} periods of one {size}. "
                "Give a later start, an earlier end or a longer period."
            )
        edges.append(_after(edges[-1], size))
    return list(pairwise(edges))


def _after(edge: datetime, size: str) -> datetime:
    if size in ("hour", "day"):
        return edge + timedelta(**{f"{size}s": 1})
    years, month = divmod(edge.month - 1 + (1 if size == "month" else 12), 12)
    return edge.replace(year=edge.year + years, month=month + 1)


def _size(period: str | None, batch_sizes: Sequence[str]) -> str:
    """dbt widens a period to whole batches, so a shorter one would only repeat them."""
    if period and period not in SIZES:
        raise BadInput(f"period must be one of {', '.join(SIZES)}, not {period!r}.")
    return max([period or SIZES[0], *batch_sizes], key=SIZES.index)


def _microbatch_configs(command: Command, listed: Sequence[str]) -> list[dict[str, Any]]:
    """dbt ignores the period for any other model, and would report it as rebuilt."""
    models = [json.loads(line) for line in listed]
    built = [model for model in models if model["config"]["materialized"] != "ephemeral"]
    others = [
        model["name"]
        for model in built
        if (model["config"]["materialized"], model["config"]["incremental_strategy"])
        != ("incremental", "microbatch")
    ]
    if not built:
        selection = " ".join(command.select) or command.selector or "*"
        raise BadInput(f"The selection '{selection}' matches no model. Check its spelling.")
    if others:
        raise BadInput(
            "Only microbatch models can be rebuilt by period, and the selection has "
            f"{', '.join(others[:10])}. Select models with "
            "incremental_strategy='microbatch', event_time, batch_size and begin."
        )
    return [model["config"] for model in built]
