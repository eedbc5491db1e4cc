"""Trigger a DAG run, follow it to its end, and say why it failed.

Polling uses Airflow's `~` paths, which stay within MWAA's limit however long the ids are.
"""

import secrets
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from weirline.dbt.graph import BUILD_TASK
from weirline.dbt.job import STARTS_AT_DATE
from weirline.errors import BadInput, WeirlineError
from weirline.operate import dags, periods, rest, task_logs
from weirline.operate.rest import Json
from weirline.progress import say

ENDED = ("success", "failed")
WORTH_A_LINE = ("success", "failed", "up_for_retry", "skipped", "upstream_failed")
LOGS_READ = 5  # of the failed tasks
TASKS_NAMED = 30  # a larger run shows counts, and names its failures only
QUIET_SECONDS = 45
OUTAGE_SECONDS = 600  # for which a run is followed through a web server that does not answer


@dataclass(frozen=True)
class Run:
    dag_id: str
    run_id: str
    state: str
    seconds: float
    tasks: dict[str, str | None]
    errors: dict[str, str] = field(default_factory=dict)  # empty where the log was not read

    def check(self) -> Self:
        """This run, if it succeeded."""
        if self.state != "success":
            raise WeirlineError(self.explain())
        return self

    def explain(self) -> str:
        reasons = [f"{task}: {why}" for task, why in self.errors.items() if why]
        if unread := [task for task, why in self.errors.items() if not why]:
            reasons.append(f"Also failed: {', '.join(unread)}")
        return "\n".join([f"{self.dag_id} failed ({self.run_id}).", *reasons])

    def summary(self) -> Json:
        return {"state": self.state, "seconds": self.seconds, "tasks": self.tasks}

    def result(self, task_id: str, key: str = "return_value") -> Any:
        """What a task put in XCom."""
        task = rest.route("dags", self.dag_id, "dagRuns", self.run_id, "taskInstances", task_id)
        path = task + rest.route("xcomEntries", key)
        return rest.call("GET", path, {"deserialize": True})["value"]

    def refusal(self, task_id: str) -> str | None:
        """A task of weirline's leaves this in XCom when it fails for what a person asked."""
        if self.state == "success":
            return None
        try:
            return str(self.result(task_id, "refused"))
        except rest.AirflowError as error:
            if error.status != 404:
                raise
            return None

    def set_note(self, note: str) -> None:
        """Replace the Markdown that Airflow shows with the run."""
        path = rest.route("dags", self.dag_id, "dagRuns", self.run_id)
        rest.call("PATCH", path, {"update_mask": "note"}, {"note": note})

    def log(self, task_id: str) -> str:
        """The log of a task's last try."""
        return task_logs.text(_tasks(self.dag_id, self.run_id)[task_id])


def run(
    dag_id: str,
    *,
    date: str | None = None,
    conf: Json | None = None,
    unpause: bool = False,
    timeout: float | None = None,
) -> Run:
    """Run a DAG to its end, now or for `date`. A date that has been run is run again."""
    dag = dags.current(dag_id)
    now = datetime.now(UTC)
    period = periods.Period(now, None) if date is None else periods.period(date, dag, now)
    unpause_or_refuse(dag, unpause)
    own = {STARTS_AT_DATE: True} if date and periods.is_bare(dag) else {}
    return follow(dag_id, _trigger(dag_id, period, conf or {}, own, now), timeout)


def unpause_or_refuse(dag: Json, unpause: bool) -> None:
    if dag["is_paused"]:
        if not unpause:
            raise WeirlineError(
                f"{dag['dag_id']} is paused, so a run would wait for ever. "
                "With --unpause it runs, and its schedule starts too."
            )
        rest.call("PATCH", rest.route("dags", dag["dag_id"]), body={"is_paused": False})


def start_at_their_dates(earlier: list[Json]) -> bool:
    """Of a bare schedule's runs, those that Airflow made end at their dates, and go on doing so."""
    if all((run["conf"] or {}).get(STARTS_AT_DATE) for run in earlier):
        return True
    say("Under this schedule, dbt's interval in a scheduled run is the period before its date")
    return False


def follow(dag_id: str, run_id: str, timeout: float | None = None) -> Run:
    began = changed_at = time.monotonic()
    listed_at = began - 1
    states: dict[str, str | None] = {}
    while True:
        now = time.monotonic()
        found = next(iter(search(dag_id, run_id_prefix_pattern=run_id)), None)
        if found is None:
            raise WeirlineError(f"The run {run_id} of {dag_id} was deleted.")
        ended = found["state"] in ENDED
        # Listing tasks costs the web server far more than reading the run.
        if ended or now - listed_at > 2 + len(states) / 50:
            tasks, listed_at = _tasks(dag_id, run_id), now
            before, states = states, {name: task["state"] for name, task in tasks.items()}
            if states != before:
                changed_at = now
                _report(tasks, before)
        if ended:
            break
        if timeout is not None and now - began > timeout:
            raise WeirlineError(
                f"{dag_id} is still {found['state']} after {timeout:.0f} s, and goes on in Airflow."
            )
        if now - changed_at > QUIET_SECONDS:
            changed_at = now
            say(f"  still {found['state']} after {now - began:.0f} s{_hindrance(found)}")
        time.sleep(min(3, max(0.4, (now - began) / 20)))
    seconds = round(time.monotonic() - began, 2)
    failed = _causes(tasks, found)
    errors = {name: task_logs.why_failed(tasks[name]) for name in failed[:LOGS_READ]}
    errors |= dict.fromkeys(failed[LOGS_READ:], "")
    return Run(dag_id, run_id, found["state"], seconds, states, errors)


