"""Have dbt parse a version as production would, then build chosen nodes somewhere else.

The nodes are moved in the parsed project, so no naming macro has a say in where they go.
"""

import copy
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from dbt.adapters.redshift import connections
from dbt.cli import main
from dbt.cli.main import dbtRunner
from dbt.config import RuntimeConfig
from dbt.config.utils import parse_cli_vars
from dbt.flags import get_flags

from weirline.dbt.engine import profile
from weirline.dbt.job import END, START, Profile
from weirline.dbt.speedups.patching import swap
from weirline.errors import BadInput, WeirlineError
from weirline.preview.changes import Version, is_ephemeral
from weirline.preview.findings import Side
from weirline.preview.schemas import Place

TAG = "weirline_preview"
# What a project logs or prints may hold rows.
_QUIET = ("--log-level=none", "--log-level-file=none", "--no-print", "--no-write-json")
_REFUSALS = ("permission denied", "must be owner")


def connect_with(connect: Callable[[], Any]) -> None:
    """Give dbt a driver that is not Redshift's own, and cancels its statements by itself."""
    swap(connections, "get_connection_method", lambda _: connect)
    swap(connections.RedshiftConnectionManager, "_get_backend_pid", staticmethod(lambda _: None))
    swap(main, "load_dotenv", lambda *_, **__: None)  # It looks in every folder above the project.


class Builder:
    def __init__(self, database: str, work: Path, on_node: Callable[[], None]) -> None:
        self._database, self._work, self._on_node = database, work, on_node
        # The caller's own settings for dbt would make it differ from Airflow's.
        own = {name for name in os.environ if re.match("DBT_(?!ENV_)", name)}
        self._environ = {name: os.environ[name] for name in os.environ.keys() - own}
        # A preview belongs to no run, so its data interval is the last whole day.
        today = datetime.now(UTC).date()
        self._environ |= {START: f"{today - timedelta(1)} 00:00:00", END: f"{today} 00:00:00"}
        self._refused: set[str] = set()  # the hooks that the warehouse will not let a preview run
        self.without_hooks: set[str] = set()  # the nodes that were built without one

    def parse(self, side: Side, title: str) -> Version:
        outcome = self._invoke(side, None, ["parse"])
        if not outcome.success:
            raise BadInput(f"{title} does not parse:\n{outcome.exception}")
        values = defaultdict(list)
        packages = RuntimeConfig.from_args(get_flags()).load_dependencies()
        for package in packages.values():
            for name, value in package.vars.to_dict().items():
                values[name].append(value)
                for scoped, inner in value.items() if isinstance(value, dict) else ():
                    values[scoped].append((name, inner))
        for name, value in parse_cli_vars(side.vars).items():
            values[name].append(value)
        manifest = outcome.result
        for node in manifest.nodes.values():
            if node.resource_type == "seed":  # a partial parse leaves it in the other folder
                node.root_path = packages[node.package_name].project_root
        # `on-run-start` and `on-run-end` are about the live run.
        ids = [id for id, node in manifest.nodes.items() if node.resource_type == "operation"]
        hooks = [manifest.nodes.pop(id) for id in ids]
        return Version(side, manifest, {k: str(v) for k, v in values.items()}, hooks)

    def build(
        self,
        version: Version,
        ids: Collection[str],
        places: Mapping[str, Place],
        start: Callable[[], None],
    ) -> dict[str, Any]:
        """dbt's result for each of `ids`, with every node of `places` taken to be there.

        `start` puts their tables as they are before a build. Once a hook is given up, all begins
        again, so that both versions are built alike.
        """
        while True:
            start()
            results = self.run("build", version, ids, places)
            refused = [result.node for result in results.values() if _refused(result)]
            if not sum(map(self._give_up_hooks, refused)):
                return results

    def run(
        self, verb: str, version: Version, ids: Collection[str], places: Mapping[str, Place]
    ) -> dict[str, Any]:
        if not ids:
            return {}
        manifest = version.manifest
        shelves = manifest.nodes, manifest.sources, manifest.functions, manifest.unit_tests
        originals = [dict(shelf) for shelf in shelves]
        for shelf in shelves:
            for id, node in shelf.items():
                # dbt leaves compiled SQL in a node, with the names that this build gave it.
                if id in places or id in ids or is_ephemeral(node):
                    shelf[id] = self._moved(node, places.get(id), id in ids)
        manifest.build_flat_graph()
        words = [verb, "--select", f"tag:{TAG}", "--indirect-selection=empty", "--no-fail-fast"]
        words.append("--cache-selected-only")
        try:
            outcome = self._invoke(version.side, manifest, words)
        finally:
            for shelf, original in zip(shelves, originals, strict=True):
                shelf.update(original)
        if outcome.exception:
            raise WeirlineError(f"dbt {verb} failed: {outcome.exception}")
        return {result.node.unique_id: result for result in outcome.result.results}

    def _moved(self, original: Any, place: Place | None, selected: bool) -> Any:
        node = copy.deepcopy(original)
        if selected and node.resource_type == "unit_test":
            node.config.tags = [TAG]
        elif selected:
            node.tags = [*node.tags, TAG]
        if place:
            node.database, node.schema = self._database, place.schema
            setattr(node, "identifier" if node.resource_type == "source" else "alias", place.name)
            if node.relation_name:
                node.relation_name = str(place)
        if selected and hasattr(node.config, "grants"):
            node.config.grants = {}
            for hooks in (node.config.pre_hook, node.config.post_hook):
                if any(hook.sql in self._refused for hook in hooks):
                    hooks[:] = [hook for hook in hooks if hook.sql not in self._refused]
                    self.without_hooks.add(node.unique_id)
        return node

    def _give_up_hooks(self, node: Any) -> bool:
        """The error does not say which hook it was. One that names `this` is tried once more."""
        hooks = {hook.sql for hook in (*node.config.pre_hook, *node.config.post_hook)}
        self._refused |= {sql for sql in hooks if "this" not in sql} or hooks
        return bool(hooks)

    def _invoke(self, side: Side, manifest: Any, words: list[str]) -> Any:
        os.chdir(side.folder)
        os.environ.clear()
        os.environ.update(self._environ | side.env, DBT_SEND_ANONYMOUS_USAGE_STATS="false")
        os.environ.update(DBT_TARGET_PATH=f"{self._work}/target", DBT_LOG_PATH=str(self._work))
        profile.install(Profile(), Path(side.folder), self._work, os.environ)
        return dbtRunner(manifest, [self._hear]).invoke([*words, *_QUIET, "--vars", side.vars])

    def _hear(self, event: Any) -> None:
        if event.info.name == "NodeFinished":
            self._on_node()


def _refused(result: Any) -> bool:
    return any(sign in (result.message or "") for sign in _REFUSALS)


def passed(result: Any) -> bool:
    return result is not None and str(result.status) in ("success", "pass", "warn", "no-op")
