"""Have dbt parse, render and build a version of the project, with the names that a run has."""

import copy
import json
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.adapters.redshift import connections
from dbt.cli import main, requires
from dbt.cli.main import dbtRunner
from dbt.clients.jinja import get_rendered
from dbt.compilation import Compiler
from dbt.config import RuntimeConfig
from dbt.config.utils import parse_cli_vars
from dbt.context.providers import generate_runtime_model_context
from dbt.flags import get_flag_obj, get_flags
from dbt.utils import args_to_dict
from dbt_common.events.contextvars import get_node_info
from dbt_common.exceptions import CompilationError

from weirline import threads
from weirline.dbt.engine import profile
from weirline.dbt.job import END, START, Profile
from weirline.dbt.overlay.folders import ProjectFolder
from weirline.dbt.plan import manifest as manifests
from weirline.dbt.plan.project import POINTER, Project
from weirline.dbt.probe.parsed_nodes import as_written
from weirline.dbt.speedups.patching import briefly, swap
from weirline.deployment import Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.preview.driver import Connection, Driver, Gate, Stopped
from weirline.preview.findings import Side
from weirline.preview.layers import ReadOnly
from weirline.preview.sql_text import Table
from weirline.preview.versions import Rendering, Result, Version

TAG = "weirline_preview"
_OWN_VERBS = {"model": "run", "seed": "seed", "snapshot": "snapshot"}
# What a project logs or prints may hold rows.
_QUIET = ("--log-level=none", "--log-level-file=none", "--no-print", "--no-write-json")

_rendered_node = ContextVar("rendered_node", default="")


def current_node() -> str:
    """The id of the node that this thread is rendering or building, or "" between nodes."""
    return _rendered_node.get() or str(get_node_info().get("unique_id", "")).removesuffix(POINTER)


