"""Messages to the stack's SNS topic: one for each failed run of any DAG, and the monitors'.

Email and Slack subscribe to that topic, so Airflow holds no webhook and waits for neither.
"""

import logging
import re
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import conf

from weirline.airflow import internals

if TYPE_CHECKING:
    from weirline.deployment import Deployment

ERROR_KEY = "error"
DBT_KEY = "dbt"
REFUSED_KEY = "refused"  # why a file of `weirline load` was refused
# With the link, a message fits one block of Slack's, which takes 3,000 characters.
BODY_LENGTH = 2000
ERROR_LENGTH = 500
SUBJECT_LENGTH = 99
REASONS = {
    "timed_out": "It ran for longer than its dagrun_timeout.",
    "all_tasks_deadlocked": "None of its remaining tasks could ever start.",
}

log = logging.getLogger(__name__)
_sender = ThreadPoolExecutor(max_workers=1, thread_name_prefix="weirline-alerts")
_announced: deque[tuple[str, str, int]] = deque(maxlen=1000)


@dataclass(frozen=True)
class Failure:
    task: str
    error: str | None = None
    dbt: Mapping[str, Any] | None = None  # a dbt operator's summary
    refused: bool = False  # a file that a person gave, who has been told why


def note_error(task_instance: Any, error: object) -> None:
    """In the task: Airflow keeps an error in the log alone, where the scheduler cannot see it."""
    if error is not None and task_instance.state == "failed":
        text = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else error
        task_instance.xcom_push(ERROR_KEY, internals.Masker().redact(str(text))[:ERROR_LENGTH])


def announce(run: Any, reason: str) -> None:
    """In the scheduler's loop and its transaction, so the work is handed to a thread."""
    # The scheduler fails a run again when its transaction is retried.
    failure = (run.dag_id, run.run_id, run.clear_number)
    if failure not in _announced:
        _announced.append(failure)
        _sender.submit(_publish, run.dag_id, run.run_id, reason)


def compose(
    env: str, dag_id: str, run_id: str, reason: str, failures: Sequence[Failure], base_url: str
) -> tuple[str, str]:
    """A subject that SNS accepts, and a message whose last line is the link."""
    subject = _subject(env, f"{dag_id} failed")
    lines = [f"Run {run_id} of {dag_id} failed in {env}. {REASONS.get(reason, '')}".rstrip(), ""]
    # Those that say why come first: a failed dbt build takes many silent tasks with it.
    for failure in sorted(failures, key=lambda each: not (each.dbt or each.error)):
        lines.append(f"Task {failure.task}")
        lines += [f"  {line}" for cause in _causes(failure) for line in cause.splitlines()]
    body = "\n".join(lines).rstrip()
    if len(body) > BODY_LENGTH:
        body = f"{body[:BODY_LENGTH]}…\n(Failed tasks in all: {len(failures)})"
    link = f"{base_url.rstrip('/')}/dags/{quote(dag_id, safe='')}/runs/{quote(run_id, safe='')}"
    return subject, f"{body}\n\n{link}"


def tell(deployment: "Deployment", title: str, text: str, path: str) -> None:
    """A message whose last line is the link to a page of Airflow's."""
    body = text if len(text) <= BODY_LENGTH else f"{text[:BODY_LENGTH]}…"
    _send(deployment, _subject(deployment.env, title), f"{body}\n\n{_base_url().rstrip('/')}{path}")


def _subject(env: str, title: str) -> str:
    """SNS takes one line of printable ASCII."""
    return re.sub(r"[^ -~]", "?", f"[{env}] {title}")[:SUBJECT_LENGTH]


def _causes(failure: Failure) -> list[str]:
    summary = failure.dbt or {}
    causes = [f"{node}: {error}" for node, error in summary.get("failed", {}).items()]
    causes += [f"Held back: {node}. {copy}" for node, copy in summary.get("held_back", {}).items()]
    causes += [summary["error"]] if summary.get("error") else []
    return causes or [failure.error or "It left no error: see its log."]


def _publish(dag_id: str, run_id: str, reason: str) -> None:
    try:
        from weirline.deployment import Deployment

        deployment = Deployment.current()
        failures = _failures(dag_id, run_id)
        if failures and all(failure.refused for failure in failures):
            return
        subject, message = compose(deployment.env, dag_id, run_id, reason, failures, _base_url())
        _send(deployment, subject, message)
    except Exception:
        log.exception("The alert for run %s of %s could not be sent", run_id, dag_id)


def _send(deployment: "Deployment", subject: str, message: str) -> None:
    import boto3
    from botocore.config import Config

    if deployment.alert_topic_arn:
        limits = Config(connect_timeout=5, read_timeout=10, retries={"mode": "standard"})
        # The default session is not safe to share with the scheduler's own thread.
        sns = boto3.Session().client("sns", config=limits)
        sns.publish(TopicArn=deployment.alert_topic_arn, Subject=subject, Message=message)


def _base_url() -> str:
    # MWAA's image sets no base_url, but has workers call the UI's own address.
    workers_call = conf.get("core", "execution_api_server_url", fallback="")
    return conf.get("api", "base_url", fallback="") or workers_call.partition("/execution")[0]


def _failures(dag_id: str, run_id: str) -> list[Failure]:
    """On an Airflow that is not tested, the alert names the run and none of its tasks."""
    if not internals.is_tested():
        return []
    failures = []
    keys = (ERROR_KEY, DBT_KEY, REFUSED_KEY)
    for (task, index), operator, xcoms in internals.failed_tasks(dag_id, run_id, keys):
        error, summary = xcoms.get(ERROR_KEY), xcoms.get(DBT_KEY)
        if operator == "DbtNode" and not error:
            continue  # the task that ran dbt tells its error, or it never ran
        failures.append(
            Failure(
                task if index < 0 else f"{task}[{index}]",
                error if isinstance(error, str) else None,
                summary if isinstance(summary, dict) else None,
                operator in ("RequestOperator", "RepairOperator") and REFUSED_KEY in xcoms,
            )
        )
    return failures
