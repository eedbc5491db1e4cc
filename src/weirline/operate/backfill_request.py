"""Have Airflow make a backfill once, whatever becomes of the call.

Airflow first stores a backfill, and then makes all of its runs in one transaction. That can outlast
the 10 s after which MWAA ends a call, and Airflow then goes on with nobody listening. So a call
that fails says nothing of what was made, and is repeated only when Airflow shows that nothing was.
"""

import time
from dataclasses import dataclass
from datetime import datetime

from botocore.exceptions import BotoCoreError, ClientError

from weirline.errors import BadInput, WeirlineError
from weirline.operate import rest, runs
from weirline.operate.rest import Json
from weirline.progress import say, several

CALLS = 5
PAUSE = 3  # seconds between looks at Airflow
LOOKS_FOR_BACKFILL = 5  # A call may wait in a busy web server before its backfill is stored.
# The scheduler closes a backfill that has no runs after two minutes, even while they are being
# made. So only a wait much longer than that shows that the web server has dropped them.
LOOKS_FOR_RUNS = 200

_FAILURES = (WeirlineError, BotoCoreError, ClientError)


def listed(dag_id: str) -> list[Json]:
    return list(rest.pages("/backfills", "backfills", dag_id=dag_id))


def under_way(dag_id: str, backfill: Json) -> WeirlineError:
    return WeirlineError(
        f"{dag_id} has a backfill under way, from {backfill['from_date']} to "
        f"{backfill['to_date']}. Let it end, or cancel it in the Airflow UI."
    )


@dataclass
class Request:
    body: Json
    dry_run: Json  # Airflow's answer to the same body, which lists the dates that will run
    earlier: list[Json]  # the DAG's backfills that are not this one
    deadline: float | None  # by `time.monotonic`

    def make(self) -> int:
        """Return the backfill's id, once its runs exist."""
        before = self._run_states()
        for _ in range(CALLS):
            try:
                return int(rest.call_once("POST", "/backfills", body=self.body)["id"])
            except _FAILURES as error:
                if _is_refusal(error):
                    raise
                failure = error
            say("The call ended with no answer. Looking for the backfill in Airflow")
            if backfill := self._find():
                say(f"Airflow has stored backfill {backfill['id']}. Waiting for its runs")
                if self._gets_runs(backfill, before):
                    return int(backfill["id"])
                self.earlier.append(backfill)
            say("Airflow has made no run, so it is asked again")
        raise WeirlineError(
            f"Airflow made no run of {self.body['dag_id']} in {CALLS} calls. "
            f"See `weirline status`. The last call failed so: {failure}"
        )

    def _find(self) -> Json | None:
        """The backfill that the call stored, if any."""
        known = {backfill["id"] for backfill in self.earlier}
        for _ in range(LOOKS_FOR_BACKFILL):
            new = [backfill for backfill in self._backfills() if backfill["id"] not in known]
            if ours := next(filter(self._is_as_asked, new), None):
                return ours
            if theirs := next((each for each in new if not each["completed_at"]), None):
                raise under_way(self.body["dag_id"], theirs)
            self._pause()
        return None

    def _is_as_asked(self, backfill: Json) -> bool:
        dates = ("from_date", "to_date")
        settings = ("dag_run_conf", "reprocess_behavior", "max_active_runs")
        return all(_time(backfill[name]) == _time(self.body[name]) for name in dates) and all(
            (backfill[name] or None) == self.body[name] for name in settings
        )

    def _gets_runs(self, backfill: Json, before: dict[datetime, object]) -> bool:
        """Wait until each date has a new or a cleared run. False means that none ever will."""
        dates = {_time(run["logical_date"]) for run in self.dry_run["backfills"]}
        for _ in range(LOOKS_FOR_RUNS):
            states = self._run_states()
            made = {date for date in dates if states.get(date) != before.get(date)}
            if made == dates:
                return True
            self._pause()
        now = next((each for each in self._backfills() if each["id"] == backfill["id"]), None)
        # Cancelling a backfill pauses it, and one that was cancelled is not to be asked for again.
        if not made and (now is None or (now["completed_at"] and not now["is_paused"])):
            return False
        raise WeirlineError(
            f"Backfill {backfill['id']} of {self.body['dag_id']} still has {len(made):,} of its "
            f"{several(len(dates), 'run')}. "
            "See `weirline status`, and the backfill in the Airflow UI."
        )

    def _run_states(self) -> dict[datetime, object]:
        """By date, what changes when a run is cleared, even if it has since ended as before."""
        found = runs.search(
            self.body["dag_id"],
            logical_date_gte=self.body["from_date"],
            logical_date_lte=self.body["to_date"],
        )
        return {_time(run["logical_date"]): (run["state"], run.get("end_date")) for run in found}

    def _backfills(self) -> list[Json]:
        """A web server that is making many runs, or was restarted, may not answer for a while."""
        for _ in range(LOOKS_FOR_RUNS):
            try:
                return listed(self.body["dag_id"])
            except _FAILURES as error:
                if _is_refusal(error):
                    raise
            self._pause()
        raise WeirlineError(
            f"Airflow does not answer, and may have stored a backfill of {self.body['dag_id']}. "
            "See `weirline status`, and look in the Airflow UI before you ask again."
        )

    def _pause(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise WeirlineError(
                f"--timeout has passed, and Airflow may still be making the backfill of "
                f"{self.body['dag_id']}. Look in the Airflow UI before you ask again."
            )
        time.sleep(PAUSE)


def _is_refusal(error: Exception) -> bool:
    """Whether the call was understood and turned down. AWS names no error for a call it ends."""
    if isinstance(error, rest.AirflowError):
        return error.status in (401, 403, 404)
    return isinstance(error, BadInput | rest.Denied)


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text)
