"""A table of PostgreSQL's, copied at first, and again after a few rows have changed."""

import os
import random
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from bench import loading
from bench.rig import Failed, Rig
from bench.runs import Results
from tests.fixtures import databases
from weirline.config import Database
from weirline.deployment import Deployment
from weirline.sources.copies import postgres, run  # noqa: F401 (no side's imports are timed)
from weirline.warehouse.login import credentials

CASES = ("replicate-first", "replicate-steady")
ROWS = 1_000_000
COLUMNS = "id, customer, amount, ordered_at, day, is_gift, status, note"
TABLE = """create table orders (id bigint primary key, customer int, amount numeric(12, 2),
    ordered_at timestamp, day date, is_gift boolean, status varchar(20), note text)"""
FILL = """insert into orders select n, random() * 1e5, random() * 1e4,
    timestamp '2026-01-01' + random() * interval '300 days', date '2026-01-01' + n % 300,
    random() < 0.1, (array['placed', 'paid', 'shipped'])[1 + n % 3],
    case when random() < 0.8 then 'Ring, then wait ' || to_hex(n) end
    from generate_series(1, {}) as n"""


def cases(
    rig: Rig, seed: int, rounds: int, rows: int = ROWS, peers: bool = True
) -> dict[str, Results]:
    rig.ready()
    with databases.started("postgres") as server:
        source, draw, numbers = server.new_database(), random.Random(seed), count()
        source.run(TABLE, f"select setseed({draw.random()})", FILL.format(rows), "vacuum analyze")
        source.store(rig.deployment)
        schema = rig.root / "schema.txt"  # Each first run has a new one, and so no landing.
        sides = {"weirline": partial(_ours, schema)}
        if peers:
            sides["dlt"] = partial(_dlt, source.url, rig.root / ".dlt-bench", "pyarrow")
            sides["dlt_connectorx"] = partial(
                _dlt, source.url, rig.root / ".dlt-bench", "connectorx"
            )
        servers = [*rig.shared, server.folder]

        def afresh(side: str) -> None:
            if side == "weirline":
                schema.write_text(f"bench_{rows}_{next(numbers)}")
            rig.admin(f"drop schema if exists bench_{side} cascade; checkpoint")

        def change(side: str) -> None:
            if side == "weirline":
                some = f"id % 2000 = {draw.randrange(1000)}"
                source.run(
                    f"update orders set amount = amount + 1 where {some}",
                    f"delete from orders where {some} + 1000",
                )
            rig.admin("vacuum analyze")

        found = {}
        for name, reset in zip(CASES, (afresh, change), strict=True):
            found[name] = loading.compare(servers, sides, reset, rounds)
            digest = f"select count(*), sum(hashtext(row({COLUMNS})::text)) from "
            schemas = [schema.read_text() if s == "weirline" else f"bench_{s}" for s in sides]
            copies = {rig.admin(f"{digest}{each}.orders")[0] for each in schemas}
            if copies != set(source.run(f"{digest}orders")):
                raise Failed(f"A copy differs from its source: {copies}.")
    return found


def large(rig: Rig, seed: int, rounds: int) -> dict[str, Results]:
    """Ten times the rows, for the memory that it takes."""
    found = cases(rig, seed, 0, 10 * ROWS, peers=False)
    twice = {
        name: {side: replace(s, samples=s.samples * 2) for side, s in r.items()}
        for name, r in found.items()
    }
    return {f"{name}-10m": results for name, results in twice.items()}


def _ours(schema: Path) -> loading.Timed:
    source = Database(connection="app", schema=schema.read_text())

    def work() -> None:
        if problems := run.copy(source.schema_name, source, Deployment.current()).problems:
            raise Failed("\n".join(problems))

    return work


def _dlt(url: str, folder: Path, backend: str) -> loading.Timed:
    """A cursor would miss the deletes, so its way to the right table is to replace it."""
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", RUNTIME__LOG_LEVEL="ERROR")
    import dlt
    from dlt.sources.sql_database import sql_table

    deployment = Deployment.current()
    warehouse, login = deployment.warehouse, credentials(deployment.warehouse)
    place = {"host": warehouse.host, "port": warehouse.port, "database": warehouse.database}
    pipeline = dlt.pipeline(
        backend,
        pipelines_dir=str(folder),
        dataset_name="bench_dlt" if backend == "pyarrow" else f"bench_dlt_{backend}",
        destination=dlt.destinations.redshift(
            place | {"username": login.user, "password": login.password},
            staging_iam_role=warehouse.copy_role_arn,
        ),
        staging=dlt.destinations.filesystem(f"s3://{deployment.bucket}/staging/dlt"),
    )
    url = url.replace("postgres:", "postgresql:") + "?sslmode=require"

    def work() -> None:
        table = sql_table(url, "orders", backend=backend, chunk_size=100_000)
        pipeline.run(table, write_disposition="replace", loader_file_format="parquet")

    return work
