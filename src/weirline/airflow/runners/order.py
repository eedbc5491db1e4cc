"""What a container is told. `weirline.containers.supervisor` takes it from here."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import boto3
from airflow.sdk.log import redact  # type: ignore[attr-defined]

from weirline import shipped
from weirline.dbt.job import SECRET
from weirline.deployment import VARIABLE

PATIENCE = 60.0  # seconds without a pulse from the task, after which a container stops dbt


def order(job: str, env: Mapping[str, str], lent: dict[str, Any] | None) -> dict[str, Any]:
    files = shipped.PACKAGE.rglob("*.py")  # so that an upgrade needs no new image
    stack = {name: os.environ[name] for name in {VARIABLE} & os.environ.keys()}
    trusted = Path(os.environ.get("SSL_CERT_FILE", ""))
    return {
        "library": {str(f.relative_to(shipped.PACKAGE)): f.read_text("utf-8") for f in files},
        "job": job,
        "env": {**stack, **env, **_masked(job, env)},
        "credentials": lent,
        "authorities": trusted.read_text("utf-8") if trusted.is_file() else None,
        "patience": PATIENCE,
    }


def whereabouts(session: boto3.Session) -> dict[str, str]:
    """The variables that a container is started with, which say where AWS is."""
    found = {name: url for name, url in os.environ.items() if name.startswith("AWS_ENDPOINT_URL")}
    region = session.region_name or os.environ.get("AWS_REGION")
    return found | ({"AWS_DEFAULT_REGION": region} if region else {})


def credentials(session: boto3.Session) -> dict[str, Any] | None:
    """The worker's, which boto3 renews while they still have ten minutes left."""
    if (found := session.get_credentials()) is None:
        return None
    now = found.get_frozen_credentials()
    return {"AccessKeyId": now.access_key, "SecretAccessKey": now.secret_key, "Token": now.token}


def _masked(job: str, env: Mapping[str, str]) -> dict[str, str]:
    """A container has a log of its own, so the job must hide all that Airflow would have."""
    values = (*env.values(), *json.loads(job)["command"]["vars"].values())
    secrets = [v for v in values if isinstance(v, str) and "\0" not in v and redact(v) != v]
    return {f"{SECRET}_WEIRLINE_{number}": value for number, value in enumerate(secrets)}
