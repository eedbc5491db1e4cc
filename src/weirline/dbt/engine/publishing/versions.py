"""The versions that have been published, and the tables that keep them beside the candidates.

    weirline.versions    a row for each publish of each relation, written in its transaction
    NAME__weirline_v17   version 17, whole
    NAME__weirline_d17   version 17, as a delta: it patches the next version that is kept

The newest version of a table that has a twin needs neither, since the twin is its copy. So a large
incremental table is never copied for the sake of a version.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from weirline.dbt.engine.publishing import catalog, rows
from weirline.dbt.engine.publishing.rows import Checksum
from weirline.dbt.engine.queries import QueryFailed, Session
from weirline.dbt.plan.candidates import Name
from weirline.dbt.plan.retention import Retention
from weirline.warehouse.sharing import despite_conflicts
from weirline.warehouse.sql import identifier, literal

LEDGER = "weirline.versions"
ANOTHERS = ""  # the run of a version that was found in the live table, and not published
_COLUMNS = (
    "relation varchar(260) not null, number int not null, checksum varchar(80), "
    "run varchar(1000) not null, published timestamp not null"
)


@dataclass(frozen=True)
class Version:
    of: Name
    number: int
    checksum: Checksum | None  # A view has none.
    run: str = ANOTHERS  # one of those that published it
    first: datetime = datetime.min
    last: datetime = datetime.min  # when a run last published it, unchanged

    @property
    def whole(self) -> Name:
        return self.of.candidate.plus(f"__weirline_v{self.number}")

    @property
    def delta(self) -> Name:
        return self.of.candidate.plus(f"__weirline_d{self.number}")

    def then(self, checksum: Checksum | None, run: str) -> "Version":
        """The version that follows, which is this one if it has the same rows."""
        is_same = checksum == self.checksum and self.number > 0
        return Version(self.of, self.number + (not is_same), checksum, run, now(), now())


class Versions:
    """Those of some relations, as they were when it was made, and whose locks are held."""

    def __init__(self, session: Session, names: Collection[Name]) -> None:
        self._session, titled = session, {name.title: name for name in names}
        self._all: dict[Name, list[Version]] = defaultdict(list)
        for title, number, checksum, *rest in session.rows(
            "select relation, number, checksum, max(run), min(published), max(published) "
            f"from {LEDGER} where {_of(names)} group by 1, 2, 3 order by number"
        ):
            name = titled[title]
            self._all[name].append(
                Version(name, number, checksum and Checksum.parse(checksum), *rest)
            )
        self.stored = catalog.kinds(session, {name.candidate.schema for name in names})

    def of(self, name: Name) -> list[Version]:
        """Oldest first."""
        return self._all[name]

    def head(self, name: Name) -> Version:
        """The newest, which has the number 0 if there is none."""
        return (self._all[name] or [Version(name, 0, None)])[-1]

    def first_like(self, version: Version) -> Version:
        return next(each for each in self._all[version.of] if each.checksum == version.checksum)

    def left_by(self, name: Name, run: str) -> int | None:
        query = f"select max(number) from {LEDGER} where {_of([name])} and run = {literal(run)}"
        number: int | None = self._session.rows(query)[0][0]
        return number

    def live_after(self, name: Name, run: str) -> int | None:
        """The version that a run published, or else the one that it left alone."""
        if number := self.left_by(name, run):
            return number
        ((ended,),) = self._session.rows(
            f"select max(published) from {LEDGER} where run = {literal(run)}"
        )
        earlier = [each for each in self._all[name] if ended and each.first <= ended]
        kept = {each.number for each in self._all[name]}
        # One that came between it and the next that is kept may have been the run's.
        is_sure = earlier and (earlier[-1] == self.head(name) or earlier[-1].number + 1 in kept)
        return earlier[-1].number if is_sure else None

    def first_run(self, version: Version) -> str:
        where = f"{_of([version.of])} and number = {version.number}"
        query = f"select run from {LEDGER} where {where} order by published limit 1"
        return str(self._session.rows(query)[0][0])

    def leaning_on(self, version: Version) -> list[Version]:
        """The older versions that can only be made from this one, newest first."""
        found = []
        for older in reversed(self._all[version.of][: self._all[version.of].index(version)]):
            if older.delta not in self.stored:
                break
            found.append(older)
        return found

    def forgetting(self, gone: Collection[Version]) -> Iterator[str]:
        if gone:
            listed = ", ".join(literal(f"{each.of.title} {each.number}") for each in gone)
            yield f"delete from {LEDGER} where relation || ' ' || number::varchar in ({listed})"
            tables = (table for each in gone for table in (each.whole, each.delta))
            yield from catalog.dropping(self.stored, tables)

    def prune(self, retention: Retention) -> None:
        """In the caller's transaction."""
        gone, is_long = [], False
        for versions in self._all.values():
            kept = retention.kept({each.number: each.first for each in versions}, now())
            older = None
            for version in versions:
                if version.number in kept:
                    older = version
                else:
                    self._hand_down(version, older)
                    gone.append(version)
            oldest = now() - timedelta(retention.days + 2)
            is_long |= any(each.first < oldest < each.last for each in versions)
        self._session.run(self.forgetting(gone))
        if is_long:
            self._session.rows(_thinning(self._all, retention.days + 1))

    def _hand_down(self, gone: Version, older: Version | None) -> None:
        """A delta that patches a version which goes must patch the one after that instead."""
        session = self._session
        if not (older and older.delta in self.stored):
            return
        if gone.delta in self.stored:
            session.rows(rows.absorbing(older.delta, gone.delta))
            return
        session.run(rows.patching(catalog.one(session, gone.whole), older.delta))
        session.run([f"drop table {older.delta}", renaming(gone.whole, older.whole)])
        del self.stored[older.delta], self.stored[gone.whole]
        self.stored[older.whole] = "table"


def prepare(session: Session) -> None:
    try:
        session.rows(f"select 1 from {LEDGER} limit 0")
    except QueryFailed:
        despite_conflicts(lambda: session.rows(f"create table if not exists {LEDGER} ({_COLUMNS})"))


def noting(versions: Iterable[Version]) -> Iterator[str]:
    def row(each: Version) -> str:
        checksum = literal(str(each.checksum)) if each.checksum else "null"
        texts = map(literal, (each.run, str(each.last)))
        return f"({literal(each.of.title)}, {each.number}, {checksum}, {', '.join(texts)})"

    if listed := ", ".join(map(row, versions)):
        yield f"insert into {LEDGER} values {listed}"


def renaming(name: Name, to: Name) -> str:
    return f"alter table {name} rename to {identifier(to.name)}"


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _of(names: Iterable[Name]) -> str:
    return f"relation in ({', '.join(literal(name.title) for name in sorted(names))})"


def _thinning(names: Iterable[Name], days: int) -> str:
    """Each run that publishes a version unchanged adds a row. Of the old ones, the last is kept."""
    return f"""delete from {LEDGER} using (
            select relation as title, number as n, max(published) as latest from {LEDGER}
            where {_of(names)} and published < {literal(str(now() - timedelta(days)))} group by 1, 2
        ) as old_rows where relation = title and number = n and published < latest"""
