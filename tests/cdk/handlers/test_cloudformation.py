"""CloudFormation gets an answer, whatever happens."""

import subprocess
import sys
import threading

import pytest

from weirline.cdk.handlers import bucket


@pytest.mark.parametrize("action", ["Create", "Update"])
def test_a_failure_is_answered_with_its_cause_and_keeps_the_id(aws, send, action):
    properties = {"Bucket": "none", "AssetBucket": "missing", "AssetKey": "x.zip"}
    answer = send(action, "Release", properties, PhysicalResourceId="as-before")
    assert (answer["Status"], answer["PhysicalResourceId"]) == ("FAILED", "as-before")
    assert "NoSuchBucket" in answer["Reason"]
    assert (answer["StackId"], answer["RequestId"]) == ("stack", "request")


def test_a_handler_that_cannot_be_imported_is_a_failure_too(send, monkeypatch):
    monkeypatch.setitem(sys.modules, bucket.__name__, None)
    assert "ModuleNotFoundError" in send("Create", "Bucket", {})["Reason"]


def test_a_handler_that_hangs_is_answered_for_before_lambda_ends_it(send, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(bucket, "provide", lambda request: released.wait())
    answer = send("Create", "Bucket", {}, seconds=20.1)
    released.set()
    assert answer["Status"] == "FAILED"
    assert "Not finished" in answer["Reason"]


def test_a_long_reason_is_cut_to_what_cloudformation_takes(send, inbox, monkeypatch):
    def fail(request):
        raise ValueError("\x01\U0001f4a5" * 5_000)

    monkeypatch.setattr(bucket, "provide", fail)
    assert send("Create", "Bucket", {})["Status"] == "FAILED"
    assert inbox.sizes[0] < 3_000


def test_an_answer_that_is_not_taken_is_sent_again(succeed, inbox):
    inbox.refusals.append(503)
    succeed("Delete", "Release", {})
    assert len(inbox.bodies) == 2


@pytest.mark.parametrize(
    "kind",
    ["LogGroups", "ImageFiles", "Release", "AirflowUpdate", "LastSnapshot", "WarehouseSetup"],
)
def test_deleting_a_resource_touches_nothing(succeed, kind):
    """No AWS endpoint is up here, so any call would fail."""
    answer = succeed("Delete", kind, {}, stack="DELETE_IN_PROGRESS", PhysicalResourceId="id")
    assert answer["PhysicalResourceId"] == "id"


@pytest.mark.slow
def test_the_handlers_need_boto3_and_their_own_package_alone(tmp_path):
    from weirline.cdk.functions import library

    for name, content in library().items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    script = """
import boto3, importlib, pathlib, sys
before = set(sys.modules)
for path in pathlib.Path("weirline/cdk/handlers").glob("*.py"):
    module = importlib.import_module(f"weirline.cdk.handlers.{path.stem}")
    assert path.samefile(module.__file__)
added = {name.partition(".")[0] for name in sys.modules.keys() - before}
print(*sorted(added - sys.stdlib_module_names - {"boto3", "botocore"}))
"""
    printed = subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, text=True)
    assert printed.split() == ["weirline"]