class Builder:
    """It changes dbt for the whole process, so a process has one, and is used for nothing else."""

    def __init__(self, driver: Driver, work: Path, on_node: Callable[[], None]) -> None:
        self._driver, self._work, self._on_node = driver, work, on_node
        self._read_only = ReadOnly(current_node)
        self._gate: Gate = self._read_only
        self._env: dict[str, str] = {}
        self._arguments: dict[str, Any] = {}  # of the parse that is being rendered
        now = datetime.now(UTC)
        # A preview belongs to no run, so its data interval is the last whole day.
        days = {START: now.date() - timedelta(1), END: now.date()}
        self._interval = {name: f"{day} 00:00:00" for name, day in days.items()}
        # These are new in each call of dbt, which is no change to the project.
        self._one_call = {"run_started_at": now, "invocation_id": work.name, "thread_id": "main"}

        swap(connections, "get_connection_method", lambda _: self._connect)
        no_id = staticmethod(lambda _: None)  # The driver cancels its statements by itself.
        swap(connections.RedshiftConnectionManager, "_get_backend_pid", no_id)
        swap(main, "load_dotenv", lambda *_, **__: None)  # It looks in every folder above.
        # The shell's variables stay for the AWS client. `env_var` must see only the run's.
        swap(requires, "get_env", lambda: dict(self._env))

    def read(self, side: Side, title: str) -> Version:
        """Parse it whole, since dbt's partial parse misses some edits, and render every node."""
        outcome = self._invoke(side, None, ["parse", "--no-partial-parse"])
        if not outcome.success:
            raise BadInput(f"{title} does not parse:\n{outcome.exception}")
        manifest, config = outcome.result, RuntimeConfig.from_args(get_flags())
        packages = config.load_dependencies()
        found = as_written(manifest)
        folder = ProjectFolder.read(Path(side.folder))
        overriding = {config.project_name, *folder.overriding_packages()}
        version = Version(
            side,
            manifests.read(found),
            found,
            manifest,
            {name: Path(package.project_root) for name, package in packages.items()},
            {"var": _vars(packages.values(), side), "env_var": side.env},
            (config.dispatch, folder.flags, config.quoting),
            frozenset(manifests.replaced_macros(found["macros"], overriding)),
        )
        self._gate = self._read_only
        version.renderings.update(self._render_all(manifest, config, version.project))
        # `on-run-start` and `on-run-end` are about the live run.
        for id in [id for id in manifest.nodes if id.startswith("operation.")]:
            del manifest.nodes[id]
        return version

    def select(self, version: Version, term: str) -> set[str]:
        """The nodes that a term in dbt's syntax means."""
        words = ["ls", "--select", term, "--output=json", "--output-keys=unique_id"]
        outcome = self._invoke(version.side, version.parsed, words)
        if outcome.exception and "No nodes selected" not in str(outcome.exception):
            raise BadInput(f"The selection {term!r} is wrong: {outcome.exception}")
        return {json.loads(line)["unique_id"] for line in outcome.result or ()}

    def run(
        self, verb: str, version: Version, ids: Collection[str], gate: Gate, full_refresh: bool
    ) -> dict[str, Result]:
        """Build or test these nodes. Each statement that dbt sends goes through the `gate`."""
        if not ids:
            return {}
        manifest, self._gate = version.parsed, gate
        words = [verb, "--select", f"tag:{TAG}", "--indirect-selection=empty", "--no-fail-fast"]
        if full_refresh:
            words.append("--full-refresh")
        with _with_copies(manifest, ids) as nodes:
            for node in nodes:
                _prepare(node, full_refresh)
            outcome = self._invoke(version.side, manifest, words)
        if outcome.exception:
            raise WeirlineError(f"dbt {verb} failed: {outcome.exception}")
        return {
            each.node.unique_id: Result(str(each.status), each.message or "", each.failures or 0)
            for each in outcome.result.results
        }

    def _render_all(self, manifest: Any, config: Any, project: Project) -> dict[str, Rendering]:
        adapter, compiler = get_adapter(config), Compiler(config)
        looked_up: dict[str, set[Table]] = defaultdict(set)
        self._arguments = args_to_dict(config.args)
        self._read_only.sent.clear()
        self._read_only.held_back.clear()

        def look_up(get_relation: Callable[..., Any], *given: str, **named: str) -> Any:
            asked = dict(zip(("database", "schema", "identifier"), given, strict=False)) | named
            table = str(asked["schema"]).lower(), str(asked["identifier"]).lower()
            looked_up[current_node()].add(table)
            # The query that fills dbt's cache is sent for whichever node asks first.
            before = _rendered_node.set("cache")
            try:
                return get_relation(*given, **named)
            finally:
                _rendered_node.reset(before)

        def render(node: Any) -> Rendering:
            _rendered_node.set(id := node.unique_id)
            verbs: dict[str, list[str]] = {"build": []}
            if {"flags", "invocation_args_dict"} & project[id].words and project[id].is_built:
                verbs[_OWN_VERBS[project[id].kind]] = []
            is_whole, error = True, None
            # An edit may show only in an increment, or only in a full refresh.
            refreshes = (False, True) if node.config.materialized == "incremental" else (False,)
            for verb, full in product(verbs, refreshes):
                try:
                    with adapter.connection_named(id):
                        verbs[verb] += self._render(compiler, manifest, node, verb, full)
                except Stopped:
                    raise
                except Exception as failure:
                    is_whole = False
                    error = failure.msg if isinstance(failure, CompilationError) else None
            sent = self._read_only.sent[id]
            if id in self._read_only.held_back:
                is_whole, error = False, None
            texts = verbs.pop("build")
            other = next((tuple(each) for each in verbs.values() if each != texts), ())
            return Rendering((*texts, *sent), frozenset(looked_up[id]), is_whole, other, error)

        nodes = [*manifest.nodes.values(), *manifest.functions.values()]
        contexts = [(copy_context(), node) for node in nodes]  # dbt keeps its variables there.
        with _with_copies(manifest, ()), briefly(adapter, "get_relation", look_up):
            found = threads.each(lambda each: each[0].run(render, each[1]), contexts)
        return {node.unique_id: each for node, each in zip(nodes, found, strict=True)}

    def _render(
        self, compiler: Any, manifest: Any, original: Any, verb: str, full: bool
    ) -> Iterator[str]:
        """The SQL of a node, of its hooks and of its header."""
        node, flags = _copy(original), get_flag_obj()
        flags.WHICH, flags.FULL_REFRESH = verb, full
        arguments = self._arguments | {"which": verb}
        given = self._one_call | {"flags": flags, "invocation_args_dict": arguments}
        if node.resource_type == "operation":
            given |= {"results": [], "schemas": [], "database_schemas": []}
        if node.resource_type != "seed":
            yield compiler.compile_node(node, manifest, given, write=False).compiled_code
        if node.resource_type == "operation":  # It has the settings of models, which dbt ignores.
            return
        hooks = [*getattr(node.config, "pre_hook", ()), *getattr(node.config, "post_hook", ())]
        if hooks:
            context = generate_runtime_model_context(node, compiler.config, manifest)
            context.update(given)
            yield from (get_rendered(hook.sql, context, node) for hook in hooks)
        if header := node.config.get("sql_header"):
            yield header

    def _connect(self) -> Connection:
        return Connection(self._driver, self._gate)

    def _invoke(self, side: Side, manifest: Any, words: Sequence[str]) -> Any:
        os.chdir(side.folder)
        self._env = _of_a_worker() | self._interval | side.env
        self._env |= {"DBT_TARGET_PATH": f"{self._work}/target", "DBT_LOG_PATH": str(self._work)}
        self._env["DBT_SEND_ANONYMOUS_USAGE_STATS"] = "false"
        profile.install(Profile(), Path(side.folder), self._work, self._env)
        for name in [name for name in os.environ if name.startswith("DBT_")]:
            del os.environ[name]  # dbt's command line takes its settings from these.
        os.environ.update({k: v for k, v in self._env.items() if k.startswith("DBT_")})
        return dbtRunner(manifest, [self._hear]).invoke([*words, *_QUIET, "--vars", side.vars])

    def _hear(self, event: Any) -> None:
        if event.info.name == "NodeFinished":
            self._on_node()


