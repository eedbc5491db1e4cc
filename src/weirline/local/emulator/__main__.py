"""ministack, with what the stack needs added. This package runs in the emulator's environment."""

import asyncio
import json
import os
import signal
from typing import Any

from hypercorn.asyncio import serve
from hypercorn.config import Config
from ministack import app as ministack
from ministack.core import lambda_runtime
from ministack.core.persistence import save_all
from ministack.services import cloudformation, sts

from weirline.local.emulator import call_log, mwaa, resources, signatures

SECRET = os.environ["AWS_SECRET_ACCESS_KEY"]
# S3 writes each object to disk as it arrives. The other services are saved by `keep_saving`.
READS = ("Get", "Describe", "List")
changed = asyncio.Event()


async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["type"] != "http":
        if scope["type"] == "lifespan":
            await ministack.app(scope, receive, send)
        return
    method, path = scope["method"], scope["path"]
    url = (scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1")
    headers = [(name.decode(), value.decode("latin-1")) for name, value in scope["headers"]]
    sent = dict(headers)
    # An object for S3 streams through. Any other call is named, and signed, in its body.
    held: list[dict[str, Any]] = []
    if method == "POST" or signatures.PAYLOAD_HASH not in sent:
        while not held or held[-1].get("more_body"):
            held.append(await receive())
    body = b"".join(message.get("body", b"") for message in held)
    # A custom resource answers unsigned, as on AWS, at an address that only it was told.
    answers = method == "PUT" and path.startswith("/_ministack/cfn-response/")
    if not answers and not signatures.is_signed(SECRET, method, url, headers, body):
        await refuse(send, as_json="json" in sent.get("content-type", ""))
        return
    call_log.note(method, url, headers, body)

    async def replay() -> Any:
        return held.pop(0) if held else await receive()

    await ministack.app(scope, replay, send)
    reads = sent.get("x-amz-target", "").rpartition(".")[2].startswith(READS)
    names_an_object = "/" in path.strip("/")
    if method not in ("GET", "HEAD") and not names_an_object and not reads:
        changed.set()


async def refuse(send: Any, *, as_json: bool) -> None:
    code, message = "SignatureDoesNotMatch", signatures.REFUSAL
    text = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    text = json.dumps({"__type": code, "message": message}) if as_json else text
    await send({"type": "http.response.start", "status": 403})
    await send({"type": "http.response.body", "body": text.encode()})


def deploying() -> bool:
    states = {stack["StackStatus"] for stack in cloudformation._stacks._data.values()}
    return any(state.endswith("_IN_PROGRESS") for state in states - {"REVIEW_IN_PROGRESS"})


def save() -> None:
    """A stack saved in the middle of a deploy would stay in progress for ever, so none is."""
    if not deploying():
        changed.clear()
        save_all(ministack._build_persistence_save_dict())


async def keep_saving() -> None:
    while await changed.wait():
        await asyncio.sleep(0.3)
        save()


def leave() -> None:
    save()
    os._exit(0)


async def main() -> None:
    resources.install()
    mwaa.install()
    call_log.name_lambda_roles(lambda_runtime)
    sts._gen_secret = lambda: SECRET  # for the roles that the CDK CLI assumes
    config = Config()
    config.bind = [f"127.0.0.1:{os.environ['GATEWAY_PORT']}"]
    config.keep_alive_timeout = 75
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, leave)
    await serve(application, config, shutdown_trigger=keep_saving)


asyncio.run(main())
