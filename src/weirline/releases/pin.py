"""A DAG run keeps the release that was live when its first dbt task started."""

import json
from datetime import UTC, datetime
from urllib.parse import quote

from weirline.aws import s3
from weirline.errors import WeirlineError
from weirline.releases import pointer


def run_prefix(dag_id: str, run_id: str, started: datetime | None) -> str:
    """The folder of one go at a DAG run.

    Airflow gives a run a new start when it is cleared after finishing, or deleted and made
    again, and at no other time. So those take the live release, and a retry keeps its own.
    """
    if started is None:
        raise WeirlineError(f"The run {run_id} of {dag_id} has not started, so it has no release.")
    return (
        f"runs/{quote(dag_id, '')}/{quote(run_id, '')}/{started.astimezone(UTC):%Y%m%dT%H%M%S%f}/"
    )


def pin(bucket: str, run: str, shape: str | None = None) -> str:
    """The release of the run at the prefix `run`. Of tasks that ask at once, one decides.

    A task of a drawn graph gives its `shape`, and is refused if the release draws another.
    """
    key = f"{run}release.json"
    while (found := s3.get(bucket, key)) is None:
        now = pointer.read(bucket)
        body = json.dumps({"release": now.live.release, "shapes": now.shapes}).encode()
        if s3.put_if(bucket, key, body, None):
            found = body, ""
            break
    pinned = json.loads(found[0])
    release: str = pinned["release"]
    if shape is not None and shape not in pinned["shapes"]:
        raise WeirlineError(
            f"The graph and the run disagree: this run uses release {release}, whose models and "
            "tests are not those drawn. A sync or a rollback changed them as the run began or "
            "while it ran. Let it finish, then clear it or start another."
        )
    return release
