"""Make a parse that can be kept, or restore one. `kept_parse` decides when it still holds.

dbt's own partial parsing takes longer to read and check its file than a small model takes to run.
"""

import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter, get_adapter_package_names
from dbt.cli import requires
from dbt.context.query_header import generate_query_header_context
from dbt.contracts.files import SchemaSourceFile
from dbt.flags import get_flags
from dbt.parser.manifest import ManifestLoader
from dbt_common.clients import jinja
from dbt_common.events.event_manager_client import get_event_manager

from weirline.dbt.speedups import (
    clock,
    hints,
    manifest_pickle,
    partial_parse,
    text_edits,  # noqa: F401  # Each job would import it.
)
from weirline.dbt.speedups.kept_parse import FACTS, MANIFEST, Facts
from weirline.dbt.speedups.patching import around, swap
from weirline.warm import memory

_watching = ExitStack()


def install() -> None:
    clock.install()
    around(requires, "load_profile", _load_profile)
    around(ManifestLoader, "get_full_manifest", _manifest)
    swap(ManifestLoader, "read_manifest_for_partial_parse", lambda _: None)
    swap(ManifestLoader, "write_manifest_for_partial_parse", lambda _: None)


def _earlier_parse() -> bytes | None:
    written = Path(hints["parse"], MANIFEST)
    return (
        written.read_bytes() if written.exists() else hints["kept"] and memory.recall(hints["kept"])
    )


def _load_profile(load: Callable[..., Any], *arguments: Any) -> Any:
    """The profile and dbt_project.yml are rendered first, and the parse depends on both."""
    if "parse" in hints and not hints["kept"]:
        _watching.enter_context(clock.watched())
    return load(*arguments)


def _manifest(parse: Callable[..., Any], config: Any, **named: Any) -> Any:
    if "parse" not in hints:
        return parse(config, **named)
    with _watching:
        if pickled := _earlier_parse():
            return _restored(pickled, config)
        said: list[Any] = []
        get_event_manager().callbacks.append(said.append)
        whole_parse = partial(parse, config, **named)
        outdated = hints.get("outdated")
        manifest = (outdated and _updated(outdated, config, whole_parse)) or whole_parse()
        get_event_manager().callbacks.remove(said.append)
    unsteady = set(clock.read)
    if any(getattr(node, "deprecation_date", None) for node in manifest.nodes.values()):
        unsteady.add("deprecation_date")
    warnings = [event.info.msg for event in said if event.info.level == "warn"]
    variables = sorted({*clock.variables, *manifest.env_vars})
    models, files = ({}, {}) if clock.code_read else _editable(manifest, config)
    facts = Facts(variables, list(_folders(config)), sorted(unsteady), warnings, models, files)
    pickled = pickle.dumps((manifest_pickle.dumps(manifest), config.project_root))
    Path(hints["parse"], MANIFEST).write_bytes(pickled)
    Path(hints["parse"], FACTS).write_bytes(pickle.dumps(facts))
    _offer_as_parsed(pickled, config)
    if hints.get("templates"):
        _compile_templates(manifest)
    return manifest


def _updated(outdated: Mapping[str, Any], config: Any, parse: Callable[[], Any]) -> Any:
    """The kept manifest with its edited files parsed again, or None if that will not do."""
    if not (pickled := memory.recall(outdated["key"])):
        return None
    clock.variables.update(outdated["variables"])
    manifest = partial_parse.after_edits(parse, _unpickled(pickled, config), outdated["edited"])
    if manifest:
        manifest.build_flat_graph()
    return manifest


def _unpickled(pickled: bytes, config: Any) -> Any:
    """The manifest that parsing would make now."""
    parts, old_root = pickle.loads(pickled)
    manifest = manifest_pickle.loads(parts)
    for node in manifest.nodes.values():
        if node.resource_type == "seed":  # Each job has its own copy of the project.
            node.root_path = str(
                Path(config.project_root, os.path.relpath(node.root_path, old_root))
            )
    for id, code in hints["edits"].items():
        node = manifest.nodes[id]
        node.raw_code, node.checksum.checksum = code["text"], code["checksum"]
        file = manifest.files[node.file_id]
        file.contents, file.checksum = node.raw_code, node.checksum
    manifest.metadata = config.get_metadata()
    return manifest


def _offer_as_parsed(pickled: bytes, config: Any) -> None:
    """With this, `shortcuts` need not write the manifest before running has changed it."""
    hints["as_parsed"] = partial(_unpickled, pickled, config)


def _restored(pickled: bytes, config: Any) -> Any:
    """Do what parsing does besides making the manifest."""
    manifest = _unpickled(pickled, config)
    _offer_as_parsed(pickled, config)
    manifest.build_parent_and_child_maps()
    manifest.build_group_map()
    manifest.build_flat_graph()
    adapter = get_adapter(config)
    adapter.set_macro_resolver(manifest)
    adapter.connections.set_query_header(generate_query_header_context(config, manifest))
    return manifest


def _editable(manifest: Any, config: Any) -> tuple[dict[str, tuple[str, str]], dict[str, str]]:
    """The `models` and the `files` of `Facts`.

    A model counts if it is switched on, is written in SQL, and is all that its file gives.
    """
    disabled = (node for nodes in manifest.disabled.values() for node in nodes)
    parts = (*manifest.nodes.values(), *manifest.macros.values(), *manifest.docs.values())
    readers = Counter(each.file_id for each in (*parts, *disabled))
    roots = {
        name: os.path.relpath(project.project_root, config.project_root)
        for name, project in config.load_dependencies().items()
    }

    def path_of(file: Any) -> str:
        return os.path.normpath(f"{roots[file.project_name]}/{file.path.original_file_path}")

    models = {}
    files = [file for file in manifest.files.values() if isinstance(file, SchemaSourceFile)]
    for id, node in manifest.nodes.items():
        is_sql_model = node.resource_type == "model" and node.original_file_path.endswith(".sql")
        if is_sql_model and node.raw_code and readers[node.file_id] == 1:
            files.append(file := manifest.files[node.file_id])
            models[path_of(file)] = id, node.raw_code
    return models, {path_of(file): file.file_id for file in files}


def _folders(config: Any) -> Iterator[tuple[str, bool]]:
    """Each project's top, all below the folders that dbt reads, and a profile of the team's own."""
    built_in = get_adapter_package_names(config.credentials.type)
    for name, project in config.load_dependencies().items():
        if name not in built_in:
            root = Path(os.path.relpath(project.project_root, config.project_root))
            yield str(root), False
            for folder in sorted(
                {*project.all_source_paths, *project.docs_paths, *project.osi_paths}
            ):
                yield str(root / folder), True
    if not (profiles := Path(get_flags().PROFILES_DIR).absolute()).is_relative_to(hints["memory"]):
        yield str(profiles), False


def _compile_templates(manifest: Any) -> None:
    """So that the warm process has them before the first task comes."""
    for macro in manifest.macros.values():
        jinja.template_cache.get_node_template(macro)
    for node in manifest.nodes.values():
        jinja.get_template(node.raw_code, {}, node)
