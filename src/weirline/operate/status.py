"""Prove that a deployed environment works, from MWAA's state down to its sources."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import boto3

from weirline.aws import s3
from weirline.config import LOCAL, Config
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.history import monitors
from weirline.history.timing import span
from weirline.operate import (
    dags,
    database_checks,
    erasure,
    load_dag,
    mwaa_state,
    repairs,
    rest,
)
from weirline.operate.checks import Check, Notice, attempt, refuse
from weirline.progress import several
from weirline.releases import layout, pointer, watching

# Whoever started a run of these has been told how it ended.
ATTENDED = (load_dag.DAG, repairs.DAG, database_checks.DAG)
MAX_FINDINGS = 10
RUNS_PER_PAGE = 100


def checks(
    config: Config, deployment: Deployment, sources: Iterable[Check] = ()
) -> Iterator[Check]:
    """`sources` are the checks that a source brings of its own."""
    env, stack = deployment.env, config.stack_name(deployment.env)
    flag = "" if env == LOCAL else f" --env {env}"
    scheduled = [feed.dag for feed in config.feeds(env)]
    yield attempt("stack", lambda: _stack(stack))
    yield from _of_mwaa(deployment.airflow_name)
    # A web server that is down takes long to say so, so it is asked only once.
    yield (server := attempt("web server", _version))
    if server.ok:
        yield attempt("heartbeats", lambda: _health(env))
        yield attempt("import errors", _import_errors)
        yield attempt("last run", lambda: _last_runs(flag, scheduled))
        yield from database_checks.checks(config, env, is_deployed=True)
    yield attempt("live release", lambda: _release(deployment.bucket, flag))
    yield from sources
    yield _monitors(deployment, flag)
    cleaned = attempt("personal data", lambda: erasure.check_all_clean(deployment.bucket, flag))
    if not cleaned.ok:
        yield cleaned
    # The laptop sends neither MWAA's metrics nor email.
    if env != LOCAL and (topic := deployment.alert_topic_arn):
        yield attempt("alarms", lambda: mwaa_state.alarms(topic))
        yield attempt("alerts", lambda: mwaa_state.subscribers(topic))


def _monitors(deployment: Deployment, flag: str) -> Check:
    """A finding is about the data, and must not fail the check that follows a deploy."""
    lines: list[str] = []

    def look() -> str:
        board = watching.board(deployment.bucket)
        lines.extend(f"{f.table} ({f.kind}): {f.sentence}" for f in board.findings[:MAX_FINDINGS])
        if len(board.findings) > MAX_FINDINGS:
            lines.append(f"`weirline monitors{flag}` lists all {len(board.findings):,}.")
        if deployment.env != LOCAL and board.tables and (silence := watching.silence(board)):
            lines.append(silence)
        return f"Nothing looks wrong in {several(len(board.tables), 'table')}."

    check = attempt("monitors", look)
    return Notice(check.check, True, "\n".join(lines)) if lines else check


def _of_mwaa(name: str) -> Iterator[Check]:
    yield attempt("MWAA", lambda: mwaa_state.state(mwaa_state.describe(name)))
    yield attempt("last update", lambda: mwaa_state.last_update(mwaa_state.describe(name)))
    yield attempt("installs", lambda: mwaa_state.installs(mwaa_state.describe(name)))
    yield attempt("UI", lambda: mwaa_state.ui(mwaa_state.describe(name)))


def _stack(name: str) -> str:
    (stack,) = boto3.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
    status = stack["StackStatus"]
    if status.endswith("_IN_PROGRESS"):
        raise WeirlineError(f"{name} is {status}. Wait for the deploy to end.")
    if "ROLLBACK" in status or "FAILED" in status:
        raise WeirlineError(
            f"{name} is {status}: the last deploy failed. Its events in CloudFormation's console "
            "give the cause. Mend that and deploy again."
        )
    return f"{name} is {status}."


def _version() -> str:
    try:
        return f"Airflow {rest.call('GET', '/version')['version']} answers."
    except rest.AirflowError as error:
        raise WeirlineError(f"{error}. Read the web server's log.") from None


def _health(env: str) -> str:
    health = rest.call("GET", "/monitor/health")
    # A part that has never run has no status.
    down = [part for part, found in health.items() if found and found["status"] != "healthy"]
    if down:
        fix = (
            "Read .weirline/*/logs/, then run `weirline down` and `weirline up`."
            if env == LOCAL
            else "Read its log group in CloudWatch. If memory ran out, raise airflow.class."
        )
        raise WeirlineError(f"No heartbeat from: {', '.join(down)}. {fix}")
    return f"Healthy: {', '.join(health)}."


def _import_errors() -> str:
    problems = [dags.describe(error) for error in dags.import_errors()]
    plugins = rest.call("GET", "/plugins/importErrors")["import_errors"]
    problems += [f"The plugin {one['source']} does not import: {one['error']}" for one in plugins]
    if problems:
        problems.append("Mend a DAG file and `weirline sync`. A missing package needs a deploy.")
    refuse(problems)
    return "None."


def _last_runs(flag: str, scheduled: Iterable[str]) -> str:
    """How each DAG's last finished run ended."""
    known = dags.listed()
    paused = [dag["dag_id"] for dag in known if dag["is_paused"]]
    problems = [
        f"{dag['dag_id']} failed. Its log is in the UI; `weirline run {dag['dag_id']}{flag}` "
        "runs it again and shows why."
        for dag in rest.pages("/dags", "dags", last_dag_run_state="failed")
        if dag["dag_id"] not in ATTENDED
    ]
    problems += [
        f"{dag} is paused. Run `weirline run {dag} --unpause{flag}`."
        for dag in scheduled
        if dag in paused
    ]
    last = [*_newest_runs("success"), *_newest_runs("failed")]
    if not last:
        first = known[0]["dag_id"] if known else "DAG_ID"
        raise WeirlineError(f"No run has ended yet. Start one with `weirline run {first}{flag}`.")
    run = max(last, key=lambda run: datetime.fromisoformat(run["end_date"]))
    exists = any(dag["dag_id"] == run["dag_id"] for dag in known)
    if run["state"] == "failed" and exists and not problems and run["dag_id"] not in ATTENDED:
        # Its DAG's next run has begun, which hides it from the filter above.
        problems.append(f"{run['dag_id']} failed in {run['dag_run_id']}. Its log is in the UI.")
    refuse(problems)
    failed = "failed" if exists else "(since removed) failed"
    outcome = "succeeded" if run["state"] == "success" else failed
    note = f" Paused: {', '.join(paused)}." if paused else ""
    return f"{run['dag_id']} {outcome} {ago(datetime.fromisoformat(run['end_date']))}.{note}"


def _newest_runs(state: str) -> list[Any]:
    """The monitors' runs prove nothing of a team's DAGs, so they count only if they fill a page."""
    asked = {"order_by": "-end_date", "limit": RUNS_PER_PAGE, "state": state}
    found = rest.call("GET", "/dags/~/dagRuns", asked)["dag_runs"]
    ended = [run for run in found if run["end_date"]]
    theirs = [run for run in ended if run["dag_id"] != monitors.DAG]
    return theirs if theirs or len(found) < RUNS_PER_PAGE else ended


def _release(bucket: str, flag: str) -> str:
    live = pointer.read(bucket).live
    there = {item["Key"] for item in s3.listing(bucket, layout.PREFIX + live.release)}
    if layout.PREFIX + layout.release_file(live.release) not in there:
        raise WeirlineError(
            f"Release {live.release} is missing from the bucket. Run `weirline rollback{flag}`, "
            f"then `weirline sync{flag}`."
        )
    when = ago(datetime.fromisoformat(live.at))
    return f"{live.release}, with {several(live.models, 'model')}, by a {live.by} {when}."


def ago(moment: datetime) -> str:
    return f"{span(datetime.now(UTC) - moment)} ago"
