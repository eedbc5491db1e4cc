"""A job's results as a record of history."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from weirline.dbt import flags
from weirline.dbt.job import Job
from weirline.dbt.results import Node, Result
from weirline.deployment import VARIABLE, Deployment
from weirline.history.change import Change
from weirline.history.keys import Try
from weirline.history.record import NodeRun, Record
from weirline.history.writer import Writer
from weirline.progress import say


def try_of(job: Job) -> Try:
    assert job.attempt
    return Try(job.attempt.dag_id, job.attempt.run_id, job.attempt.task, job.started)


def run_started(job: Job) -> int:
    assert job.attempt
    return int(datetime.fromisoformat(job.attempt.run_started).timestamp() * 1000)


def record(job: Job, nodes: Iterable[Node], changes: Mapping[str, Change]) -> Record:
    assert job.attempt
    shown_by = {id: job.attempt.copy_of(task) for id, task in job.group.task_of.items()}
    kept = tuple(
        _node_run(node, shown_by.get(node.id), changes.get(node.id))
        for node in nodes
        if not node.earlier
    )
    build_task = job.group.build_task and job.attempt.copy_of(job.group.build_task)
    of, command = try_of(job), "restore" if job.restore else f"dbt {job.command.verb}"
    return Record(
        of,
        job.attempt.try_number,
        command,
        seconds=of.seconds(),
        nodes=kept,
        build_task=build_task,
        period=" ".join(flags.only(job.command.flags, *flags.EVENT_TIME)),
    )


def save_for_dead(job: Job, result: Result) -> None:
    """A job that died has left this to its task."""
    if not job.attempt or VARIABLE not in os.environ:
        return
    known = record(job, result.nodes.values(), {})
    writer = Writer(Deployment.current().bucket, try_of(job), say)
    writer.begin(run_started(job))
    writer.save(replace(known, state="failed", release=result.release, error=result.error))


def _node_run(node: Node, shown_by: str | None, change: Change | None) -> NodeRun:
    kind, _, name = node.id.split(".", 2)
    return NodeRun(
        node.id,
        # A generic test's id ends in a hash, and a unit test's has its model first.
        name.split(".")[0] if kind == "test" else name,
        node.status,
        node.started and round(node.started, 3),
        node.seconds,
        node.table_rows,
        node.message,
        node.reason,
        node.saved,
        node.thread,
        node.sql,
        tuple(node.parents),
        shown_by,
        readers_copy=node.readers_copy,
        change=change,
    )
