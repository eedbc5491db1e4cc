"""A CSV file of a million orders, upserted by key into a table that has a tenth of them."""

import csv
import os
import random
import uuid
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import awswrangler as wr

from bench import loading
from bench.rig import Failed, Rig
from bench.runs import Results
from weirline.config import LoadOptions
from weirline.deployment import Deployment
from weirline.sources import loader, uploads
from weirline.sources.landing import Landing
from weirline.sources.log import Entry, Log
from weirline.warehouse.connect import connect
from weirline.warehouse.login import credentials

STORED, BATCH, REPEATED = 1_000_000, 1_000_000, 100_000
COLUMNS = {
    "id": "bigint",
    "customer": "bigint",
    "amount": "numeric(38, 2)",
    "ordered_at": "timestamp",
    "status": "varchar(65535)",
    "note": "varchar(65535)",
}
SCHEMA = "bench_files"


def case(rig: Rig, seed: int, rounds: int) -> Results:
    rig.ready()
    path = rig.root / "orders.csv"
    _write(path, seed)
    sides = {"weirline": _ours, "awswrangler": _awswrangler, "dlt": _dlt}

    def reset(side: str) -> None:
        with connect(rig.deployment.warehouse) as connection:
            columns = ", ".join(f"{name} {type}" for name, type in COLUMNS.items())
            for sql in (
                f"create schema if not exists {SCHEMA}",
                f"create table if not exists {SCHEMA}.by_{side} ({columns})",
            ):
                connection.cursor().execute(sql)
            connection.commit()
        rig.admin(f"truncate {SCHEMA}.by_{side}")
        rig.admin(
            f"insert into {SCHEMA}.by_{side} ({', '.join(COLUMNS)}) select n, 1, 1, now(), 'old', "
            f"'' from generate_series({REPEATED - STORED}, {REPEATED - 1}) as n"
        )
        rig.admin(f"vacuum analyze {SCHEMA}.by_{side}")

    results = loading.compare(
        rig.shared, {s: partial(sides[s], path) for s in sides}, reset, rounds
    )
    row = f"row({', '.join(COLUMNS)})::text"
    digest = f"select count(*), sum(hashtext({row})) filter (where id >= 0) from {SCHEMA}.by_"
    found = {rig.admin(digest + side)[0] for side in sides}
    if len(found) > 1 or min(found)[0] != STORED + BATCH - REPEATED:
        raise Failed(f"The tables differ: {found}.")
    rig.admin(f"drop schema {SCHEMA} cascade")
    path.unlink()
    return results


def _write(path: Path, seed: int) -> None:
    draw, start = random.Random(seed), datetime(2026, 1, 1)
    ids = list(range(BATCH))
    draw.shuffle(ids)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows(
            (
                *(id, draw.randrange(10**5), f"{draw.randrange(10**6) / 100:.2f}"),
                start + timedelta(seconds=draw.randrange(10**7)),
                draw.choice(["placed", "paid", "shipped"]),
                draw.choice(["Leave at door", "Ring, then wait", "Gift"]) + f" {id:x}",
            )
            for id in ids
        )


def _ours(path: Path) -> loading.Timed:
    """What `weirline load` and its DAG's task do, landing included."""
    deployment = Deployment.current()

    def work() -> None:
        log = Log(Landing(deployment.bucket), f"{SCHEMA}.by_weirline")
        id = uploads.land(log, [path], LoadOptions(key=("id",)), replace=False)
        with loader.opened(log, deployment.warehouse) as load:
            load.load(Entry.model_validate_json(log.landing.read(log.request_key(id))))

    return work


def _awswrangler(path: Path) -> loading.Timed:
    """Its fastest way: the file goes to COPY unread, so its types and keys are taken on trust."""
    deployment = Deployment.current()

    def work() -> None:
        url = f"s3://{deployment.bucket}/staging/{uuid.uuid4().hex}/orders.csv"
        wr.s3.upload(str(path), url)
        with connect(deployment.warehouse) as connection:
            wr.redshift.copy_from_files(
                url,
                connection,
                table="by_awswrangler",
                schema=SCHEMA,
                iam_role=deployment.warehouse.copy_role_arn,
                data_format="csv",
                redshift_column_types=COLUMNS,
                sql_copy_extra_params=["IGNOREHEADER 1"],
                mode="upsert",
                primary_keys=["id"],
            )

    return work


def _dlt(path: Path) -> loading.Timed:
    """Its fastest way: Arrow batches, staged as Parquet."""
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", RUNTIME__LOG_LEVEL="ERROR")
    import dlt
    import pyarrow as pa
    import pyarrow.csv

    deployment = Deployment.current()
    warehouse, login = deployment.warehouse, credentials(deployment.warehouse)
    place = {"host": warehouse.host, "port": warehouse.port, "database": warehouse.database}
    pipeline = dlt.pipeline(
        "bench",
        pipelines_dir=str(path.with_name(".dlt-bench")),
        dataset_name=SCHEMA,
        destination=dlt.destinations.redshift(
            place | {"username": login.user, "password": login.password},
            staging_iam_role=warehouse.copy_role_arn,
        ),
        staging=dlt.destinations.filesystem(f"s3://{deployment.bucket}/staging/dlt"),
    )
    types = {"amount": pa.decimal128(38, 2), "ordered_at": pa.timestamp("us")}

    def work() -> None:
        options = pyarrow.csv.ConvertOptions(column_types=types)
        pipeline.run(
            iter(pyarrow.csv.open_csv(path, convert_options=options)),
            table_name="by_dlt",
            write_disposition="merge",
            primary_key="id",
            columns={"ordered_at": {"data_type": "timestamp", "timezone": False}},
            loader_file_format="parquet",
        )

    return work
