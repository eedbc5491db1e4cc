"""Locks on names, which run out when their holder dies. This needs boto3 alone.

All holders of one key are in one S3 object, changed by conditional writes. A holder takes all of
its names in one write, so none deadlock, and a name is either written by one or read by many.
"""

import json
import os
import random
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, Self

from botocore.exceptions import BotoCoreError, ClientError

from weirline.aws import s3
from weirline.errors import WeirlineError

RENEW = 5  # seconds between a holder's renewals
GIVE_UP = 30  # without a renewal, after which a holder must stop
EXPIRE = 45  # without a renewal, after which others take a holder for dead
FORGET = 24 * 3600  # after which nothing that a dead holder started can still be running
_WRITERS = "writers"  # the entry that is no holder: the names that each group was the last to write


class Lease:
    """`with Lease(bucket, key, who) as lease: lease.take(["name"])`. Leaving gives all back."""

    def __init__(self, bucket: str, key: str, who: str, *, id: str = "", group: str = "") -> None:
        """`who` is shown to those who wait. Holders of one `group` are steps of one work."""
        self._bucket, self._key, self._who, self._group = bucket, key, who, group
        self._id = id or os.urandom(16).hex()
        self._entry: dict[str, Any] = {"names": [], "read": []}
        self._renewed: float | None = None  # None while nothing is held
        self._lost = False
        self._writing = threading.RLock()
        self._over = threading.Event()
        self.undisturbed: set[str] = set()  # names that this group was the last to take for writing

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._renewed is not None:
            with suppress(BotoCoreError, ClientError):  # it will run out
                self.release()

    def take(
        self,
        write: Collection[str] = (),
        read: Collection[str] = (),
        *,
        on_wait: Callable[[str, str], None] = lambda name, who: None,
        recover: Callable[[Any], None] = lambda note: None,
    ) -> None:
        """Wait until all the names are free, and hold them. Call this once.

        `on_wait` hears of each name and holder that stands in the way, and may raise. `recover`
        gets the note of each dead holder of these names, before they are taken from it.
        """
        self.keep(write, read)
        said, pause = None, 0.05
        while blocker := self._try_to_take(recover):
            if blocker != said:
                on_wait(*(said := blocker))
            pause = min(pause * 1.5, 2)
            time.sleep(pause * random.uniform(0.5, 1))
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def keep(self, write: Collection[str] = (), read: Collection[str] = ()) -> None:
        """Hold only these from the next renewal. A written name may become a read one."""
        self._entry |= {"names": sorted(write), "read": sorted(read)}

    def renew(self, note: Any = None) -> None:
        """Prove now that the names are still held, and leave a `note` for whoever takes over."""
        with self._writing:
            if note is not None:
                self._entry["note"] = note
            while self._renewed is not None and not self._lost and not self._over.is_set():
                holders, etag = self._read()
                self._lost = self._id not in holders
                if self._lost or self._write(holders, etag):
                    break
        self.check()

    def check(self) -> None:
        """Raise if others may soon have these names, or have them. This asks S3 nothing."""
        if self._lost or (self._renewed is not None and time.time() - self._renewed > GIVE_UP):
            raise WeirlineError(
                f"It could not renew its lock, s3://{self._bucket}/{self._key}, for {GIVE_UP} "
                "seconds, and stopped so that no work is done twice at once. Run it again."
            )

    def release(self) -> None:
        """Give back what this id holds, even if another process took it."""
        with self._writing:
            while True:
                holders, etag = self._read()
                if not holders.pop(self._id, None) or self._put(holders, etag):
                    self._renewed = None
                    return

    def adopt(self) -> Any:
        """Answer for what a dead process took under this id, and return its note."""
        holders, _ = self._read()
        self._renewed = time.time()
        return holders.get(self._id, {}).get("note")

    def abandon(self) -> None:
        """Let the lease run out, so that the next holder recovers what this one could not."""
        self._over.set()
        self._renewed = None

    def _keep_renewing(self) -> None:
        while not self._over.wait(RENEW):
            with suppress(BotoCoreError, ClientError, WeirlineError):  # `check` tells the holder
                self.renew()

    def _try_to_take(self, recover: Callable[[Any], None]) -> tuple[str, str] | None:
        """The name and holder that stand in the way, or None once all is taken."""
        write, read = set(self._entry["names"]), set(self._entry["read"])
        while True:
            holders, etag = self._read()
            writers = holders.pop(_WRITERS, {"groups": {}})["groups"]
            holders.pop(self._id, None)  # a write whose answer was lost
            now, dead = time.time(), []
            for id, other in holders.items():
                shared = (write | read).intersection(other["names"])
                shared |= write.intersection(other.get("read", ()))
                if shared and other["until"] > now:
                    return min(shared), other["who"]
                if shared or other["until"] + (FORGET if other.get("note") else 0) < now:
                    dead.append((id, shared and other.get("note")))
            for id, note in dead:
                if note:
                    recover(note)
                del holders[id]
            self.undisturbed = set(writers.get(self._group, {}).get("names", ()))
            writers = {
                group: {"names": names, "at": wrote["at"]}
                for group, wrote in writers.items()
                if wrote["at"] > now - FORGET and (names := sorted(set(wrote["names"]) - write))
            }
            if self._group and write:
                writers[self._group] = {"names": sorted(self.undisturbed | write), "at": now}
            if writers:
                holders[_WRITERS] = {"groups": writers, "until": 0}
            with self._writing:
                if self._write(holders, etag):
                    return None

    def _read(self) -> tuple[dict[str, Any], str | None]:
        body, etag = s3.get(self._bucket, self._key) or (b"{}", None)
        return json.loads(body), etag

    def _write(self, holders: dict[str, Any], etag: str | None) -> bool:
        now = time.time()
        holders[self._id] = {**self._entry, "who": self._who, "until": now + EXPIRE}
        if written := self._put(holders, etag):
            self._renewed = now
        return written

    def _put(self, holders: dict[str, Any], etag: str | None) -> bool:
        return s3.put_if(self._bucket, self._key, json.dumps(holders).encode(), etag)
