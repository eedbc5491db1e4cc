"""The entry point for the stack's custom resources, which always gives CloudFormation an answer.

Without one, a deploy hangs until its time-out, and so does the rollback that follows.
"""

import importlib
import json
import re
import time
import traceback
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Protocol

import boto3

# Each is imported when asked for, so that a failure to import is reported like any other.
HANDLERS = {
    "Custom::Bucket": "bucket.provide",
    "Custom::LogGroups": "log_groups.provide",
    "Custom::ImageFiles": "publish.image",
    "Custom::Release": "publish.release",
    "Custom::AirflowUpdate": "publish.confirm_update",
    "Custom::LastSnapshot": "snapshots.last_of_cluster",
    "Custom::WarehouseChoice": "warehouse_setup.confirm_choice",
    "Custom::WarehouseSetup": "warehouse_setup.prepare",
    "Custom::UsageLimit": "usage_limit.provide",
}
_SECONDS_TO_ANSWER = 20


class Context(Protocol):
    def get_remaining_time_in_millis(self) -> int: ...


@dataclass(frozen=True)
class Request:
    action: str  # Create, Update or Delete
    stack_id: str
    properties: dict[str, Any]  # CloudFormation sends numbers and booleans as text
    old_properties: dict[str, Any] = field(default_factory=dict)
    id: str = ""

    def stack_status(self) -> str:
        (stack,) = boto3.client("cloudformation").describe_stacks(StackName=self.stack_id)["Stacks"]
        return stack["StackStatus"]

    def rolling_back(self) -> bool:
        return self.action == "Update" and "ROLLBACK" in self.stack_status()


@dataclass(frozen=True)
class Answer:
    attributes: dict[str, str] = field(default_factory=dict)
    id: str = ""  # a new id makes CloudFormation delete the old one, so by default it stays


def handle(event: dict[str, Any], context: Context) -> None:
    kept_id = event.get("PhysicalResourceId") or event["LogicalResourceId"]
    pool = ThreadPoolExecutor(1)
    seconds = context.get_remaining_time_in_millis() / 1000 - _SECONDS_TO_ANSWER
    work = pool.submit(_dispatch, event)
    try:
        answer = work.result(timeout=seconds)
        reply = {"Status": "SUCCESS", "Data": answer.attributes}
        kept_id = answer.id or kept_id
    except Exception as error:
        traceback.print_exc()
        reason = f"{type(error).__name__}: {error}"
        if not work.done():
            reason = f"Not finished after {seconds:.0f} s. Run the command again."
        # The whole reply may hold 4,096 bytes, and JSON spends up to 12 on any other character.
        reply = {"Status": "FAILED", "Reason": re.sub(r"[^ -~]", " ", reason[:1000])}
    pool.shutdown(wait=False)
    echoed = {key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")}
    _send(event["ResponseURL"], {**echoed, **reply, "PhysicalResourceId": kept_id})


def _dispatch(event: dict[str, Any]) -> Answer:
    module, name = HANDLERS[event["ResourceType"]].split(".")
    handler: Callable[[Request], Answer] = getattr(
        importlib.import_module(f".{module}", __package__), name
    )
    return handler(
        Request(
            event["RequestType"],
            event["StackId"],
            event["ResourceProperties"],
            event.get("OldResourceProperties", {}),
            event.get("PhysicalResourceId", ""),
        )
    )


def _send(url: str, reply: dict[str, object], tries: int = 3) -> None:
    # The address is signed for an empty content type.
    put = urllib.request.Request(
        url, json.dumps(reply).encode(), {"Content-Type": ""}, method="PUT"
    )
    try:
        urllib.request.urlopen(put, timeout=5).close()
    except OSError:
        if tries == 1:
            raise
        time.sleep(1)
        _send(url, reply, tries - 1)
