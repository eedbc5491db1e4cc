"""The tasks that load a team's own data. They import the loader only when they run."""

import inspect
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from weirline.airflow import assets
from weirline.airflow.alerts import REFUSED_KEY
from weirline.airflow.published import settings
from weirline.config import LOCAL, sources
from weirline.deployment import Deployment
from weirline.errors import BadInput

if TYPE_CHECKING:
    from weirline.sources.log import Entry, Log


class _Said(io.StringIO):
    """Keeps the progress, and logs it. Airflow would log standard error as errors."""

    def write(self, text: str) -> int:
        sys.stdout.write(text)
        return super().write(text)


class Loads(BaseOperator):
    ui_color = "#d5e8f7"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.outlets = [*self.outlets, assets.LOADED]

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Progress goes to the task's log, and bad input is not retried."""
        from weirline.sources.outcome import explained

        self.said = _Said()
        try:
            with redirect_stderr(self.said), explained():
                yield
        except BadInput as error:
            raise AirflowFailException(str(error)) from None

    @contextmanager
    def opened(self, table: str) -> Iterator["Log"]:
        from weirline.sources.landing import Landing
        from weirline.sources.log import Log

        with self.logging():
            yield Log(Landing(Deployment.current().bucket), table)

    def announce(self, context: Context, table: str, rows: dict[str, int]) -> None:
        named = settings().sources_in(Deployment.current().env)
        names = {table, table.partition(".")[2], *(n for n in named if named[n].table == table)}
        for name in sorted(names):
            extra: dict[str, Any] = {"table": table, **rows}
            context["outlet_events"][assets.LOADED].add(assets.source_asset(name), extra)


class LoadOperator(Loads):
    """Land and load the rows that `fetch` yields, once for each run.

    `fetch` may take `cursor`, a dict that it changes and gets back in the next run, and any name
    of Airflow's context, such as `data_interval_start`. It may be, or return, a dlt source or
    resource, whose tables are named after `table`.
    """

    def __init__(
        self,
        *,
        table: str,
        fetch: Callable[..., Iterable[Any] | None],
        key: str | Sequence[str] = (),
        replace: bool = False,
        text: str | Sequence[str] = (),
        dates: str | None = None,
        exclude: str | Sequence[str] = (),
        hash: str | Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        self.table = sources.table_name(table)
        self.options = sources.options(key=key, text=text, dates=dates)
        self.fetch, self.replace = fetch, replace
        self.exclude, self.hash = sources.hidden(self.options.key, exclude, hash)
        super().__init__(**kwargs)

    def execute(self, context: Context) -> dict[str, int]:
        from weirline.sources import function
        from weirline.sources.outcome import counts
        from weirline.sources.personal.hiding import Hiding

        def on_loaded(table: str, entry: "Entry") -> None:
            if entry.files or entry.replace:
                self.announce(context, table, counts(entry))

        run, index = context["dag_run"], context["ti"].map_index
        owner = f"{run.dag_id}/{self.task_id}" + (f"/{index}" if index not in (None, -1) else "")
        # A run's start changes when it is cleared. Only rows that replace others may come again.
        attempt = str(run.start_date)
        id = f"{owner}/{run.run_id}/{attempt if self.options.key or self.replace else ''}"
        hiding = Hiding(self.exclude, self.hash, drop_versions)
        call = function.FetchCall(owner, id, attempt, self.options, self.replace, hiding)
        with self.opened(self.table) as log:
            fetch, warehouse = partial(self._call, context), Deployment.current().warehouse
            return counts(function.load(call, fetch, log, warehouse, on_loaded))

    def _call(self, context: Context, cursor: dict[str, Any]) -> Any:
        from weirline.sources.pages import is_dlt

        fetch: Any = self.fetch
        # A dlt resource can be called as well as iterated, and needs the call only for arguments.
        is_resource = is_dlt(fetch) and callable(fetch) and isinstance(fetch, Iterable)
        if not callable(fetch) or (is_resource and not fetch.requires_args):
            return fetch
        parameters = inspect.signature(fetch).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        offered = {**context, "cursor": cursor}
        given = {name: value for name, value in offered.items() if takes_all or name in parameters}
        for name, parameter in parameters.items():
            if is_dlt(parameter.default):  # as in `cursor=dlt.sources.incremental("id")`
                given.pop(name, None)
        return fetch(**given)


class SourceOperator(Loads):
    """Load what is new in a `[sources.NAME]`."""

    def __init__(self, *, source: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.source = source

    def execute(self, context: Context) -> dict[str, Any]:
        from weirline.sources import freshness, prefix
        from weirline.sources.outcome import counts

        deployment = Deployment.current()
        source = settings().sources_in(deployment.env)[self.source]
        assert source.table
        with self.opened(source.table) as log:
            done = prefix.follow(source, log, deployment.warehouse, drop_versions)
            # Without fresh_within the alarm only asks that runs go on.
            now, feed = datetime.now(UTC), source.feed(self.source)
            if newest := done.newest if feed.fresh_within else now:
                freshness.publish(deployment.airflow_name, feed, now - newest)
        rows = counts(done)
        # An earlier try may have committed, and died before it could tell.
        if done.changed or context["ti"].try_number > 1:
            self.announce(context, source.table, rows)
        return {"files": done.files, **rows, "refused": done.refused}


class RequestOperator(Loads):
    """Load what `weirline load --table` has landed, or rebuild its table."""

    def execute(self, context: Context) -> dict[str, Any]:
        from weirline.sources import loader, uploads
        from weirline.sources.log import Entry
        from weirline.sources.outcome import counts

        params = context["params"]
        table = sources.table_name(params["table"], any_database=Deployment.current().env == LOCAL)
        try:
            with (
                self.opened(table) as log,
                loader.opened(log, Deployment.current().warehouse) as load,
            ):
                entry = None
                if params["rebuild"]:
                    load.rebuild()
                done: Any = load.outcome
                if params["request"]:
                    body = log.landing.read(log.request_key(params["request"])) or b""
                    request = load.after_a_drop(Entry.model_validate_json(body))
                    for file in request.files:
                        self.log.info("Loading %s into %s", file.name, table)
                    entry = load.load(request, partial(uploads.unloaded, log))
                    done = entry if entry and not params["rebuild"] else done
        except AirflowFailException as error:
            # The person who gave the file hears of it, so this key keeps the team's alert back.
            context["ti"].xcom_push(REFUSED_KEY, str(error))
            self.log.error("Refused, and nothing was loaded: %s", error)
            raise
        rows = counts(done)
        if entry or any(rows.values()):
            self.announce(context, table, rows)
        return {"notes": self.said.getvalue().splitlines()[:-1][:50], **rows}


def drop_versions(table: str) -> None:
    """Those that `test_first` keeps of the models that were built from a table."""
    from weirline.releases import dropping

    dropping.drop_kept(Deployment.current(), table)


def fail_if_refused(ti: Any, advice: str = "Mend or remove it: each run tries again.") -> None:
    """A task of its own, since a task that fails emits no asset for the files that did load."""
    if refused := ti.xcom_pull(task_ids="load")["refused"]:
        raise AirflowFailException("\n".join([*refused, advice]))
