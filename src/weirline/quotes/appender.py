"""Add quotes to public.quote: each exactly once, and all of a load or none of it.

Redshift enforces no key, so the loader takes the table's lock, looks up which of its quotes are
there already, and appends the rest.
"""

import contextlib
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import boto3
import pyarrow as pa
import pyarrow.csv
from redshift_connector import Connection

from weirline.errors import BadInput
from weirline.quotes.quote_table import COLUMNS, DDL, NAME, SCHEMA, TABLE, Key, Quote
from weirline.sources import inserts
from weirline.sources.cron_times import utc_now
from weirline.sources.transaction import MADE_MEANWHILE, NO_SUCH_TABLE, attempt, transaction

# A load that one INSERT can carry is quicker that way than through S3.
COPY_ABOVE = inserts.MAX_VALUES // len(COLUMNS)
CONDITIONS_PER_QUERY = 100
NEAR = timedelta(minutes=15)

_ARROW = {
    "bigint": pa.int64(),
    "boolean": pa.bool_(),
    "double precision": pa.float64(),
    "timestamp without time zone": pa.timestamp("us"),
}


@dataclass(frozen=True)
class Staging:
    """Where a large load waits for COPY, and the role by which Redshift reads it."""

    bucket: str
    role_arn: str


def load(
    connection: Connection, quotes: Iterable[Quote], staging: Staging | None = None
) -> tuple[int, int]:
    """Commit the quotes that the table lacks, and return the rows added and replaced.

    The table is made if it is missing. The first quote seen for a key stays, except that a live
    one replaces a historical one, under a new load_id.
    """
    batch: dict[Key, Quote] = {}
    for quote in quotes:
        if batch.setdefault(quote.key, quote).is_history > quote.is_history:
            batch[quote.key] = quote
    with _locked(connection) as cursor:
        _check_shape(cursor)
        replaced = []
        for key, is_history in _stored(cursor, batch):
            if key not in batch:
                continue
            if is_history and not batch[key].is_history:
                replaced.append(key)
            else:
                del batch[key]
        _delete(cursor, replaced)
        if batch:
            _append(connection, _rows(list(batch.values()), _next_load_id(cursor)), staging)
    return len(batch) - len(set(replaced)), len(set(replaced))


@contextlib.contextmanager
def _locked(connection: Connection) -> Iterator[Any]:
    with transaction(connection) as cursor:
        if not attempt(connection, f"lock {TABLE}", unless=NO_SUCH_TABLE):
            attempt(connection, DDL, unless=MADE_MEANWHILE)
            connection.commit()
            cursor.execute(f"lock {TABLE}")
        yield cursor


def _check_shape(cursor: Any) -> None:
    cursor.execute(
        "select column_name::varchar, data_type::varchar, character_maximum_length::int "
        f"from information_schema.columns where table_schema = '{SCHEMA}' and table_name = '{NAME}'"
    )
    found = {name: f"{kind}({size})" if size else kind for name, kind, size in cursor.fetchall()}
    faults = [
        f"{name} is {found[name]}, not {kind}"
        for name, kind in COLUMNS.items()
        if found.get(name, kind) != kind
    ]
    if missing := [name for name in COLUMNS if name not in found]:
        faults.append(f"it lacks {', '.join(missing)}")
    if extra := [name for name in found if name not in COLUMNS]:
        faults.append(f"it also has {', '.join(extra)}")
    if faults:
        raise BadInput(
            f"{TABLE} exists with another shape, and was left untouched: {'; '.join(faults)}. "
            f"Move it aside (alter table {TABLE} rename to quote_old), then fill a new one with "
            "`weirline load --rebuild`."
        )


def _stored(cursor: Any, keys: Iterable[Key]) -> list[tuple[Key, bool]]:
    """The table's keys near these, and whether each is history.

    One range from the first to the last would read all history whenever a dead coin repeats its
    years-old price, so each cluster of times gets a range of its own.
    """
    coins_at: dict[datetime, set[int]] = {}
    for coin, _, at in keys:
        coins_at.setdefault(at, set()).add(coin)
    clusters: list[list[datetime]] = []
    for at in sorted(coins_at):
        if clusters and at - clusters[-1][-1] <= NEAR:
            clusters[-1].append(at)
        else:
            clusters.append([at])
    conditions = []
    for cluster in clusters:
        coins = ",".join(f"{coin:d}" for coin in set().union(*(coins_at[at] for at in cluster)))
        span = f"last_updated between '{cluster[0]}' and '{cluster[-1]}'"
        conditions.append(f"({span} and coin_id in ({coins}))")
    stored = []
    for start in range(0, len(conditions), CONDITIONS_PER_QUERY):
        where = " or ".join(conditions[start : start + CONDITIONS_PER_QUERY])
        cursor.execute(
            f"select coin_id, currency, last_updated, is_history from {TABLE} where {where}"
        )
        stored += [((coin, unit, at), past) for coin, unit, at, past in cursor.fetchall()]
    return stored


def _delete(cursor: Any, keys: list[Key]) -> None:
    for start in range(0, len(keys), CONDITIONS_PER_QUERY):
        some = keys[start : start + CONDITIONS_PER_QUERY]
        where = " or ".join(["(coin_id = %s and currency = %s and last_updated = %s)"] * len(some))
        cursor.execute(f"delete from {TABLE} where {where}", [part for key in some for part in key])


def _next_load_id(cursor: Any) -> int:
    """The clock in milliseconds, or one more than the table's highest id if that is later.

    Starting from the clock spares a scan of older rows. It also keeps ids rising when the table
    is rebuilt under models that remember the old ones.
    """
    clock = time.time_ns() // 1_000_000
    cursor.execute(f"select max(load_id) from {TABLE} where load_id >= {clock}")
    (highest,) = cursor.fetchone()
    return clock if highest is None else int(highest) + 1


def _rows(quotes: list[Quote], load_id: int) -> pa.Table:
    fields = pa.struct((name, _ARROW.get(COLUMNS[name], pa.string())) for name in Quote._fields)
    rows = pa.Table.from_struct_array(pa.array(quotes, fields))
    rows = rows.append_column("load_id", pa.repeat(load_id, len(rows)))
    return rows.append_column("inserted_at", pa.repeat(utc_now(), len(rows)))


def _append(connection: Connection, rows: pa.Table, staging: Staging | None) -> None:
    if staging is None or len(rows) <= COPY_ABOVE:
        inserts.insert(connection, TABLE, COLUMNS, [rows])
        return
    import awswrangler as wr  # The warm process would hold it all day, for a rare large load.

    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(rows, text, pyarrow.csv.WriteOptions(include_header=False))
    key = f"staging/{uuid.uuid4().hex}.csv"  # the bucket expires these
    body = text.getvalue().to_pybytes()  # packing it would take longer than sending it
    boto3.client("s3").put_object(Bucket=staging.bucket, Key=key, Body=body)
    wr.redshift.copy_from_files(
        f"s3://{staging.bucket}/{key}",
        connection,
        table=NAME,
        schema=SCHEMA,
        iam_role=staging.role_arn,
        data_format="csv",
        column_names=list(COLUMNS),
        sql_copy_extra_params=["EMPTYASNULL", "NULL AS ''", "TIMEFORMAT 'auto'"],
        commit_transaction=False,
    )
