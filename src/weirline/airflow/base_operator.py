"""What all dbt operators share. A task only describes a job and relays what comes back."""

import logging
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from weirline.airflow import assets, internals, interval, masking
from weirline.dbt import builds
from weirline.dbt.command import BUILDS, Command
from weirline.dbt.graph_report import details
from weirline.dbt.job import NO_INTERVAL, START, Attempt, Job, Profile
from weirline.dbt.results import NAMED, UNCHANGED, Line, Node, Result
from weirline.dbt.secrets import Secrets
from weirline.errors import BadInput, WeirlineError
from weirline.history.backfills import is_backfill

if TYPE_CHECKING:
    from airflow.sdk import Context

    from weirline.dbt.runner import Runner

Words = str | Sequence[str] | None

XCOM = "dbt"  # the key of a failed task's summary; one that succeeds returns it
# `weirline.deployment` has this name too, but each task would pay to build its models.
DEPLOYED = "AIRFLOW__WEIRLINE__DEPLOYMENT"
# The arguments that may hold a secret. Only `DbtRunOperationOperator` has `args`.
_PRIVATE = ("vars", "env", "args", "flags")
_LEVELS = {"warn": logging.WARNING, "error": logging.ERROR}


class DbtBaseOperator(internals.RenderingHook, BaseOperator):
    """Runs one dbt command. docs/operators.md describes the arguments."""

    verb: ClassVar[str]
    ui_color = "#ff694b"
    template_fields: Sequence[str] = (
        *("select", "models", "exclude", "selector", "vars", "env", "flags", "full_refresh"),
        *("dir", "profiles_dir", "target"),
    )

    def __init__(
        self,
        *,
        dir: str | Path | None = None,
        profiles_dir: str | Path | None = None,
        target: str | None = None,
        conn_id: str | None = None,
        dbt_bin: str | None = None,
        runner: "Runner | None" = None,
        select: Words = None,
        models: Words = None,
        exclude: Words = None,
        selector: str | None = None,
        vars: Mapping[str, Any] | str | None = None,
        env: Mapping[str, Any] | None = None,
        full_refresh: bool | str = False,
        warn_error: bool = False,
        defer: bool = False,
        only_changed: bool = False,
        flags: Words = None,
        emit_assets: bool = True,
        verbose: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if conn_id and profiles_dir:
            raise BadInput(f"{self.task_id}: give conn_id or profiles_dir, not both.")
        self.dir = dir and str(dir)
        self.profiles_dir = profiles_dir and str(profiles_dir)
        self.target = target
        self.conn_id = conn_id
        self.dbt_bin = dbt_bin
        self.runner = runner
        self.select = select
        self.models = models
        self.exclude = exclude
        self.selector = selector
        self.vars = masking.concealing(vars)
        self._vars_as_written = vars
        self.env = masking.concealing(env)
        self.full_refresh = full_refresh
        self.warn_error = warn_error
        self.deferred = defer  # every operator has a method `defer`
        self.only_changed = only_changed
        self.flags = masking.concealing(flags)
        self.emit_assets = emit_assets and self.verb in BUILDS
        self.verbose = verbose
        self._stop: Event | None = None
        self._secrets: dict[str, str] = {}
        if self.emit_assets:
            self.outlets = [*self.outlets, assets.BUILT]

    @contextmanager
    def while_rendering(self) -> Iterator[None]:
        """Airflow stores the rendered arguments before `execute`, so secrets are masked here."""
        masking.mask(self._arguments())  # Airflow logs a template that it cannot render.
        yield
        if found := masking.mask(self._arguments()):
            for name in {"vars", "env", "args"} & {*self.template_fields}:
                setattr(self, name, masking.concealed(getattr(self, name), found))

    def render_template(self, content: Any, *args: Any, **kwargs: Any) -> Any:
        """An Airflow that is not tested gets no `while_rendering`, and stores no private value."""
        private = (getattr(self, name, None) for name in _PRIVATE)
        if internals.is_tested() or not any(content is each for each in private if each):
            return super().render_template(content, *args, **kwargs)
        masking.mask(self._arguments())
        return masking.Concealed(super().render_template(content, *args, **kwargs))

    def execute(self, context: "Context") -> Any:
        try:
            return self.conclude(context, self.invoke(context))
        except BadInput as error:
            raise AirflowFailException(str(error)) from None
        except WeirlineError as error:
            raise AirflowException(str(error)) from None

    def command(self, context: "Context") -> Command:
        selected = (*listed(self.select), *listed(self.models))
        # An empty selection means everything to dbt.
        if not all(word.strip() for word in selected) or [] in (self.select, self.models):
            raise BadInput("The selection is empty. Leave it out to select the whole project.")
        return Command(
            self.verb,
            select=selected,
            exclude=tuple(filter(str.strip, listed(self.exclude))),
            selector=self.selector,
            vars=_inert(mapping("vars", self.vars), self._vars_as_written),
            full_refresh=_truth("full_refresh", self.full_refresh),
            warn_error=self.warn_error,
            defer=self.deferred,
            flags=_words(self.flags),
        )

    def job(self, context: "Context") -> Job:
        attempt = attempt_of(context, self.retries)
        command, project, profile = self.command(context), self._project(), self._profile()
        return Job(command, project, profile, attempt, only_changed=self.only_changed)

    def invoke(self, context: "Context", job: Job | None = None) -> Result:
        """Run a job, by default this task's. A failure of dbt's is in the result."""
        from weirline.dbt.run import run
        from weirline.dbt.runner import Local

        job = job or self.job(context)
        env = interval.variables(context["dag_run"], self.dag.timetable)
        env |= _variables(self.env) | self._secrets
        found = masking.mask([self._arguments(), env, job.command.vars, _values(job.command.flags)])
        masking.distrust(self._private_values())
        env |= masking.as_variables(found)
        if self.verbose:
            self.log.info("dbt %s", _shown(job.command, found))
        self._stop = self._stop or Event()
        return run(
            job,
            self.runner or Local(dbt_bin=self.dbt_bin),
            env=env,
            on_line=self.on_line,
            on_node=self.on_node,
            stop=self._stop,
        )

    def conclude(self, context: "Context", result: Result) -> Any:
        """Publish the summary and the assets, and raise unless all of the work was done."""
        for line in self.details(result):
            self.on_line(line)
        summary = masking.redact(result.summary())
        if not result.ok:
            context["ti"].xcom_push(XCOM, summary)
            why = result.explain()
            if any(NO_INTERVAL in (node.sql or "") for node in result.nodes.values()):
                why += f"\nA model reads {START}, but {NO_INTERVAL}. Give it one, or set `env`."
            raise (BadInput if result.permanent else WeirlineError)(masking.redact(why))
        if self.emit_assets:
            assets.announce(context, self.to_announce(context, result))
        return summary

    def details(self, result: Result) -> Iterator[Line]:
        """What the log gains at its end."""
        return details([node for node in result.nodes.values() if node.failed][:NAMED])

    def to_announce(self, context: "Context", result: Result) -> builds.Builds:
        """The builds whose assets a green task emits."""
        made = builds.of(node for node in result.nodes.values() if node.status != UNCHANGED)
        left = builds.of(node for node in result.nodes.values() if node.status == UNCHANGED)
        return made | assets.unannounced(left, or_later=True)

    def on_line(self, line: Line) -> None:
        text = line.text if internals.is_tested() else masking.redact(line.text)
        self.log.log(_LEVELS.get(line.level, logging.INFO), "%s", text)

    def on_node(self, node: Node) -> None:
        """Called when a node starts, and when it ends."""

    def on_kill(self) -> None:
        self._stop = self._stop or Event()
        self._stop.set()

    def _arguments(self) -> dict[str, object]:
        """The templated arguments, in which a secret may be."""
        given = {name: getattr(self, name) for name in self.template_fields}
        with suppress(BadInput, TypeError):  # `execute` refuses such flags, or XCom gives them.
            given["words"] = _values(_words(self.flags))
        return given

    def _private_values(self) -> list[object]:
        """What the private arguments hold, but for the names of flags."""
        words = [word for word in _values(_words(self.flags)) if not word.startswith("-")]
        return [words, *(getattr(self, name, None) for name in _PRIVATE if name != "flags")]

    def _project(self) -> str | None:
        if not self.dir:
            return None if DEPLOYED in os.environ or self.runner else str(Path.cwd())
        return str(project_folder(self.dir, self.dag.fileloc))

    def _profile(self) -> Profile:
        if self.conn_id:
            from weirline.airflow.connection_profile import from_connection

            profile, self._secrets = from_connection(self.conn_id, self.target)
            return profile
        folder = self.profiles_dir or mapping("env", self.env).get("DBT_PROFILES_DIR")
        if not folder and DEPLOYED not in os.environ:
            folder = ""  # there is no stack, so dbt looks where it always does
        return Profile(folder=folder and str(folder), target=self.target)


def project_folder(dir: str | Path, dag_file: str) -> Path:
    """A relative `dir` starts beside the DAG file, or else in the working folder."""
    folder = Path(dir).expanduser()
    beside = Path(dag_file).parent / folder
    return (beside if beside.is_dir() else folder).absolute()


def mapping(name: str, value: object) -> dict[str, Any]:
    """An argument that is a dictionary, or one written as YAML or JSON. Only YAML has dates."""
    value = masking.revealed(value)
    if isinstance(value, Mapping):
        return {key: _dates_as_text(item) for key, item in value.items()}
    if isinstance(value, str):
        import yaml

        try:
            value = yaml.safe_load(value)
        except yaml.YAMLError as error:
            # The error's own words quote the text, which may hold a secret.
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
            raise BadInput(f"{name} is not valid YAML{where}. Give a dictionary.") from None
    if value is not None and not isinstance(value, Mapping):
        raise BadInput(f"{name} must be a dictionary, not {type(value).__name__}.")
    return dict(value or {})


def _dates_as_text(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_dates_as_text(item) for item in value]
    if isinstance(value, Mapping):
        return mapping("", value)
    return str(value) if isinstance(value, date) else value


def _inert(variables: dict[str, Any], written: object) -> dict[str, Any]:
    """dbt renders a var that is text. Jinja that came in through a template must stay text."""
    parts = written.values() if isinstance(written, Mapping) else [written]
    source = " ".join(str(getattr(part, "value", part)) for part in parts)  # a `literal` has one

    def inert(text: str) -> str:
        tags = re.findall(r"(?s)\{[{%#].*?(?:[}%#]\}|$)", text)
        if all(tag in source and tag.endswith("}") for tag in tags):
            return text
        return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)

    return {key: inert(v) if isinstance(v, str) else v for key, v in variables.items()}


