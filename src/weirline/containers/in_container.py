"""Run a job in the container as a worker would, for as long as its task lives."""

import hmac
import itertools
import json
import os
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from weirline.dbt.runner import handler
from weirline.warm import client

if TYPE_CHECKING:
    from weirline.containers.entry import Mailbox

# boto3 would prefer any of these to the worker's credentials.
_OWN_IDENTITY = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"),
    *("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_"),
)
# boto3 asks again for credentials with under 15 minutes left, and insists under 10.
_LOAN = timedelta(minutes=12)


def run(
    mailbox: "Mailbox",
    folder: Path,
    stop: threading.Event,
    *,
    job: str,
    env: dict[str, str],
    credentials: dict[str, str] | None,
    authorities: str | None,
    patience: float,
) -> int | None:
    """Return the job's status. It is stopped after `patience` seconds with no heartbeat."""
    own = dict(os.environ)
    if credentials:
        own = {name: value for name, value in own.items() if not name.startswith(_OWN_IDENTITY)}
        own |= _lend(credentials)
    if authorities:
        (trusted := folder / "authorities.pem").write_text(authorities, encoding="utf-8")
        own["SSL_CERT_FILE"] = str(trusted)
    heard = time.monotonic()
    output: SimpleQueue[str | dict[str, Any]] = SimpleQueue()

    def listen() -> None:
        nonlocal heard
        last = None
        while not stop.wait(patience / 12):
            with suppress(Exception):  # whatever the cause, silence that lasts stops the job
                if (beat := mailbox.receive("heartbeat")) and beat["number"] != last:
                    last, heard = beat["number"], time.monotonic()
                    if credentials:
                        credentials.update(beat["credentials"])

    def watch() -> None:
        while not stop.wait(0.2):
            if time.monotonic() - heard > patience:
                why = f"Stopping: nothing has come from the Airflow task for {patience:g} s."
                output.put(why)
                stop.set()
                print(why, flush=True)

    sender = threading.Thread(target=_send, args=(mailbox, output), daemon=True)
    sender.start()
    for target in (listen, watch):
        threading.Thread(target=target, daemon=True).start()
    status = client.run(handler(env), job, output.put, env=own | env, warm=False, stop=stop)
    output.put({"status": status})
    sender.join(patience)
    return status


def _send(mailbox: "Mailbox", output: SimpleQueue[str | dict[str, Any]]) -> None:
    """Send the job's lines in numbered batches, the last of them with its status."""
    for number in itertools.count():
        taken = [output.get()]
        taken += [output.get() for _ in range(output.qsize())]
        batch = {"lines": [line for line in taken if isinstance(line, str)]}
        batch |= next((end for end in taken if isinstance(end, dict)), {})
        while True:
            try:
                mailbox.send(f"output-{number}", batch)
                break
            except Exception as error:  # dbt goes on meanwhile
                print(f"The job's output could not be sent: {error}", flush=True)
                time.sleep(1)
        if "status" in batch:
            return
        time.sleep(0.2)


def _lend(credentials: dict[str, str]) -> dict[str, str]:
    """Serve credentials as ECS does, so that a long job gets each renewal and no file holds one."""
    token = os.urandom(16).hex()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            given = self.headers.get("Authorization", "")
            allowed = hmac.compare_digest(given.encode(), token.encode())
            self.send_response(200 if allowed else 403)
            self.end_headers()
            if allowed:
                until = {"Expiration": (datetime.now(UTC) + _LOAN).isoformat()}
                self.wfile.write(json.dumps(credentials | until).encode())

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://127.0.0.1:{server.server_port}/",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN": token,
    }
