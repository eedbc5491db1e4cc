"""The tasks of a source that is a database. They import its drivers only when they run."""

from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context

from weirline.airflow import assets
from weirline.airflow.loading import Loads, drop_versions
from weirline.airflow.published import settings
from weirline.deployment import Deployment
from weirline.errors import WeirlineError

MAX_TOLD = 20  # problems


class CopyOperator(Loads):
    def __init__(self, *, source: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.source = source

    def execute(self, context: Context) -> dict[str, Any]:
        from weirline.sources import freshness
        from weirline.sources.copies import run
        from weirline.sources.outcome import COUNTS

        deployment, params, ti = Deployment.current(), context["params"], context["ti"]
        source = settings().databases_in(deployment.env)[self.source]
        asked = run.Asked(params["accept"], params["check"], params["afresh"])
        with self.logging():
            done = run.copy(self.source, source, deployment, asked, drop_versions)
            if done.can_be_retried and ti.try_number <= ti.max_tries:
                raise WeirlineError("\n".join(done.problems[:MAX_TOLD]))
            freshness.publish(deployment.airflow_name, source.feed(self.source), timedelta())
        totals = {name: sum(rows[name] for rows in done.changed.values()) for name in COUNTS}
        # An earlier try may have committed, and died before it could tell.
        changed = dict.fromkeys(done.tables if ti.try_number > 1 else (), dict.fromkeys(COUNTS, 0))
        for table, rows in (changed := changed | done.changed).items():
            self.announce(context, table, rows)
        if changed:
            extra: dict[str, Any] = {"tables": len(changed), **totals}
            context["outlet_events"][assets.LOADED].add(assets.source_asset(self.source), extra)
        more = [f"And {len(done.problems) - MAX_TOLD:,} more."] * (len(done.problems) > MAX_TOLD)
        return {"tables": len(done.tables), **totals, "refused": done.problems[:MAX_TOLD] + more}


class LoginOperator(BaseOperator):
    """Try each database from where the copies run. It returns what is missing, and passes."""

    def execute(self, context: Context) -> dict[str, list[Any]]:
        from weirline.sources.copies import address, login

        deployment, found = Deployment.current(), {}
        for name, source in settings().databases_in(deployment.env).items():
            try:
                place = address.stored(deployment.secrets_prefix, source.connection)
                found[name] = [True, login.trial(place, source)]
            except WeirlineError as error:
                found[name] = [False, str(error)]
        return found