_through_an_outage = retry(
    retry=retry_if_exception(lambda e: isinstance(e, rest.AirflowError) and e.status >= 500),
    wait=wait_fixed(3),
    stop=stop_after_delay(OUTAGE_SECONDS),
    before_sleep=lambda _: say("  Airflow's web server does not answer. Waiting for it"),
    reraise=True,
)


@_through_an_outage
def search(dag_id: str, **filters: object) -> list[Json]:
    """The DAG's runs that match. Airflow's patterns also match longer ids, so those are dropped."""
    found = rest.pages("/dags/~/dagRuns", "dag_runs", dag_id_prefix_pattern=dag_id, **filters)
    run_id = filters.get("run_id_prefix_pattern")
    return [run for run in found if run["dag_id"] == dag_id and run_id in (None, run["dag_run_id"])]


def _trigger(dag_id: str, period: periods.Period, conf: Json, own: Json, now: datetime) -> str:
    run_id = f"cli__{now:%Y%m%dT%H%M%S}_{secrets.token_hex(2)}"
    # Dated at the start of a period that has not ended, this run would replace the scheduled one.
    logical_date = (now if period.end and period.end > now else period.start).isoformat()
    body: Json = {"dag_run_id": run_id, "logical_date": logical_date, "conf": conf | own}
    covering = ""
    if period.end:
        body["data_interval_start"] = period.start.isoformat()
        body["data_interval_end"] = period.end.isoformat()
        covering = f" from {period.start:%F %R} to {period.end:%F %R %Z}"
    try:
        rest.call("POST", rest.route("dags", dag_id, "dagRuns"), body=body)
    except rest.AirflowError as error:
        if error.status != 409:
            raise
        # Airflow keeps one run per date. The one in the way may be ours, if the call was repeated.
        earlier = search(dag_id, logical_date_gte=logical_date, logical_date_lte=logical_date)
        if not earlier:
            raise
        run_id = earlier[0]["dag_run_id"]
        if own:
            start_at_their_dates(earlier)
        if conf and conf | own != (earlier[0]["conf"] or {}) | own:
            raise BadInput(
                f"{run_id} has that date and other conf, which a rerun keeps. "
                "Leave out --date or --conf, or delete that run in the UI."
            ) from None
        if earlier[0]["state"] in ENDED and run_id != body["dag_run_id"]:
            say(f"{dag_id} has already run for that date, so its run is cleared")
            again = {"dry_run": False, "only_failed": False, "run_on_latest_version": True}
            rest.call("POST", rest.route("dags", dag_id, "dagRuns", run_id, "clear"), body=again)
    say(f"Running {dag_id}{covering} ({run_id})")
    return run_id


@_through_an_outage
def _tasks(dag_id: str, run_id: str) -> dict[str, Json]:
    """The run's task instances by name. A mapped one is named `task[index]`."""
    found: list[Json] = []
    while True:
        wanted = {"dag_ids": [dag_id], "dag_run_ids": [run_id], "order_by": "id"}
        paging = {"page_offset": len(found), "page_limit": rest.PAGE}
        page = rest.call("POST", "/dags/~/dagRuns/~/taskInstances/list", body=wanted | paging)
        found += page["task_instances"]
        if not page["task_instances"] or len(found) >= page["total_entries"]:
            break
    return {
        task["task_id"] + (f"[{task['map_index']}]" if task["map_index"] >= 0 else ""): task
        for task in found
    }


def _causes(tasks: dict[str, Json], run: Json) -> list[str]:
    """The failed tasks, first to last, but for those that repeat another of their group."""
    ranks = {"DbtGroupOperator": 0, "DbtNode": 1, "DbtVerdict": 2}
    failed = {name: task for name, task in tasks.items() if task["state"] == "failed"}
    groups = {
        name: task["task_id"].removesuffix(BUILD_TASK)
        for name, task in tasks.items()
        if task.get("operator") == "DbtGroupOperator"
    }
    for driver, prefix in groups.items():
        own = {
            name: ranks[task["operator"]]
            for name, task in failed.items()
            if name.startswith(prefix) and task["operator"] in ranks
            if task["map_index"] == tasks[driver]["map_index"]
        }
        # A driver that was not cleared with the rest has only an old error to tell.
        if len(own) > 1 and (tasks[driver]["end_date"] or "") < (run["start_date"] or ""):
            own[driver] = len(ranks)
        first = min(own.values(), default=0)
        failed = {name: task for name, task in failed.items() if own.get(name, first) == first}
    return sorted(failed, key=lambda name: failed[name]["end_date"] or "")


def _report(tasks: dict[str, Json], before: dict[str, str | None]) -> None:
    many = len(tasks) > TASKS_NAMED
    for name, task in sorted(tasks.items(), key=lambda pair: pair[1]["end_date"] or ""):
        state = task["state"]
        if state == before.get(name) or state not in WORTH_A_LINE:
            continue
        if state == "up_for_retry":
            say(f"  {name}: will be retried. {task_logs.why_failed(task)}")
        elif state == "failed" or not many:
            say(
                f"  {name}: {state}" + (f" in {task['duration']:.1f} s" if task["duration"] else "")
            )
    if many:
        counts = Counter(task["state"] or "waiting" for task in tasks.values())
        say("  " + ", ".join(f"{count} {state}" for state, count in sorted(counts.items())))


@_through_an_outage
def _hindrance(run: Json) -> str:
    if rest.call("GET", "/monitor/health")["scheduler"]["status"] != "healthy":
        return ": the scheduler is down. See `weirline status`."
    if rest.call("GET", rest.route("dags", run["dag_id"]))["is_paused"]:
        return ": the DAG has been paused."
    if run["state"] == "queued" and search(run["dag_id"], state="running"):
        return ": an earlier run has not ended."
    return ""