def _shown(command: Command, found: set[str]) -> str:
    """The command line for the log. Secrets go before quoting, which would respell them."""
    # By name, Airflow hides even a secret that is too short to be looked for in text.
    by_name = masking.redact(dict(command.vars))
    words = map(Secrets(found).scrub, replace(command, vars=by_name).argv())
    return shlex.join(map(masking.redact, words))


def _values(flags: Sequence[str]) -> list[str]:
    """The words of flags, with `--vars=VALUE` as its value."""
    return [re.sub(r"^--[\w-]+=", "", word) for word in flags]


def attempt_of(context: "Context", retries: int | None) -> Attempt:
    run, task = context["dag_run"], context["ti"]
    return Attempt(
        run.dag_id,
        run.run_id,
        (run.start_date or run.run_after).isoformat(),
        task.task_id,
        -1 if task.map_index is None else task.map_index,
        task.try_number,
        task.max_tries,
        retries or 0,
        is_backfill(run.run_id, run.logical_date),
    )


def listed(value: Words) -> tuple[str, ...]:
    return () if value is None else (value,) if isinstance(value, str) else tuple(map(str, value))


def has_template(text: str) -> bool:
    """Only a run knows what such a text will be."""
    return "{{" in text or "{%" in text


def _words(flags: Words) -> tuple[str, ...]:
    flags = masking.revealed(flags)
    try:
        return listed(shlex.split(flags) if isinstance(flags, str) else flags)
    except ValueError as error:
        raise BadInput(f"flags cannot be split into words: {error}. Give a list.") from None


def _variables(env: object) -> dict[str, str]:
    given = {str(name): str(value) for name, value in mapping("env", env).items()}
    for name, value in given.items():
        if not name or "=" in name or "\0" in name + value:
            raise BadInput(f"env cannot hold {name!r}: a name has no =, and a value no NUL.")
    return given


def _truth(name: str, value: object) -> bool:
    """A rendered template is text, and the text "False" must not rebuild every table."""
    text = str(value).strip().lower()
    if text not in ("true", "1", "yes", "false", "0", "no", "none", ""):
        raise BadInput(f"{name} must be true or false, not {value!r}.")
    return text in ("true", "1", "yes")
