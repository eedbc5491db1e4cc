"""The work of the quotes' tasks, as the warm process runs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from weirline.config import Quotes
from weirline.deployment import Deployment
from weirline.errors import BadInput
from weirline.history import loads
from weirline.history.change import Change
from weirline.progress import say
from weirline.quotes import arrived, ingest
from weirline.quotes.coinmarketcap import CallRefused, Client
from weirline.quotes.collect import QuoteRun, collect, due
from weirline.quotes.lanes import LANES, LIVE
from weirline.quotes.quote_table import EXISTS, TABLE
from weirline.quotes.repair import Repair
from weirline.sources import freshness
from weirline.sources.cron_times import utc_now
from weirline.sources.landing import Landing
from weirline.sources.outcome import explained
from weirline.warehouse.connect import connect
from weirline.warm import aws, calls

Json = dict[str, Any]


def prepare() -> None:
    aws.preload("s3", "cloudwatch", "redshift", "redshift-serverless")
    aws.share_redshift_tls()
    pa.table({"first use imports more of pandas": [1]}).to_pandas(use_threads=False)


handle = calls.answer


@contextmanager
def _errors() -> Iterator[None]:
    try:
        with explained():
            yield
    except CallRefused as error:  # no retry can help
        raise BadInput(str(error)) from None


@_errors()
def save(quotes: Json, key: str | None, run_id: str, at: str, scheduled: bool) -> Json:
    deployment = Deployment.current()
    settings, landing = Quotes.model_validate(quotes), Landing(deployment.bucket)
    run = QuoteRun(
        run_id, datetime.fromisoformat(at).astimezone(UTC).replace(tzinfo=None), scheduled
    )
    landed = collect(run, settings, _client(settings, key, landing), landing)
    pending, added = set(landing.pending(LIVE)), 0
    if keys := due(run, settings, pending, set(landed)):
        added = ingest.load_landed(
            landing,
            deployment.warehouse,
            keys,
            intent=None,
            definition=arrived.definition(settings),
            is_repeat=not pending,
        )
    else:
        loads.announce_idle([Change(TABLE)])
    freshness.publish(deployment.airflow_name, settings.feed, utc_now() - max(landed.values()))
    return {"loaded": bool(keys), "rows_added": added}


@_errors()
def load(rebuild: bool) -> Json:
    deployment = Deployment.current()
    landing = Landing(deployment.bucket)
    if rebuild:
        return {"rows_added": ingest.rebuild(landing, deployment.warehouse)}
    return {
        "rows_added": ingest.load_landed(landing, deployment.warehouse, landing.pending(*LANES))
    }


@_errors()
def repair(quotes: Json, key: str | None) -> Json:
    deployment = Deployment.current()
    settings, landing = Quotes.model_validate(quotes), Landing(deployment.bucket)

    def query(sql: str) -> list[Json]:
        with connect(deployment.warehouse) as connection, connection.cursor() as cursor:
            names = [column[0] for column in cursor.execute(sql).description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    work = Repair(
        settings,
        _client(settings, key, landing),
        landing,
        query,
        load=lambda keys: ingest.load_landed(landing, deployment.warehouse, keys),
        now=utc_now(),
    )
    return asdict(work.recent())


@_errors()
def look() -> Json:
    with connect(Deployment.current().warehouse) as connection:
        return {"exists": bool(connection.cursor().execute(EXISTS).fetchall())}


def _client(settings: Quotes, key: str | None, landing: Landing) -> Client:
    def set_aside(body: bytes) -> None:
        say(f"The body of a failed call is kept at {landing.set_aside(body)}.")

    return Client.of(settings, key, set_aside=set_aside)
