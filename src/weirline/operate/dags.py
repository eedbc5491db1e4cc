"""Find a DAG in Airflow, once Airflow has read what was last published."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from weirline.aws import s3
from weirline.config import LOCAL
from weirline.config.fields import nearest
from weirline.deployment import Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.operate import rest
from weirline.operate.rest import Json
from weirline.progress import say
from weirline.releases import layout, pointer, publishing

# MWAA copies the DAG folder about every 30 s, and looks for new files in it as often.
COPIED_WITHIN = timedelta(seconds=45)
NOTICED_WITHIN = timedelta(seconds=150)
PATIENCE_SECONDS = 360
POLL_SECONDS = 1.5


def current(dag_id: str) -> Json:
    """Airflow's details of the DAG, as parsed from the files that were last published."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    announced = False
    while True:
        mark = pointer.read(Deployment.current().bucket).live.mark
        dag = _details(dag_id)
        if dag is None:
            _refuse_unless_files_are_unread(dag_id, mark)
        elif has_read(dag_id, mark):
            return dag
        else:
            # This only hurries the next parse, and conflicts if one is already asked for.
            with suppress(rest.AirflowError):
                rest.call("PUT", rest.route("parseDagFile", dag["file_token"]))
        if time.monotonic() > deadline:
            raise WeirlineError(
                f"Airflow has not read the published files of {dag_id} in {PATIENCE_SECONDS} s. "
                "`weirline status` shows whether its DAG processor is running."
            )
        if not announced:
            say("Waiting for Airflow to read the last change")
            publishing.finish(Deployment.current().bucket)  # in case a sync was cut off
            announced = True
        time.sleep(POLL_SECONDS)


def has_read(dag_id: str, mark: str) -> bool:
    """Whether the DAG's source, as Airflow last parsed it, is of that publication or of none."""
    source: str = rest.call("GET", rest.route("dagSources", dag_id))["content"] or ""
    return mark in source or pointer.MARK not in source


def listed() -> list[Json]:
    return list(rest.pages("/dags", "dags"))


def import_errors() -> list[Json]:
    return list(rest.pages("/importErrors", "import_errors"))


def describe(import_error: Json) -> str:
    last_lines = import_error["stack_trace"].strip().splitlines()[-3:]
    return f"{import_error['filename']} does not import:\n" + "\n".join(last_lines)


def _details(dag_id: str) -> Json | None:
    try:
        dag: Json = rest.call("GET", rest.route("dags", dag_id, "details"))
    except rest.AirflowError as error:
        if error.status == 404:
            return None
        raise
    return None if dag["is_stale"] or dag["has_import_errors"] else dag


def _refuse_unless_files_are_unread(dag_id: str, mark: str) -> None:
    recent = _recent_dag_files()
    errors = import_errors()
    sound = [dag for dag in listed() if not dag["has_import_errors"]]
    dags = {dag["dag_id"]: dag["relative_fileloc"] for dag in sound}
    copying = COPIED_WITHIN if Deployment.current().env != LOCAL else timedelta(seconds=2)
    failed_at = {error["filename"]: datetime.fromisoformat(error["timestamp"]) for error in errors}
    one_dag_of = {file: name for name, file in dags.items()}
    for file, changed in recent.items():
        if file in failed_at and failed_at[file] > changed + copying:
            continue
        if file not in one_dag_of or not has_read(one_dag_of[file], mark):
            return
    if _details(dag_id):
        return  # It was parsed while we looked.
    advice = nearest(dag_id, sorted(dags)) if dags else "`weirline sync` publishes dags/."
    message = f"Airflow has no DAG {dag_id!r} that it can run. {advice}"
    if errors:
        raise WeirlineError("\n".join([message, *map(describe, errors)]))
    raise BadInput(message)


def _recent_dag_files() -> dict[str, datetime]:
    """When each file changed that may hold a DAG which Airflow has yet to notice."""
    bucket = Deployment.current().bucket
    recent = {}
    for item in s3.listing(bucket, layout.DAGS):
        key, changed = item["Key"], item["LastModified"]
        if key.endswith(".py") and datetime.now(UTC) - changed < NOTICED_WITHIN:
            body, _ = s3.get(bucket, key) or (b"", "")
            # Airflow parses only the files that hold both of these words.
            if b"airflow" in body.lower() and b"dag" in body.lower():
                recent[key.removeprefix(layout.DAGS)] = changed
    return recent
