"""One run of a database source: read one snapshot into the landing, then load it."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

import tenacity

from weirline import threads
from weirline.aws.lease import Lease
from weirline.config import Database
from weirline.deployment import Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.history import loads
from weirline.history.change import Arrived, Change
from weirline.progress import say, several
from weirline.sources import loader, outcome
from weirline.sources.copies import address, copy_loader, login
from weirline.sources.copies.copy_loader import CopyLoader
from weirline.sources.copies.extraction import Extraction, accepting
from weirline.sources.copies.generation import Generation
from weirline.sources.copies.notes import Notes
from weirline.sources.copies.selection import Selection, doubt
from weirline.sources.copies.server import Interrupted, OutOfTime, Server, SourceTable, TableFailed
from weirline.sources.cron_times import utc_now
from weirline.sources.landing import Landing
from weirline.sources.log import Entry, Log
from weirline.sources.personal import cleaning, hash_key
from weirline.sources.personal.privacy import Privacy
from weirline.sources.table import Table
from weirline.warehouse.connect import connect

LOCKS = "locks/copies.json"  # by the schema of the copies
CHECK_EVERY = timedelta(days=1)  # even if the source has not changed
SNAPSHOTS = 4


@dataclass(frozen=True)
class Asked:
    """What a person may ask of one run."""

    accept: Collection[str] = ()  # these tables may be gone, empty or otherwise in doubt
    check: bool = False
    afresh: Collection[str] = ()  # these are read whole


@dataclass
class Done:
    changed: dict[str, dict[str, int]] = field(default_factory=dict)  # the rows, by copy
    tables: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    can_be_retried: bool = False  # One of the problems may pass.


@dataclass
class _Copy:
    title: str
    log: Log
    before: Generation
    privacy: Privacy
    length: int  # of the log
    entry: Entry | None = None
    is_read: bool = False
    # These are known once it is read.
    definition: str = ""
    arrived: Arrived = field(default_factory=lambda: Arrived(0, {}))

    @property
    def no_change(self) -> Change:
        # An earlier try may have taken what this run had to take, and told of it.
        count = None if loads.is_later_try() else 0
        return Change(
            self.log.table,
            written=count,
            added=count,
            replaced=count,
            deleted=count,
            definition=self.definition,
            arrived=self.arrived,
        )


@contextmanager
def locked(bucket: str, schema: str, who: str) -> Iterator[Lease]:
    with Lease(bucket, LOCKS, who) as lease:
        lease.take([schema], on_wait=lambda _, holder: say(f"Waiting for {holder}."))
        yield lease


def copy(
    name: str,
    source: Database,
    deployment: Deployment,
    asked: Asked = Asked(),
    on_cleaned: Callable[[str], object] = lambda table: None,
) -> Done:
    """With no change the warehouse is left asleep. A table that fails holds up no other."""
    with locked(deployment.bucket, source.schema_name, f"the copy of {name}") as lease:
        run = _Run(name, source, deployment, asked)
        try:
            run.read()
            run.load(lease, on_cleaned)
        finally:
            lease.check()
            run.prune()
    return run.done


class _Run:
    def __init__(self, name: str, source: Database, deployment: Deployment, asked: Asked) -> None:
        self._name, self._source, self._deployment, self._asked = name, source, deployment, asked
        self._landing = Landing(deployment.bucket)
        self._address = address.stored(deployment.secrets_prefix, source.connection)
        self._deadline = time.monotonic() + source.longest.total_seconds()
        self._notes = Notes.of(self._landing, name)
        self._extractions: list[tuple[Log, Extraction]] = []
        hash_key.current()

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(Interrupted),
        wait=tenacity.wait_exponential(multiplier=0.5),
        stop=tenacity.stop_after_attempt(SNAPSHOTS),
        before_sleep=lambda tried: say(
            f"{tried.outcome and tried.outcome.exception()} Trying again."
        ),
        reraise=True,
    )
    def read(self) -> None:
        self.done = Done()
        with closing(login.connect(self._address, self._deadline)) as server:
            self._selection, listed = (
                Selection(self._source, server.default_schema),
                server.tables(),
            )
            self.done.problems += self._selection.unmatched(listed)
            known = [*self._notes.names, *(table.title for table in listed)]
            for name in (*self._asked.accept, *self._asked.afresh):
                if not any(self._selection.among([name], title) for title in known):
                    raise BadInput(f"The source has no table {name:.200}. Give its name there.")
            tables, failed = login.open_all(server, self._selection, listed)
            tables = self._named(tables, listed, failed)
            self._miss(listed, failed)
            opened = threads.each(partial(self._copy_of, failed), tables, 8)
            self._copies = list(filter(None, opened))
            for table, each in zip(tables, opened, strict=True):
                if each:
                    with _failing_alone(table, failed):
                        self._extract(server, table, each)
        self.done.problems += [f"{title}: {why}" for title, why in sorted(failed.items())]
        self.done.tables = [each.log.table for each in self._copies if each.is_read]

    def load(self, lease: Lease, on_cleaned: Callable[[str], object]) -> None:
        read = [each for each in self._copies if each.is_read]
        loads.announce_idle([each.no_change for each in read if not each.entry])
        is_due = self._asked.check or utc_now() - self._notes.checked > CHECK_EVERY
        if not (is_due or any(c.entry or c.privacy.owed or not c.log.is_settled for c in read)):
            say("Nothing has changed, so the warehouse is left asleep.")
            return
        before = len(self.done.problems)
        stale = self._not_intact([each for each in read if not each.entry])
        for each in read:
            try:
                if each.entry or each.log.table in stale or not each.log.is_settled:
                    lease.check()
                    self._load(each)
                if each.privacy.owed:
                    Generation(each.log).prune()
                cleaning.finish(each.log, each.privacy, on_cleaned)
            except WeirlineError as error:
                self.done.problems.append(f"{each.title}: {error}")
                self.done.can_be_retried |= not isinstance(error, BadInput)
        # A copy that could not be mended is looked at again in the next run.
        self._notes.checked = utc_now() if len(self.done.problems) == before else datetime.min
        self._notes.save(self._landing, self._name)

    def prune(self) -> None:
        landed = {log.table: log for log, extraction in self._extractions if extraction.has_landed}
        for log in landed.values():
            with suppress(WeirlineError):  # What is wrong with its log has been told.
                log.refresh()
                Generation(log).prune()

    def _named(
        self, tables: list[SourceTable], listed: list[SourceTable], failed: dict[str, str]
    ) -> list[SourceTable]:
        names, before = self._notes.names, self._notes.model_copy(deep=True)
        for table in (each for each in tables if each.title not in names):
            name = self._selection.name(table)
            rivals = (each.title for each in listed if names.get(each.title) == name)
            if rival := next((title for title in rivals if self._selection.takes(title)), None):
                failed[table.title] = (
                    f"its copy would be {name}, as that of {rival} is. Leave one out."
                )
            else:
                self._notes.names = names = {t: n for t, n in names.items() if n != name}
                names[table.title] = name
        self._notes.gone -= {table.title for table in tables}
        if self._notes != before:
            self._notes.save(self._landing, self._name)
        return [table for table in tables if table.title not in failed]

    def _miss(self, listed: list[SourceTable], failed: dict[str, str]) -> None:
        taken = {t.title for t in listed if self._selection.takes(t.title, t.is_view)}
        missing = self._notes.names.keys() - taken - self._notes.gone
        for title in filter(self._selection.takes, missing):
            if self._selection.among(self._asked.accept, title):
                self._notes.gone.add(title)
                self._notes.save(self._landing, self._name)
                say(f"{title} is gone from the source. Its copy stays until you drop it.")
            else:
                failed[title] = (
                    "it is gone, hidden from the user, or now a view or a partition that `tables` "
                    "would have to name. Its copy is left as it was. "
                    f"If that is right, {accepting(title)}."
                )

    def _copy_of(self, failed: dict[str, str], table: SourceTable) -> _Copy | None:
        with _failing_alone(table, failed):
            log = Log(self._landing, f"{self._source.schema_name}.{self._notes.names[table.title]}")
            return _Copy(table.title, log, Generation(log), Privacy.of(log), log.summary.length)
        return None

    def _extract(self, server: Server, table: SourceTable, copy: _Copy) -> None:
        if copy.length and not copy.log.summary.is_copy:
            raise TableFailed(
                f"{copy.log.table} has other loads. Give the source another `schema`."
            )
        last = copy.before.last
        plan = self._selection.plan(table, last.shape if last else None)
        is_accepted = self._selection.among(self._asked.accept, table.title)
        if last and not is_accepted and (why := doubt(table, last.shape, plan.shape)):
            raise TableFailed(f"{why}. If that is right, {accepting(table.title)}.")
        if blind := copy.privacy.blind_in(plan.shape):
            if not is_accepted:
                raise TableFailed(
                    f"rows were forgotten by {', '.join(blind[0].types)}, which has changed, so "
                    f"they would come back. To go on, {accepting(table.title)}, and then forget "
                    "them again."
                )
            copy.privacy.give_up(copy.log, plan.shape)
        may_be_empty = self._selection.among(self._source.may_be_empty, table.title)
        extraction = Extraction(server, plan, copy.before, copy.privacy, may_be_empty, is_accepted)
        self._extractions.append((copy.log, extraction))
        copy.entry = extraction.entry(self._selection.among(self._asked.afresh, table.title))
        copy.is_read = True
        copy.definition, copy.arrived = extraction.definition, extraction.arrived
        if not table.is_in_snapshot:
            say(f"{table.title} has an engine with no snapshots, so it is as of its own turn.")
        if extraction.cleans:
            copy.privacy.owe(copy.log, cleaning.VERSIONS)
        if copy.entry:
            say(f"{table.title}: landed.")
        for column, count in extraction.altered.items():
            say(
                f"{table.title}: Redshift cannot hold {several(count, 'value')} of {column}. The "
                f"column _altered of {copy.log.table} says what became of each."
            )

    def _not_intact(self, copies: list[_Copy]) -> set[str]:
        warehouse = self._deployment.warehouse
        if not copies:
            return set()
        with outcome.explained(), connect(warehouse) as connection:
            tables = [Table(connection, each.log.table, warehouse) for each in copies]
            tables[0].prepare()
            pairs = zip(copies, tables, strict=True)
            return {table.name for c, table in pairs if not copy_loader.is_intact(c.log, table)}

    def _load(self, copy: _Copy) -> None:
        log, was_settled = copy.log, copy.log.is_settled
        with loader.opened_as(CopyLoader, log, self._deployment.warehouse) as load:
            if not copy.entry:
                load.mend()
            elif not copy.entry.replace and copy.before.is_long:
                load.take(copy.before.restated(), copy.length)
                load.take(copy.entry, copy.length + 1)
            else:
                load.take(copy.entry, copy.length)
            if entry := copy.entry:
                # Only the warehouse counts a whole load. A delta's counts leave out any mending.
                rows = outcome.counts(load.outcome if entry.replace else entry)
                load.outcome.take(rows, [copy.arrived], copy.definition, entry.replace)
            if self._selection.among(self._asked.afresh, copy.title):
                load.outcome.intent = "rebuild"
        if copy.entry or load.outcome.load or not was_settled:
            self.done.changed[log.table] = outcome.counts(load.outcome)


@contextmanager
def _failing_alone(table: SourceTable, failed: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except Interrupted:
        raise
    except OutOfTime as error:
        raise OutOfTime(f"{error} It had come to {table.title}.") from None
    except WeirlineError as error:
        failed[table.title] = str(error)
