"""The artifacts that make dbt's `state:`, `result:` and `source_status:` select what has changed.

dbt resolves these selectors from files of an earlier run. History has the facts, and these
functions write them in dbt's own forms. With nothing to compare with, every node needs its work.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from weirline.dbt.plan import manifest
from weirline.dbt.plan.project import Project
from weirline.dbt.results import UNCHANGED

Json = dict[str, Any]
Loaded = Mapping[str, float | None]  # when each source was last loaded, if that is known

_SCHEMAS = "https://schemas.getdbt.com/dbt"
_NOT_DONE = ("error", "fail", "warn", "skipped", "partial success", "runtime error")
_UNTIMED = {"timing": [], "thread_id": "", "execution_time": 0, "adapter_response": {}}


def earlier_manifest(
    project: Project, green: Json, rebuilt: Collection[str], has_same_files: bool
) -> Json:
    """The manifest of the last `green` run, in which dbt will find each changed node modified.

    `rebuilt` are the nodes that other code has built since. dbt's own comparison misses white space
    and those, so each is given code and a config that no node has.
    """
    before = manifest.read(green).resources
    nodes = dict(green["nodes"])
    for id in nodes.keys() & project.resources.keys():
        is_large_seed = nodes[id]["checksum"]["name"] == "path"  # dbt does not read it.
        # A `config()` in the SQL hides what YAML wrote for the same setting, so the result counts.
        old, new = before[id], project[id]
        is_edited = (old.definition, old.settings) != (new.definition, new.settings)
        if id in rebuilt or is_edited or (is_large_seed and not has_same_files):
            marked = nodes[id]["unrendered_config"] | {"weirline_modified": True}
            nodes[id] = nodes[id] | {"raw_code": "", "unrendered_config": marked}
    return green | {"nodes": nodes}


def empty_manifest(current: Json) -> Json:
    """Beside this, everything is new."""
    return current | {part: {} for part in (*manifest.SECTIONS, "macros") if part in current}


def run_results(states: Iterable[tuple[str, str]]) -> Json:
    """dbt selects a node if any of its results has the status that is asked for."""
    return _artifact("run-results/v6", [result(id, state) for id, state in states])


def nothing_passed(project: Project) -> Json:
    """Each node has failed in every way, so that `result:error` and its like all select it."""
    return run_results((id, status) for id in project.resources for status in _NOT_DONE)


def result(id: str, state: str) -> Json:
    passing = "pass" if id.startswith("test.") else "success"
    status = passing if state == UNCHANGED else state
    unknown = dict.fromkeys(("message", "failures", "compiled", "compiled_code", "relation_name"))
    return {"unique_id": id, "status": status, **_UNTIMED, **unknown}


def agreed(now: Loaded, earlier: Collection[Loaded]) -> Loaded:
    """A source that was loaded between two looks of one run has no time that all were built on."""
    return {
        id: loaded if all(look.get(id) == loaded for look in earlier) else None
        for id, loaded in now.items()
    }


def fresher(now: Loaded, before: Loaded) -> set[str]:
    """The sources that were loaded since, or of which that is not known."""
    return {id for id, loaded in now.items() if loaded is None or loaded != before.get(id)}


def sources(ids: Iterable[str]) -> Json:
    """dbt takes each of these for fresher, if the earlier run's file lacks it."""
    times = dict.fromkeys(("max_loaded_at", "snapshotted_at"), "1970-01-01T00:00:00+00:00")
    rest = {"status": "pass", "criteria": {}, "max_loaded_at_time_ago_in_s": 0}
    return _artifact("sources/v3", [{"unique_id": id, **times, **rest, **_UNTIMED} for id in ids])


def _artifact(schema: str, results: list[Json]) -> Json:
    metadata = {"dbt_schema_version": f"{_SCHEMAS}/{schema}.json"}
    return {"metadata": metadata, "results": results, "elapsed_time": 0}
