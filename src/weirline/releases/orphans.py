"""What a release once built, and the live one no longer has. This reads the bucket alone."""

from dataclasses import dataclass
from functools import cache

from weirline.dbt.engine import built_record
from weirline.dbt.engine.built_record import Built
from weirline.releases import pointer
from weirline.releases.relations import Relations


@dataclass(frozen=True)
class Orphan:
    table: str  # SCHEMA.NAME
    built: Built
    kept_for: str | None  # why it may not be dropped


def find(bucket: str) -> list[Orphan]:
    now = pointer.read(bucket)
    if not (live := Relations.of(bucket, now.live)):
        return []

    @cache
    def kept() -> list[tuple[str, Relations | None]]:
        return [
            (move.release, Relations.of(bucket, move)) for move in dict.fromkeys(now.history[1:])
        ]

    def is_left(table: str, built: Built) -> bool:
        # A task's own vars may enable a node, or put it elsewhere than the sync found it.
        if built.release == now.live.release or built.node in live.disabled:
            return False
        if built.node not in live.nodes or live.nodes[built.node].materialized == "ephemeral":
            return True
        was_built_long_ago = built.release not in dict(kept()) and not built.had_vars
        return was_built_long_ago or any(older and table in older.tables for _, older in kept())

    def kept_for(table: str, built: Built) -> str | None:
        if built.materialized == "snapshot":
            return "it is a snapshot, whose past cannot be built again"
        for release, older in kept():
            # A rollback builds its tables and views again, but adds to an incremental model's.
            uses = (
                (n.materialized for n in older.nodes.values() if n.table == table) if older else ()
            )
            if not {"table", "view", "seed", "ephemeral"}.issuperset(uses) or (
                release == built.release and built.materialized == "incremental"
            ):
                return f"a rollback to the kept release {release} would need its rows"
        return None

    tables = live.tables
    left = ((table, built) for table, built in sorted(built_record.read(bucket).items()))
    return [
        Orphan(table, built, kept_for(table, built))
        for table, built in left
        if table not in tables and is_left(table, built)
    ]


def with_disabled(bucket: str) -> dict[str, Built]:
    """The orphans, and what disabled models have left. Nothing says what these were built from."""
    if not (live := Relations.of(bucket, pointer.read(bucket).live)):
        return {}
    tables = live.tables
    disabled = {
        table: built
        for table, built in built_record.read(bucket).items()
        if built.node in live.disabled and table not in tables
    }
    return {each.table: each.built for each in find(bucket)} | disabled
