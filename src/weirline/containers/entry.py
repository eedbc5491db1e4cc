"""The image's entry point. It is the only file of weirline there, so it imports no other.

It prints a new public key. The task answers with the job, its variables and weirline's own code,
encrypted for that key, so nothing that stores or carries them can read them. All that goes back
is this process's output, in numbered frames, since logs split, repeat and drop lines.
"""

import itertools
import json
import os
import signal
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

PROTOCOL = 1  # raise it when an image built earlier would no longer do
FRAME = "#weirline "
INBOX = "WEIRLINE_INBOX"  # "bucket/prefix"; without it, the task copies files into the container
PIECE = 1000  # characters of a line in one frame; escaped, they stay under a log's 16 KB
WAIT = 300  # seconds for the job to arrive in

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


def seal(value: object, key: str) -> bytes:
    public = X25519PublicKey.from_public_bytes(bytes.fromhex(key))
    return _SUITE.encrypt(zlib.compress(json.dumps(value).encode()), public)


class Link:
    """The container's end of its exchange with the task."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._key = X25519PrivateKey.generate()
        self._read = _reader(folder)
        self._numbers = itertools.count()
        self._turn = threading.Lock()
        self._unflushed = False

    def greet(self) -> None:
        key = self._key.public_key().public_bytes_raw().hex()
        self.send("hello", {"protocol": PROTOCOL, "key": key, "folder": str(self.folder)})

    def receive(self, name: str) -> Any:
        """What the task last left under this name, or None if that is absent or half written."""
        with suppress(FileNotFoundError, InvalidTag):
            return json.loads(zlib.decompress(_SUITE.decrypt(self._read(name), self._key)))
        return None

    def line(self, text: str) -> None:
        starts = range(0, len(text) or 1, PIECE)
        for start in starts:
            self.send("line" if start == starts[-1] else "piece", text[start : start + PIECE])

    def send(self, kind: str, value: object) -> None:
        with self._turn:
            _print(FRAME + json.dumps([next(self._numbers), kind, value]))
            self._unflushed = True

    def flush(self) -> None:
        """Airflow's Kubernetes provider holds each line back until it has seen the next."""
        with self._turn:
            if self._unflushed:
                _print(f"{FRAME}[]")
            self._unflushed = False


def _print(text: str) -> None:
    # If nobody reads any more, there are still queries to cancel.
    with suppress(OSError):
        print(text, flush=True)


def _reader(folder: Path) -> Callable[[str], bytes]:
    if INBOX not in os.environ:
        return lambda name: (folder / name).read_bytes()
    import boto3

    s3 = boto3.client("s3")
    bucket, _, prefix = os.environ[INBOX].partition("/")
    return lambda name: s3.get_object(Bucket=bucket, Key=f"{prefix}/{name}")["Body"].read()


def _await_job(link: Link, stop: threading.Event) -> Any:
    deadline = time.monotonic() + WAIT
    while not (order := link.receive("job")):
        link.flush()
        time.sleep(0.2)
        if stop.is_set() or time.monotonic() > deadline:
            sys.exit("No job has arrived. Only an Airflow task with `runner=` can run this image.")
    return order


def main() -> int:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with tempfile.TemporaryDirectory() as scratch:
        link = Link(Path(scratch))
        link.receive("job")  # a container that cannot read its inbox fails before it greets
        link.greet()
        order = _await_job(link, stop)
        for name, text in order.pop("library").items():
            path = link.folder / "weirline" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        sys.path.insert(0, scratch)
        from weirline.containers.supervisor import supervise

        status = supervise(link, stop, **order)
        link.send("exit", status)
    return 0 if status == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
