"""Have dbt parse a version as production would, then build chosen nodes somewhere else.

The nodes are moved in the parsed project, so no naming macro has a say in where they go.
"""

import copy
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from dbt.cli.main import dbtRunner
from dbt.config import RuntimeConfig
from dbt.flags import get_flags

from weirline.errors import BadInput, WeirlineError
from weirline.preview.changes import Version, is_ephemeral
from weirline.preview.scratch import Place

TAG = "weirline_preview"
# What a project logs or prints may hold rows.
_QUIET = ("--log-level=none", "--log-level-file=none", "--no-print", "--no-write-json")
_REFUSALS = ("permission denied", "must be owner")


class Builder:
    def __init__(self, database: str, flags: Sequence[str], on_node: Callable[[], None]) -> None:
        self._database, self._flags, self._on_node = database, flags, on_node
        self._environ = dict(os.environ)
        self._refused: set[str] = set()  # the hooks that the warehouse will not let a preview run
        self.without_hooks: set[str] = set()  # the nodes that were built without one

    def parse(self, folder: Path, variables: Mapping[str, str], title: str) -> Version:
        outcome = self._invoke(folder, variables, None, ["parse"])
        if not outcome.success:
            raise BadInput(f"{title} does not parse:\n{outcome.exception}")
        values = defaultdict(list)
        packages = RuntimeConfig.from_args(get_flags()).load_dependencies()
        for package in packages.values():
            for name, value in package.vars.to_dict().items():
                values[name].append(value)
                for scoped, inner in value.items() if isinstance(value, dict) else ():
                    values[scoped].append((name, inner))
        manifest = outcome.result
        for node in manifest.nodes.values():
            if node.resource_type == "seed":  # a partial parse leaves it in the other folder
                node.root_path = packages[node.package_name].project_root
        # `on-run-start` and `on-run-end` are about the live run.
        for id in [id for id, node in manifest.nodes.items() if node.resource_type == "operation"]:
            del manifest.nodes[id]
        return Version(folder, manifest, variables, {k: str(v) for k, v in values.items()})

    def build(
        self, version: Version, ids: Collection[str], places: Mapping[str, Place]
    ) -> dict[str, Any]:
        """dbt's result for each of `ids`, with every node of `places` taken to be there."""
        results: dict[str, Any] = {}
        left = set(ids)
        while left:
            results |= self.run("build", version, left, places)
            refused = [results[id].node for id in left & results.keys() if _refused(results[id])]
            if not sum(map(self._give_up_hooks, refused)):
                break
            left = {id for id in left & results.keys() if str(results[id].status) != "success"}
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
        try:
            outcome = self._invoke(version.folder, version.variables, manifest, words)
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

    def _invoke(
        self, folder: Path, variables: Mapping[str, str], manifest: Any, words: list[str]
    ) -> Any:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update({**variables, **self._environ})
        return dbtRunner(manifest, [self._hear]).invoke([*words, *_QUIET, *self._flags])

    def _hear(self, event: Any) -> None:
        if event.info.name == "NodeFinished":
            self._on_node()


def _refused(result: Any) -> bool:
    return any(sign in (result.message or "") for sign in _REFUSALS)
