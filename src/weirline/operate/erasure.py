"""`weirline forget`, and the part of any cleaning that takes the caller's rights."""

import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress

from botocore.exceptions import ClientError

from weirline.aws import s3
from weirline.errors import BadInput, WeirlineError
from weirline.operate import repairs
from weirline.progress import say
from weirline.releases import orphans, pointer
from weirline.releases.relations import Relations
from weirline.sources.landing import Landing
from weirline.sources.log import Entry, Log
from weirline.sources.personal import old_versions

_RIGHTS = "s3:ListBucketVersions and s3:DeleteObjectVersion"


def conditions(given: tuple[str, ...]) -> dict[str, str]:
    """A message never repeats a value."""
    pairs = [each.partition("=") for each in given]
    where = {column.strip(): value for column, _, value in pairs}
    if not all(where) or not all(where.values()):
        raise BadInput("Write --where COLUMN=VALUE, as in --where id=42.")
    if len(where) < len(given):
        raise BadInput(
            "A row must match every --where, so give a column once. Run it for each value."
        )
    return where


def check_loaded(log: Log) -> None:
    if not log.summary.length:
        raise BadInput(
            f"The landing has no load of {log.table}. Name the table that a source, a LoadOperator "
            "or `weirline load` fills, and not a model."
        )


def forget(log: Log, where: Mapping[str, str]) -> dict[str, int]:
    bucket, request = log.landing.bucket, uuid.uuid4().hex
    key = old_versions.request_key(log.table, request)
    s3.put(bucket, key, b"{}")
    try:  # before a value is written that could then not be deleted
        old_versions.delete_object(bucket, key)
    except (ClientError, WeirlineError) as error:
        raise WeirlineError(f"Forgetting takes {_RIGHTS} on {bucket}: {error}") from None
    try:
        s3.put(bucket, key, json.dumps(where).encode())
        done: dict[str, int] = repairs.ask("forget", table=log.table, request=request)
    finally:
        old_versions.delete_object(bucket, key)
    old_versions.delete(log.landing, log.table)
    return done


def finish_cleaning(bucket: str) -> None:
    """Delete the old versions that workers have left. A caller who may not is only told."""
    landing, tables = Landing(bucket), []
    with suppress(ClientError):  # Running a DAG takes no right to the landing.
        tables = old_versions.marked(landing)
    try:
        for table in tables:
            old_versions.delete(landing, table)
            say(f"Deleted the old versions of what was cleaned in {table}.")
    except (ClientError, WeirlineError) as error:
        say(f"Old versions of cleaned files may remain. Deleting them takes {_RIGHTS}: {error}")


def after_a_load(log: Log, request: str) -> None:
    """A person's files land as they are, and the worker then takes out what must stay out."""
    if not log.landing.read(log.privacy_key):
        return
    log.refresh()
    asked = Entry.model_validate_json(log.landing.read(log.request_key(request)) or b"")
    entry = log.entry(number) if (number := log.summary.entries.get(request)) else None
    loaded = {file.key for file in entry.files} if entry else set()
    old_versions.mark(log.landing, log.table)
    for file in (each for each in asked.files if each.key not in loaded):
        log.landing.write(file.key, b"")
    finish_cleaning(log.landing.bucket)


def check_all_clean(bucket: str, flag: str) -> str:
    if tables := old_versions.marked(Landing(bucket)):
        raise WeirlineError(
            f"The bucket has old versions of what was cleaned in {', '.join(tables)}. "
            f"Run `weirline forget {tables[0]}{flag}`."
        )
    return "No cleaning is unfinished."


def out_of_reach(log: Log) -> Iterator[str]:
    """Each place that may still have the rows, with the step for it."""
    bucket, table = log.landing.bucket, log.table
    relations = Relations.of(bucket, pointer.read(bucket).live)
    nodes = (
        {id: relations.nodes[id] for id in sorted(relations.built_from(table))} if relations else {}
    )

    def named(*kinds: str) -> str:
        return " ".join(id.split(".", 2)[2] for id in nodes if nodes[id].materialized in kinds)

    others = {node.materialized for id, node in nodes.items() if id.startswith("model.")}
    if tables := named(*others - {"view", "ephemeral", "incremental"}):
        yield f"These models have them until they are next built: {tables}"
    if snapshots := named("snapshot"):
        yield f"Delete them by hand from these snapshots, which keep every version: {snapshots}"
    if incremental := named("incremental"):
        command = f"weirline dbt -- run --full-refresh --select {incremental}"
        yield f"Once the models before them are built, refresh the incremental ones: `{command}`"
    if nodes:
        yield (
            "With test_first, those builds keep what they replace. After them, drop that with "
            f"`weirline forget {table}`."
        )
    else:
        yield "No model has this table as a source. Refresh any that reads it by its name."
    left = orphans.with_disabled(bucket)
    if stale := sorted(name for name in left if left[name].materialized not in ("view", "seed")):
        yield (
            "Removed, moved or disabled models left these tables, which may have them and which no "
            f"run mends: {' '.join(stale)}. Run `weirline orphans --drop`, "
            "and clean the rest by hand."
        )
    yield (
        "The warehouse's backups have them. Its own expire, by default in a day; delete the manual "
        "snapshots, and forget again after restoring one."
    )
    yield (
        "The source, exports, stored test failures, and builds with `--schema` or your own dbt are "
        "yours to clean. The log keeps files' paths and functions' cursors. "
        "An old error that quotes a value stays until its log and its history expire."
    )
