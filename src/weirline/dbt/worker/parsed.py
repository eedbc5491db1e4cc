"""The parsed project, kept in the warm process for later jobs that would parse it the same.

dbt's own cache is a file, which takes longer to read and check than a small model takes to run.
"""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.context.query_header import generate_query_header_context
from dbt.contracts.graph.manifest import Manifest
from dbt.flags import get_flag_obj, get_flags
from dbt.parser.manifest import ManifestLoader
from dbt_common.context import get_invocation_context
from dbt_common.events.event_manager_client import get_event_manager

from weirline.dbt.worker import moment, project, report
from weirline.dbt.worker.patch import around
from weirline.warm import memory

_OWN_TO_A_JOB = {"PROFILES_DIR", "TARGET_PATH", "LOG_PATH", "INVOCATION_COMMAND"}


def install() -> None:
    around(ManifestLoader, "get_full_manifest")(_manifest)
    ManifestLoader.read_manifest_for_partial_parse = lambda _: None
    ManifestLoader.write_manifest_for_partial_parse = lambda _: None


class _Watched(dict[str, str]):
    """Environment variables that remember which of them were asked for."""

    def __init__(self, variables: dict[str, str]) -> None:
        super().__init__(variables)
        self.asked: set[object] = set()

    def __contains__(self, name: object) -> bool:
        self.asked.add(name)
        return super().__contains__(name)


def _manifest(parse: Callable[..., Any], config: Any, **named: Any) -> Any:
    if not get_flags().PARTIAL_PARSE or named.get("write_perf_info") or named.get("reset"):
        return parse(config, **named)
    context = get_invocation_context()
    variables, key = context.env, _key(config)
    if kept := memory.recall(key):
        asked, values, warnings, pickled = pickle.loads(kept)
        if values == _digest([variables.get(name) for name in asked]):
            for warning in warnings:
                report.say(warning, "warn")
            return _restored(Manifest(**pickle.loads(pickled)), config)

    said: list[Any] = []
    context._env = watched = _Watched(variables)
    get_event_manager().callbacks.append(said.append)
    try:
        manifest = parse(config, **named)
    finally:
        get_event_manager().callbacks.remove(said.append)
        context._env = variables
    if not _deprecates(manifest) and not moment.matters(manifest, config):
        asked = sorted({*map(str, watched.asked), *manifest.env_vars})
        values = _digest([variables.get(name) for name in asked])
        warnings = [report.scrub(event.info.msg) for event in said if event.info.level == "warn"]
        # By name: a Manifest's own pickle puts its later fields in the wrong places.
        parts = {f.name: getattr(manifest, f.name) for f in fields(manifest) if f.name[0] != "_"}
        memory.keep(key, pickle.dumps((asked, values, warnings, pickle.dumps(parts))))
    return manifest


def _restored(manifest: Any, config: Any) -> Any:
    """Do what parsing does besides making the manifest."""
    manifest.metadata = config.get_metadata()
    manifest.build_parent_and_child_maps()
    manifest.build_group_map()
    adapter = get_adapter(config)
    adapter.set_macro_resolver(manifest)
    adapter.connections.set_query_header(generate_query_header_context(config, manifest))
    return manifest


def _key(config: Any) -> str:
    """Everything that parsing reads, but for the environment variables that it asks for."""
    projects = config.load_dependencies().values()
    flags = {
        name: value for name, value in vars(get_flag_obj()).items() if name not in _OWN_TO_A_JOB
    }
    files = [
        (str(path), (found := path.stat()).st_size, found.st_ctime_ns, found.st_ino)
        for folder in _folders(config)
        for path in project.files(folder)
    ]
    variables = [sorted(each.project_env_vars.items()) for each in projects]
    target = sorted(config.to_target_dict().items())
    return _digest(files, variables, target, config.cli_vars, sorted(flags.items()))


def _folders(config: Any) -> list[Path]:
    """The project, and whatever it reads from outside its own folder."""
    root = Path(config.project_root)
    inputs = [*config.all_source_paths, *config.docs_paths, config.packages_install_path]
    outside = {
        path for name in inputs if not (path := (root / name).resolve()).is_relative_to(root)
    }
    return [root, *sorted(outside)]


def _deprecates(manifest: Any) -> bool:
    return any(getattr(node, "deprecation_date", None) for node in manifest.nodes.values())


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode(errors="replace")).hexdigest()
