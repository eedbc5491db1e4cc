"""The image's entry point. It is the only file of weirline there, so it imports no other.

A container and its task talk through a mailbox: a prefix in the bucket, or for Docker a folder.
The container leaves a new public key there. The task answers with the job, its variables and
weirline's own code, encrypted for that key, so nothing that stores or carries them can read them.
"""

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

import boto3
from botocore.exceptions import ClientError
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

PROTOCOL = 2  # raise it when an image built earlier would no longer do
MAILBOX = "WEIRLINE_INBOX"  # "bucket/prefix", or "/folder"
POLL = 0.25  # seconds between looks at the mailbox
WAIT = 300  # seconds for the job to arrive in

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class Mailbox:
    """One end of the exchange. `read` gives None for a name that is not there."""

    def __init__(
        self, read: Callable[[str], bytes | None], write: Callable[[str, bytes], object]
    ) -> None:
        self.read, self.write = read, write
        self._private = X25519PrivateKey.generate()
        self.key = self._private.public_key().public_bytes_raw().hex()
        self.peer = ""  # the other end's key

    def send(self, name: str, value: object) -> None:
        public = X25519PublicKey.from_public_bytes(bytes.fromhex(self.peer))
        self.write(name, _SUITE.encrypt(zlib.compress(json.dumps(value).encode()), public))

    def receive(self, name: str) -> Any:
        """What the other end last sent under this name, or None if it is absent or half written."""
        with suppress(InvalidTag):
            if sealed := self.read(name):
                return json.loads(zlib.decompress(_SUITE.decrypt(sealed, self._private)))
        return None


def in_folder(folder: Path) -> Mailbox:
    def read(name: str) -> bytes | None:
        return (folder / name).read_bytes() if (folder / name).exists() else None

    def write(name: str, content: bytes) -> None:
        (folder / "partial").write_bytes(content)
        (folder / "partial").replace(folder / name)

    folder.mkdir(parents=True, exist_ok=True)
    return Mailbox(read, write)


def in_bucket(place: str) -> Mailbox:
    s3 = boto3.Session().client("s3")
    bucket, _, prefix = place.partition("/")

    def read(name: str) -> bytes | None:
        try:
            return s3.get_object(Bucket=bucket, Key=f"{prefix}/{name}")["Body"].read()
        except ClientError as error:
            # To a role that may not list the bucket, a missing object looks like a refusal.
            if error.response["Error"]["Code"] in ("NoSuchKey", "AccessDenied"):
                return None
            raise

    def write(name: str, content: bytes) -> None:
        s3.put_object(Bucket=bucket, Key=f"{prefix}/{name}", Body=content)

    return Mailbox(read, write)


def _greet(stop: threading.Event) -> tuple[Mailbox, Any]:
    if not (place := os.environ.get(MAILBOX)):
        sys.exit("Only an Airflow task with `runner=` can run this image.")
    mailbox = in_folder(Path(place)) if place.startswith("/") else in_bucket(place)
    try:
        mailbox.write("hello", json.dumps({"protocol": PROTOCOL, "key": mailbox.key}).encode())
        if not mailbox.read("hello"):
            sys.exit(f"This container needs s3:GetObject on s3://{place}/.")
    except ClientError as error:
        sys.exit(f"This container needs s3:PutObject on s3://{place}/. {error}")
    deadline = time.monotonic() + WAIT
    while not (request := mailbox.receive("job")):
        if stop.wait(POLL) or time.monotonic() > deadline:
            sys.exit("No job has arrived.")
    mailbox.peer = request.pop("key")
    return mailbox, request


def main() -> int:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    mailbox, request = _greet(stop)
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in request.pop("library").items():
            path = Path(scratch, "weirline", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        sys.path.insert(0, scratch)
        from weirline.containers.in_container import run

        status = run(mailbox, Path(scratch), stop, **request)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Python drops its handlers as it exits
    return 0 if status == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
