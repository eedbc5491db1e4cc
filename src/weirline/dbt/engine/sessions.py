"""dbt's sessions in the warehouse. Closing a connection does not end its query, so this does.

The task and the job's lease both learn of them, so that whoever outlives the job can end them.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from weirline.aws.lease import Lease
from weirline.dbt.engine import report
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.queries import Queries, QueryFailed, Session
from weirline.errors import WeirlineError
from weirline.warm import messages

_ENGINE = "weirline"


class Sessions(Observer):
    def __init__(self, queries: Queries, lease: Lease | None) -> None:
        self._queries, self._lease = queries, lease
        self._latest: dict[str | None, int] = {}  # the process id that each of dbt's threads has
        self._busy: dict[str | None, int] = {}  # by node
        self._noted: set[int] = set()  # those that the lease names

    def hear(self, event: Event) -> None:
        if event.name == "weirline.session" and event.data[0].isdecimal():
            self._open(event.node, event.thread, int(event.data[0]), event.data[1])
        elif event.name == "NodeFinished" and event.data["run_result"]["status"] != "error":
            self._release(event.node)  # After an error, the client may have left a query behind.
        elif event.name == "LogHookEndLine":
            self._release(event.node)

    def call_ended(self, was_orderly: bool) -> None:
        for node in self._busy.keys() - {_ENGINE} if was_orderly else ():
            self._release(node)

    @contextmanager
    def of_the_engine(self, session: Session) -> Iterator[None]:
        """One in which the job itself writes. It is ended too, if that work is cut short."""
        ((id,),) = session.rows("select pg_backend_pid()")
        self._open(_ENGINE, _ENGINE, id, self._queries.address())
        yield
        self._release(_ENGINE)

    def adopt(self, sessions: Iterable[int]) -> None:
        self._busy.update((str(session), session) for session in sessions)

    def close(self) -> None:
        """End every query that may still be running."""
        try:
            self._end(set(self._busy.values()))
        except (WeirlineError, OSError) as error:
            report.say(f"dbt's queries could not be cancelled: {error}", "warn")
            if self._lease:
                self._lease.abandon()

    def end_those(self, note: Mapping[str, Any]) -> None:
        """End what a dead job left running, which its lease's `note` names."""
        if note["sessions"] and note["warehouse"] == self._queries.address():
            report.say("The job that held these locks has died. Ending its queries.")
            self._end(note["sessions"])

    def _open(self, node: str | None, thread: str | None, session: int, address: str) -> None:
        self._busy[node] = self._latest[thread] = session
        messages.send("opened", session)
        if self._lease and session not in self._noted:
            self._noted = self._noted & set(self._latest.values()) | set(self._busy.values())
            with suppress(BotoCoreError, ClientError):  # The next renewal carries the note.
                self._lease.renew({"warehouse": address, "sessions": sorted(self._noted)})

    def _release(self, node: str | None) -> None:
        session = self._busy.pop(node, None)
        if session is not None and session not in self._busy.values():
            messages.send("closed", session)

    def _end(self, sessions: Iterable[int]) -> None:
        for session in sessions:
            try:
                self._queries.rows(f"select pg_terminate_backend({session:d})")
            except QueryFailed:
                # The session has ended by itself, unless the warehouse is out of reach.
                self._queries.rows("select 1")
