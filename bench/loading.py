"""100,000 quotes into a table of a million. A tenth of them are there already."""

import multiprocessing
import random
import resource
import sys
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import awswrangler as wr
import pandas as pd
import psutil

from bench import meter
from bench.rig import Failed, Rig
from bench.runs import Results
from weirline.deployment import Deployment
from weirline.progress import say
from weirline.quotes import appender, quote_table
from weirline.warehouse.connect import connect

STORED, BATCH, REPEATED, COINS = 1_000_000, 100_000, 10_000, 1000
START, STEP = datetime(2026, 1, 1), timedelta(minutes=5)
KEY = ["coin_id", "currency", "last_updated"]
TABLES = {"weirline": quote_table.NAME, "awswrangler": "upserted_quote"}

Timed = Callable[[], object]


def case(rig: Rig, seed: int, rounds: int) -> Results:
    rig.ready()
    say("  Filling the tables")
    rig.admin(f"drop table if exists {', '.join(TABLES.values())} cascade")
    with connect(rig.deployment.warehouse) as connection:
        for name in TABLES.values():
            connection.cursor().execute(
                quote_table.DDL.replace(quote_table.TABLE, f"public.{name}")
            )
        connection.commit()
        appender.load(connection, _quotes(seed, REPEATED))
    measures = ", ".join(quote_table.MEASURES)
    rig.admin(
        f"insert into quote (coin_id, symbol, name, currency, price, last_updated, source, "
        f"load_id, inserted_at, {measures}) select n % {COINS}, 'C', 'Coin', 'USD', random(), "
        f"timestamp '{START}' - (n / {COINS} + 1) * interval '{STEP}', 'live', 1, now(), "
        f"{', '.join(['random()'] * len(quote_table.MEASURES))} "
        f"from generate_series({STORED - REPEATED - 1}, 0, -1) as n; "
        f"insert into {TABLES['awswrangler']} select * from quote"
    )
    new = f"last_updated >= '{START + REPEATED // COINS * STEP}'"

    def reset(side: str) -> None:
        rig.admin(f"delete from {TABLES[side]} where {new}")
        rig.admin(f"vacuum analyze {TABLES[side]}")

    sides = {"weirline": partial(_ours, seed), "awswrangler": partial(_awswrangler, seed)}
    results = compare(rig.shared, sides, reset, rounds)
    row = f"row({', '.join(quote_table.Quote._fields)})::text"
    digest = f"select count(*), sum(hashtext({row})) filter (where last_updated >= '{START}') from "
    first, second = (rig.admin(digest + name)[0] for name in TABLES.values())
    if first != second or first[0] != STORED + BATCH - REPEATED:
        raise Failed(f"The tables differ: {first} and {second}.")
    rig.admin(f"drop table {', '.join(TABLES.values())} cascade")
    return results


def _quotes(seed: int, count: int) -> list[quote_table.Quote]:
    draw = random.Random(seed)
    return [
        quote_table.Quote(
            *(n % COINS, f"C{n % COINS}", f"Coin {n % COINS}", "USD", draw.uniform(0, 1e5)),
            *(START + n // COINS * STEP, "live", False),
            *(draw.uniform(0, 1e9) for _ in quote_table.MEASURES),
            *(draw.randrange(5000) for _ in quote_table.COUNTS),
        )
        for n in range(count)
    ]


def _ours(seed: int) -> Timed:
    deployment, quotes = Deployment.current(), _quotes(seed, BATCH)
    staging = appender.Staging(deployment.bucket, deployment.warehouse.copy_role_arn)
    return partial(appender.load, connect(deployment.warehouse), quotes, staging)


def _awswrangler(seed: int) -> Timed:
    """Its fastest way: Parquet, then `copy_from_files`."""
    deployment = Deployment.current()
    rows = pd.DataFrame(_quotes(seed, BATCH)).assign(load_id=2, inserted_at=START)
    connection = connect(deployment.warehouse)

    def work() -> None:
        url = f"s3://{deployment.bucket}/staging/{uuid.uuid4().hex}.parquet"
        wr.s3.to_parquet(rows, url)
        wr.redshift.copy_from_files(
            url,
            connection,
            TABLES["awswrangler"],
            "public",
            iam_role=deployment.warehouse.copy_role_arn,
            mode="upsert",
            primary_keys=KEY,
        )

    return work


def compare(
    servers: list[Path],
    sides: Mapping[str, Callable[[], Timed]],
    reset: Callable[[str], None],
    rounds: int,
) -> Results:
    """Each side in turn, in a new process, where it gets ready and returns the work to time."""
    results = {name: meter.Series() for name in sides}
    for _ in range(rounds + 1):
        for name, series in results.items():
            reset(name)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                sample, used = fresh.submit(_measure, sides[name], servers).result()
            series.samples.append(sample)
            series.peak_mb = max(series.peak_mb, used)
            say(f"  {name}: {sample.wall:.2f} s, {sample.cpu:.2f} s of CPU")
    return results


def _measure(side: Callable[[], Timed], servers: list[Path]) -> tuple[meter.Sample, float]:
    work = side()
    memory, served = psutil.Process().memory_info().rss, meter.cpu(servers)
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    cpu += meter.cpu(servers) - served
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return meter.Sample(wall, cpu), (peak - memory) / meter.MB
