"""The parsed project, kept in the warm process for later jobs that would parse it the same.

dbt's own partial parsing takes longer to read and check its file than a small model takes to run,
and keeps what was made from the clock. Here a parse is used again only if its files, settings and
flags, and each variable that it asked for, are unchanged, and it never read the clock.
"""

import os
import pickle
from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter, get_adapter_package_names
from dbt.context.query_header import generate_query_header_context
from dbt.contracts.graph.manifest import Manifest
from dbt.flags import get_flags
from dbt.parser.manifest import ManifestLoader
from dbt.utils import args_to_dict
from dbt_common.context import get_invocation_context
from dbt_common.events.event_manager_client import get_event_manager

from weirline.dbt.worker import report
from weirline.dbt.worker.fingerprints import digest
from weirline.dbt.worker.patches import around, clock, swap
from weirline.warm import memory

# Parsing sees these only through `invocation_args_dict` or `flags`, which `clock` watches.
_UNSEEN = {
    *("profiles_dir", "target_path", "log_path", "invocation_command", "state", "defer_state"),
    *("select", "exclude", "selector", "event_time_start", "event_time_end"),
}

# A job's own folders, and those whose files are listed.
_PLACES = ("target-path", "log-path", "clean-targets", "docs-paths")

# Names this job's parse. Two jobs have the same only if their manifests are the same.
identity = ""


def install() -> None:
    clock.install()
    around(ManifestLoader, "get_full_manifest", _manifest)
    swap(ManifestLoader, "read_manifest_for_partial_parse", lambda _: None)
    swap(ManifestLoader, "write_manifest_for_partial_parse", lambda _: None)


class _Watched(dict[str, str]):
    """Environment variables that remember which of them were asked for."""

    def __init__(self, variables: dict[str, str]) -> None:
        super().__init__(variables)
        self.asked: set[object] = set()

    def __contains__(self, name: object) -> bool:
        self.asked.add(name)
        return super().__contains__(name)


def _manifest(parse: Callable[..., Any], config: Any, **named: Any) -> Any:
    global identity
    identity = os.urandom(16).hex()
    if not get_flags().PARTIAL_PARSE or named.get("write_perf_info") or named.get("reset"):
        return parse(config, **named)
    context = get_invocation_context()
    variables, key = context.env, _key(config)
    if kept := memory.recall(key):
        asked, same, warnings, pickled = pickle.loads(kept)
        if same == digest(key, [(name, variables.get(name)) for name in asked]):
            identity = same
            for warning in warnings:
                report.say(warning, "warn")
            return _restored(Manifest(**pickle.loads(pickled)), config)

    said: list[Any] = []
    context._env = watched = _Watched(variables)
    get_event_manager().callbacks.append(said.append)
    try:
        with clock.watched() as read:
            manifest = parse(config, **named)
    finally:
        get_event_manager().callbacks.remove(said.append)
        context._env = variables
    if any(getattr(node, "deprecation_date", None) for node in manifest.nodes.values()):
        read.add("deprecation_date")
    if read:
        report.say(f"Parsing read {', '.join(sorted(read))}, so each task parses afresh.")
    # A file that changed meanwhile may have been read before or after.
    elif key == _key(config):
        asked = sorted({*map(str, watched.asked), *manifest.env_vars})
        identity = digest(key, [(name, variables.get(name)) for name in asked])
        warnings = [report.scrub(event.info.msg) for event in said if event.info.level == "warn"]
        # By name: a Manifest's own pickle puts its later fields in the wrong places.
        parts = {f.name: getattr(manifest, f.name) for f in fields(manifest) if f.name[0] != "_"}
        memory.keep(key, pickle.dumps((asked, identity, warnings, pickle.dumps(parts))))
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
    built_in = get_adapter_package_names(config.credentials.type)
    projects = [each for name, each in config.load_dependencies().items() if name not in built_in]
    flags = sorted(item for item in args_to_dict(get_flags()).items() if item[0] not in _UNSEEN)
    # These are rendered already, so they hold whatever they read.
    settings = [
        (each.to_project_config() | dict.fromkeys(_PLACES), each.manifest_selectors)
        for each in projects
    ]
    files = [
        (str(path), (found := path.stat()).st_size, found.st_ctime_ns, found.st_ino)
        for each in projects
        for path in _files(each)
        if path.is_file()
    ]
    return digest(files, settings, sorted(config.to_target_dict().items()), flags)


def _files(project: Any) -> Iterator[Path]:
    """Those at a project's top, and all under each folder that dbt reads."""
    root = Path(project.project_root)
    yield from sorted(root.iterdir())
    for folder in sorted({*project.all_source_paths, *project.docs_paths, *project.osi_paths}):
        for parent, folders, names in os.walk(root / folder):
            folders.sort()
            yield from (Path(parent, name) for name in sorted(names))
