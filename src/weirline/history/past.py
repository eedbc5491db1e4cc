"""The earlier tries of one task, for selectors that compare with them.

Whatever is not surely known raises `Unknown`, so that a gap is never taken for "nothing changed".
"""

import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import takewhile
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from weirline.aws import s3
from weirline.errors import WeirlineError
from weirline.history.keys import END_OF_TIME, Try
from weirline.history.reader import Reader
from weirline.history.record import RUNNING, Record

SELECTION = "selection"  # among a record's artifacts: a digest of it, if the command had one


class Unknown(Exception):
    """The message says what is missing, to follow "since"."""


class Past:
    def __init__(self, bucket: str, now: Try, command: str, selection: str | None) -> None:
        self._selection = selection
        self._bucket, self._now, self._reader = bucket, now, Reader(bucket)
        self._command = command  # a task may check its sources first, with a record for that
        self._read: dict[Try, Record | None] = {}

    @cached_property
    def green(self) -> Record:
        """The last try of another run that passed. Clearing a run thus repeats its work.

        One with another selection may have left out a node that had changed, so it does not count.
        """
        for record in self._passed():
            if record.artifacts.get(SELECTION) in (None, self._selection):
                return record
        raise Unknown("this task has no earlier green run")

    def last_states(self, related: Collection[str]) -> set[tuple[str, str]]:
        """What became of each node in the last other run, and in the `related` tasks since."""
        others = (record for record in self._tries() if record.of.run != self._now.run)
        last = next(others, None)
        if last is None:
            raise Unknown("this task has not run before")
        if last.state == RUNNING or last.error:
            raise Unknown(f"the run {last.of.run} did not get through its nodes")
        theirs = (r for r in self._of_other_tasks(related, last.of) if r.of.run != self._now.run)
        records = sorted([*theirs, *self._of_run(last.of.run)], key=lambda r: r.of.started)
        newest = {
            (record.of.run, record.of.task.partition("[")[2], node.id): (node.id, node.state)
            for record in records
            for node in record.nodes
        }
        return set(newest.values())

    @cached_property
    def manifest(self) -> Any:
        return self._manifest_of(self.green)

    def newest_manifest(self) -> Any:
        """Of the last green run, whatever it selected."""
        for record in self._passed():
            return self._manifest_of(record)
        raise Unknown("this task has no earlier green run")

    def built_since_green(self, digest: str | None, related: Collection[str] = ()) -> set[str]:
        """What was built with some third manifest: by later tries, by that run's other tries, or
        by the `related` tasks. One of those may have failed before this one could run, or may
        have run a node in its place.
        """
        green, found = self.green, set()
        tries = self._tries()
        later = [*takewhile(lambda record: record is not green, tries)]
        with suppress(Unknown):  # One that began before it may have waited, and built after it.
            later += takewhile(lambda r: r.of.started + r.seconds * 1000 > green.of.started, tries)
        theirs = self._of_other_tasks(related, green.of)
        later += [record for record in theirs if record.of.started > green.of.started]
        known = {digest, (green.manifest or "").rpartition("/")[2]} - {None, ""}
        for record in (*later, *self._of_run(green.of.run)):
            if (record.manifest or "").rpartition("/")[2] in known:
                continue
            if record.state == RUNNING:
                raise Unknown(f"a try in the run {record.of.run} has not recorded its end")
            built = {node.id for node in record.nodes if node.state != "skipped"}
            found |= built | self._overwritten_by(record, built)
        return found

    def of_this_run(self, artifact: str, related: Collection[str], own_tries: bool) -> list[Any]:
        """The artifact of each try of the `related` tasks in this run, and perhaps of this one."""
        records = self._of_other_tasks(related, self._now)
        records = [r for r in records if r.of.run == self._now.run and r.command == self._command]
        records += self._of_run(self._now.run) if own_tries else []
        for record in records:
            if artifact not in record.artifacts and (record.nodes or record.state == RUNNING):
                raise Unknown("an earlier try in this run has not recorded what it saw")
        return [record.artifacts[artifact] for record in records if artifact in record.artifacts]

    def _passed(self) -> Iterator[Record]:
        return (r for r in self._tries() if r.state == "success" and r.of.run != self._now.run)

    def _manifest_of(self, record: Record) -> Any:
        with _unreadable():
            saved = record.manifest and self._reader.read(record.manifest)
        if not saved:
            raise Unknown(f"the manifest of the run {record.of.run} is not stored")
        return saved

    def _overwritten_by(self, record: Record, built: set[str]) -> set[str]:
        """The green run's nodes into whose tables a try has built, as after a model is renamed."""
        before = self.manifest["nodes"]
        with _unreadable():
            its = self._reader.read(record.manifest)["nodes"] if record.manifest else before
        tables = {id for id in built if id.startswith(("model.", "seed.", "snapshot."))}
        if not tables <= its.keys():
            raise Unknown(f"a try in the run {record.of.run} has not recorded where it built")
        written = {its[id]["relation_name"] for id in tables}
        return {id for id, node in before.items() if node["relation_name"] in written - {None}}

    def _of_other_tasks(self, tasks: Collection[str], since: Try) -> list[Record]:
        """Their tries in the run of one of this task's, and in each run that has started since."""
        with _unreadable():
            runs = self._reader.runs_since(since) if tasks else ()
            tries = (each for run in runs for each in self._reader.tries_of_run(run, since.dag))
            theirs = (each for each in tries if each.task.partition("[")[0] in tasks)
            return [record for record in map(self._record, theirs) if record]

    def _of_run(self, run: str) -> list[Record]:
        with _unreadable():
            found = (self._record(each) for each in self._markers if each.run == run)
            return [record for record in found if record and record.command == self._command]

    def _tries(self) -> Iterator[Record]:
        """Newest first, as far back as all are recorded."""
        with _unreadable():
            gap = s3.get(self._bucket, self._now.gap)
            for marker in self._markers:
                record = self._record(marker)
                if record is None or (gap and int(gap[0]) > marker.started):
                    raise Unknown("the history of an earlier try was not stored")
                if record.command == self._command:
                    yield record

    @cached_property
    def _markers(self) -> list[Try]:
        now = self._now
        listed = self._reader.markers(now.dag, now.task, END_OF_TIME, page=1000)
        return [each for each in listed if each != now]

    def _record(self, of: Try) -> Record | None:
        if of not in self._read:
            self._read[of] = self._reader.record(of.record)
        return self._read[of]


@contextmanager
def _unreadable() -> Iterator[None]:
    damaged = OSError, EOFError, ValueError, KeyError, TypeError, zlib.error
    try:
        yield
    except (BotoCoreError, ClientError, WeirlineError, *damaged) as error:
        raise Unknown(f"history could not be read ({error})") from None
