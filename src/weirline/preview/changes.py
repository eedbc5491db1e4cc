"""Which nodes dbt would send something else for, by the fingerprint that runs use.

Rendering shows a node's SQL and its hooks. What it cannot show is Jinja that runs only in a build,
such as a materialization of the team's, or a hook's branch on its model's result. That counts by
its code and by all that the code may read. A doubt costs a build, which then shows no difference.
"""

import json
from collections.abc import Iterator
from functools import cache, cached_property

from weirline.dbt.engine.parsing import content_digest
from weirline.dbt.plan import fingerprints, manifest
from weirline.dbt.plan.changes import names_asked
from weirline.dbt.plan.project import Resource, words
from weirline.preview.versions import Version

_OF_THE_PARSE = ("created_at", "root_path")  # These differ between any two parses of a node.
_OF_THE_COMMAND = {"selected_resources", "invocation_args_dict"}
_SNAPSHOT_CLOCK = ("snapshot_get_time", "snapshot_string_as_time", "current_timestamp")


def modified(old: Version, new: Version) -> set[str]:
    """Of the nodes that both versions have."""
    before, after = _Fingerprints(old), _Fingerprints(new)
    runnable = (id for id in new.nodes if id in new.renderings or new.project[id].is_test)
    return {id for id in runnable if id in old.nodes and before.of(id) != after.of(id)}


def settings(old: Version, new: Version, id: str) -> list[str]:
    """The names of the node's settings that differ."""
    before, after = (version.nodes[id]["config"] for version in (old, new))
    names = sorted(name for name in before | after if before.get(name) != after.get(name))
    # Its descriptions and its columns' YAML count where dbt writes them to the warehouse.
    if not names and old.project[id].settings != new.project[id].settings:
        return ["columns or description"]
    return names


class _Fingerprints:
    def __init__(self, version: Version) -> None:
        self._version, self._project = version, version.project
        # Most nodes have the same hooks, or none.
        self._with_macros = cache(self._project.with_macros)
        self._words = cache(words)

    def of(self, id: str) -> str:
        node = self._project[id]
        if node.kind == "unit_test":
            return self._of_unit_test(node)
        rendering = self._version.renderings[id]
        sql: list[object] = [rendering.sql, rendering.in_own_verb, node.is_latest_version]
        if node.kind == "seed":  # dbt's own checksum leaves out a large one.
            sql.append(content_digest(self._version.roots[node.package] / node.file))
        if node.kind == "function":  # dbt writes its signature from its YAML.
            sql.append(self._entry(id))
        code = self._with_macros(" ".join(self._unrendered(node)))
        surroundings = fingerprints.digest(self._version.settings, *self._read_by(node, code))
        return fingerprints.rendering(node, fingerprints.digest(*sql), [code], surroundings)

    def _of_unit_test(self, test: Resource) -> str:
        """Its `overrides` may lead to a branch of its model that no rendering takes."""
        models = [self._project[id] for id in test.parents]
        code = self._with_macros(" ".join(self._version.nodes[m.id]["raw_code"] for m in models))
        return fingerprints.digest(test.definition, code, *self._read_by(test, code))

    def _unrendered(self, node: Resource) -> Iterator[str]:
        entry = self._version.nodes[node.id]
        yield from (hook.sql for hook in (*node.pre_hooks, *node.post_hooks))
        if not self._is_shown_by_rendering(node):
            yield f"{entry['raw_code']} {entry.get('test_metadata')}"
        if node.kind != "operation":
            yield from sorted(manifest.building_macros(entry["config"]))
            yield from sorted(self._version.replaced_macros)
        if node.kind == "snapshot":
            yield f"snapshot_{node.strategy}_strategy"
            yield from _SNAPSHOT_CLOCK

    def _is_shown_by_rendering(self, node: Resource) -> bool:
        """A build gives Jinja things that rendering cannot: results, a batch and its command."""
        needs_a_build = node.kind == "operation" or node.batching or _OF_THE_COMMAND & node.words
        return self._version.renderings[node.id].is_whole and not needs_a_build

    def _read_by(self, node: Resource, code: str) -> Iterator[object]:
        values, used = self._version.values, self._words(code)
        for parent in (self._project[id] for id in sorted(node.parents)):
            yield parent.relation if {"ref", "source"} & used else None
            yield parent.settings if node.batching else None  # Its `event_time` filters a batch.
        for function in ("var", "env_var"):
            if function in used:
                names = names_asked(function, code, values) or values[function]
                got = sorted((name, values[function].get(name)) for name in names)
                yield got
                code += str(got)  # A var may call `env_var`.
                used = words(code)
        if "model" in used:
            yield self._entry(node.id)
        if "graph" in used:
            yield self._all_entries
        if {"context", "builtins"} & used:  # Through these, Jinja can reach anything by its name.
            yield sorted(self._project.macros.items()), values

    def _entry(self, id: str) -> str:
        entry = {k: v for k, v in self._version.nodes[id].items() if k not in _OF_THE_PARSE}
        return json.dumps(entry, sort_keys=True, default=str)

    @cached_property
    def _all_entries(self) -> str:
        return fingerprints.digest(*map(self._entry, sorted(self._version.nodes)))
