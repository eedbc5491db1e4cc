"""The table in which a model that appends leaves its receipts. plan/appends.py explains them."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from weirline.dbt.engine.queries import Direct, QueryFailed
from weirline.dbt.overlay.orders import UNLESS_IN_TRANSACTION, Order
from weirline.dbt.plan.appends import Stage, may_commit_early
from weirline.dbt.plan.project import Resource
from weirline.warehouse.sharing import despite_conflicts
from weirline.warehouse.sql import literal

TABLE = "weirline.receipts"
KEPT_DAYS = 90  # The bucket forgets a run's tries after 30, so no retry asks for an older one.


def prepare(warehouse: Direct) -> bool:
    """Say whether the table is there to be written to."""
    try:
        old = warehouse.rows(f"select 1 from {TABLE} where {_older_than(KEPT_DAYS + 1)} limit 1")
    except QueryFailed:
        return _create(warehouse)
    if old:
        with suppress(QueryFailed):  # Another job is doing the same.
            warehouse.rows(f"delete from {TABLE} where {_older_than(KEPT_DAYS)}")
    return True


def writing(receipt: str, stage: Stage = Stage.FINISHED) -> str:
    return f"insert into {TABLE} values ({literal(receipt)}, {literal(stage)}, sysdate)"


def order(receipt: str, node: Resource, ends_with_its_commit: bool) -> Order:
    insert = partial(writing, receipt)
    # A post-hook may commit, so the rows have a receipt of their own before any runs.
    is_unfinished = node.post_hooks or not ends_with_its_commit
    return {
        # Any commit that takes the rows in then takes this receipt in too.
        "before": [insert(Stage.UNGUARDED) if may_commit_early(node) else UNLESS_IN_TRANSACTION],
        "unguarded": insert(Stage.UNGUARDED),
        "after": [insert(Stage.APPENDED)] if is_unfinished else [],
        "last": [insert(Stage.FINISHED)] if ends_with_its_commit else [],
    }


def stages(warehouse: Direct, receipts: Collection[str]) -> dict[str, set[str]]:
    """The lock waits for any transaction that has written a receipt, and may yet commit."""
    listed = ", ".join(map(literal, receipts))
    query = f"select receipt, stage from {TABLE} where receipt in ({listed})"
    found = defaultdict(set)
    for receipt, stage in warehouse.script("begin", f"lock {TABLE}", query, "commit"):
        found[receipt].add(stage)
    return found


def _create(warehouse: Direct) -> bool:
    columns = "receipt varchar(32) not null, stage varchar(16) not null, written timestamp not null"
    try:
        if not warehouse.rows("select 1 from pg_namespace where nspname = 'weirline'"):
            return False
        despite_conflicts(lambda: warehouse.rows(f"create table if not exists {TABLE} ({columns})"))
    except QueryFailed:
        return False
    return True


def _older_than(days: int) -> str:
    return f"written < dateadd(day, -{days}, getdate())"
