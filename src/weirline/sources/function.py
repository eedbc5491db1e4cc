"""Land and load what a Python function gives, with a cursor that moves only with its load."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from weirline.config import LoadOptions
from weirline.deployment import Warehouse
from weirline.errors import BadInput
from weirline.history import loads
from weirline.history.change import Change
from weirline.progress import say
from weirline.sources import json_text, pages
from weirline.sources.batches import Tables
from weirline.sources.journal import Batch, DltNames, Journal, Position
from weirline.sources.landing import digest
from weirline.sources.log import Entry, Log
from weirline.sources.outcome import COUNTS
from weirline.sources.personal.hiding import Hiding
from weirline.sources.spool import Spool

Fetch = Callable[[dict[str, Any]], Iterable[Any] | None]

# dlt would ask Airflow for a Variable under each name that each of its settings could have, and
# each is a call to Secrets Manager. It reads these when it starts, which may be inside `fetch`.
_DLT_SETTINGS = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    # With PROVIDERS__ in front, a dlt that starts inside a source's function would miss these.
    "AIRFLOW_SECRETS__ONLY_SECRETS": "true",
    "AIRFLOW_SECRETS__ONLY_TOML_FRAGMENTS": "true",
}


@dataclass(frozen=True)
class FetchCall:
    owner: str  # whose cursor it is
    id: str  # it loads once for each id
    attempt: str  # tries that share this share what one of them fetched
    options: LoadOptions
    replace: bool = False
    hiding: Hiding = field(default_factory=Hiding)


@dataclass(frozen=True)
class _Fetched:
    spools: dict[str, Spool]  # by table
    end: Position
    names: DltNames


def load(
    call: FetchCall,
    fetch: Fetch,
    log: Log,
    warehouse: Warehouse,
    on_loaded: Callable[[str, Entry], None] = lambda table, entry: None,
) -> Entry:
    """Return the sum of what was loaded. `on_loaded` is given each table's part of it."""
    id, journal = digest(call.id), Journal(log, call.owner)
    tables = Tables(journal, log.landing, warehouse)
    loaded: list[tuple[str, Entry | None]] = []

    def finish_pending() -> None:
        for batch in journal.pending():
            for refusal in tables.finish(batch, call.options):
                if batch.id == id:
                    raise refusal
                say(f"An earlier run's rows are passed over: {refusal}")
            if batch.id != id:  # the run that fetched it may never tell of it
                loaded.extend((table, tables.entry(table, batch.id)) for table in batch.entries)

    def own_tables() -> Iterable[str]:
        return dict.fromkeys([log.table, *(one.table for one in journal.names.tables.values())])

    def of_this_run() -> list[tuple[str, Entry]]:
        return [(table, entry) for table in own_tables() if (entry := tables.entry(table, id))]

    for table in own_tables():
        call.hiding.begin(tables.log(table), call.owner, warehouse)
    interrupted = id in [batch.id for batch in journal.pending()]
    finish_pending()
    if earlier := of_this_run():
        say("An earlier try loaded this run's rows, so they are not fetched again.")
        for table, entry in [] if interrupted else earlier:
            tables.load(table, entry)  # which lets a dropped or restored table catch up
    else:
        _fetch_and_begin(call, fetch, log.table, journal, tables)
        finish_pending()
    parts = [(table, entry) for table, entry in [*loaded, *of_this_run()] if entry]
    for table, entry in parts:
        on_loaded(table, entry)
    files = [file for _, entry in parts for file in entry.files]
    totals = {name: sum(getattr(entry, name) for _, entry in parts) for name in COUNTS}
    return Entry(id=id, files=files, options=call.options).but(**totals)


def _fetch_and_begin(
    call: FetchCall, fetch: Fetch, table: str, journal: Journal, tables: Tables
) -> None:
    log = tables.log(table)
    key = log.request_key(digest((call.id, call.attempt, journal.position.model_dump_json())))
    if landed := log.landing.read(key):
        say("An earlier try landed this run's rows, so they are not fetched again.")
        batch = Batch.model_validate_json(landed)
    else:
        batch = _land(call, fetch, table, journal, tables)
        if not batch.entries:
            say("The function gave no rows, so the warehouse is left asleep.")
            if (batch.end, batch.names) != (batch.start, journal.names):
                journal.commit(batch)
            return
        log.landing.write(key, batch.model_dump_json().encode())
    try:
        tables.begin(batch)
    except BadInput:
        log.landing.write(key, b"")  # so that a mended function is called
        raise


def _land(call: FetchCall, fetch: Fetch, table: str, journal: Journal, tables: Tables) -> Batch:
    id, start, entries = digest(call.id), journal.position, {}
    with ExitStack() as held:
        fetched = _call(call, fetch, table, journal, held)
        # The largest goes first, since each of the others is rehearsed as well as loaded.
        for name, spool in sorted(fetched.spools.items(), key=lambda pair: -pair[1].count):
            log = tables.log(name)
            if spool.count or spool.replace or not log.is_settled:
                stem = call.owner.replace("/", ".") + ("" if name == table else f".{name}")
                privacy = call.hiding.begin(log, call.owner, tables.warehouse)
                options = call.options.model_copy(update={"key": spool.key})
                entries[name] = Entry(
                    id=id,
                    files=spool.land(log, stem, options, privacy),
                    options=options,
                    replace=spool.replace,
                    cursors={call.owner: fetched.end.cursor},
                )
    idle = (n for n in fetched.spools if n not in entries and tables.log(n).summary.length)
    loads.announce_idle([Change(name, written=0, added=0, replaced=0, deleted=0) for name in idle])
    return Batch(id=id, entries=entries, start=start, end=fetched.end, names=fetched.names)


def _call(call: FetchCall, fetch: Fetch, table: str, journal: Journal, held: ExitStack) -> _Fetched:
    cursor, state, names = (
        deepcopy(journal.position.cursor),
        journal.position.dlt_state,
        journal.names,
    )

    def start_dlt() -> Any:
        from weirline.sources.dlt_source import Extraction

        return Extraction(held, table, call.options.key, call.replace, state, names)

    held.enter_context(_environment(_DLT_SETTINGS))
    # A source's own function may read its state, so dlt starts first if the DAG has imported it.
    extraction = start_dlt() if "dlt" in sys.modules else None
    first, items = _peek(fetch(cursor))
    if pages.is_dlt(first):
        spools, state, names = (extraction or start_dlt()).run(list(items))
    else:
        spools = {table: Spool(held, "the function", call.options.key, call.replace)}
        spools[table].add(pages.rows(items))
    try:
        moved = json.loads(json_text.text(cursor))
    except (TypeError, RecursionError) as error:
        raise BadInput(f"The cursor: {error}.") from None
    return _Fetched(spools, Position(cursor=moved, dlt_state=state), names)


def _peek(given: Any) -> tuple[Any, Iterator[Any]]:
    """The first thing that a function gave, and all of them."""
    is_several = type(given) in (list, tuple) or isinstance(given, Iterator)
    items = iter(given if is_several else [given])
    first = list(islice(items, 1))
    return first[0] if first else None, chain(first, items)


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