def _of_a_worker() -> dict[str, str]:
    region = Deployment.current().region
    return {"AWS_REGION": region, "AWS_DEFAULT_REGION": region, "PATH": os.defpath}


def _vars(packages: Collection[Any], side: Side) -> dict[str, list[object]]:
    """The values that each has, for the project and for its packages."""
    values: dict[str, list[object]] = defaultdict(list)
    for given in (*(package.vars.to_dict() for package in packages), parse_cli_vars(side.vars)):
        for name, value in given.items():
            values[name].append(value)
            for scoped, inner in value.items() if isinstance(value, dict) else ():
                values[scoped].append((name, inner))
    return dict(values)


@contextmanager
def _with_copies(manifest: Any, ids: Collection[str]) -> Iterator[list[Any]]:
    """dbt leaves compiled SQL in the nodes that it runs, and in their ephemeral parents."""
    shelves = manifest.nodes, manifest.functions, manifest.unit_tests
    originals = [dict(shelf) for shelf in shelves]
    for shelf in shelves:
        for id, node in shelf.items():
            if id in ids or getattr(node, "is_ephemeral_model", False):
                shelf[id] = copy.deepcopy(node)
    try:
        yield [shelf[id] for shelf in shelves for id in shelf if id in ids]
    finally:
        for shelf, original in zip(shelves, originals, strict=True):
            shelf.update(original)


def _copy(original: Any) -> Any:
    """As deep as compiling needs, since whole copies would take longer than the compiling."""
    if getattr(original, "all_constraints", None) or original.resource_type == "function":
        return copy.deepcopy(original)
    node = copy.copy(original)
    if node.resource_type != "seed":
        node.extra_ctes = []
    return node


def _prepare(node: Any, full_refresh: bool) -> None:
    """Tag a copy of a node, so that dbt selects it. Scratch tables get no grants."""
    if node.resource_type == "unit_test":
        node.config.tags = [TAG]
        return
    node.tags = [*node.tags, TAG]
    if hasattr(node.config, "grants"):
        node.config.grants = {}
        # A copy of a materialized view is a table, which cannot be refreshed.
        if full_refresh or node.config.materialized == "materialized_view":
            node.config.full_refresh = True
