"""The task that does the work of `restore`, `undo`, `forget` and `orphans --drop`."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from weirline.airflow import interval, published
from weirline.airflow.alerts import REFUSED_KEY
from weirline.airflow.base_operator import attempt_of, mapping
from weirline.airflow.loading import Loads, drop_versions
from weirline.aws import s3
from weirline.config import sources
from weirline.dbt.command import Command
from weirline.dbt.job import Job, Restore
from weirline.deployment import Deployment
from weirline.errors import BadInput
from weirline.releases import layout

if TYPE_CHECKING:
    from weirline.sources.loader import Loader


class RepairOperator(Loads):
    def execute(self, context: Context) -> Any:
        params: Any = context["params"]
        actions: dict[str, Callable[..., Any]] = {
            "restore": self._restore,
            "undo": self._undo,
            "forget": self._forget,
            "drop": self._drop,
        }
        try:
            return actions[params["action"]](context, **params["arguments"])
        except (AirflowFailException, BadInput) as error:
            # The person who asked hears of it, so this key keeps the team's alert back.
            context["ti"].xcom_push(REFUSED_KEY, str(error))
            raise AirflowFailException(str(error)) from None

    def _restore(self, context: Context, select: list[str], run: str | None) -> list[Any]:
        from weirline.dbt.run import run as run_job

        given = json.loads((published.folder() / layout.INPUTS).read_bytes())
        command = Command("build", tuple(select), vars=mapping("vars", given["vars"]))
        job = Job(
            command,
            attempt=attempt_of(context, self.retries),
            test_first=True,
            restore=Restore(run),
        )
        env = interval.variables(context["dag_run"], self.dag.timetable) | given["env"]
        result = run_job(job, env=env, on_line=lambda line: self.log.info("%s", line.text))
        if result.permanent:
            raise BadInput(result.error)
        return list(map(json.loads, result.check().output))

    def _undo(
        self, context: Context, table: str, load: int, text: list[str], clean_runs: dict[str, str]
    ) -> dict[str, Any]:
        from weirline.releases import kept_versions
        from weirline.sources.outcome import counts

        # This is asked first, so that a failure to answer cannot hide an undo that is done.
        restorable = kept_versions.restorable(Deployment.current().warehouse, clean_runs)
        with self._loader(table := sources.table_name(table)) as opened:
            opened.undo(load, text)
        self.announce(context, table, counts(opened.outcome))
        notes = [
            line for line in self.said.getvalue().splitlines() if line.startswith("The column")
        ]
        return {"rows": opened.outcome.rows or 0, "notes": notes, "restorable": restorable}

    def _forget(self, context: Context, table: str, request: str) -> dict[str, int]:
        """The values are in the bucket, since Airflow keeps and shows a run's arguments."""
        from weirline.sources.outcome import counts
        from weirline.sources.personal import forgetting, old_versions

        table, bucket = sources.table_name(table), Deployment.current().bucket
        if not (found := s3.get(bucket, old_versions.request_key(table, request))):
            raise BadInput("The command has ended, and its request is gone. Run it again.")
        where = json.loads(found[0])
        with self._loader(table) as opened:
            done = forgetting.forget(opened, where, drop_versions)
        if where:
            self.announce(context, table, counts(opened.outcome))
        return asdict(done)

    @contextmanager
    def _loader(self, table: str) -> Iterator["Loader"]:
        """A copy's source is not read meanwhile."""
        from weirline.sources import loader
        from weirline.sources.copies import run

        deployment = Deployment.current()
        with self.opened(table) as log, ExitStack() as held:
            if log.summary.is_copy:
                held.enter_context(
                    run.locked(deployment.bucket, table.partition(".")[0], "a repair")
                )
            yield held.enter_context(loader.opened(log, deployment.warehouse))

    def _drop(self, context: Context, tables: list[str]) -> dict[str, str | None]:
        from weirline.releases import dropping

        return dropping.drop(Deployment.current(), tables)
