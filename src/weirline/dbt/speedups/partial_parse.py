"""Let dbt parse again only the edited models, where that gives what a whole parse would.

dbt's partial parsing misses some edits, and does not revisit all that depends on a node. So it is
told which files have changed, and trusted only with models that keep their place in the project.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

from dbt.contracts.files import FileHash, SchemaSourceFile
from dbt.contracts.graph.nodes import GenericTestNode
from dbt.parser.manifest import ManifestLoader

from weirline.dbt.speedups.patching import briefly

# Other keys of a model's YAML make further nodes: versions, metrics or a semantic model.
_PLAIN_KEYS = {
    *("name", "description", "columns", "config", "constraints"),
    *("data_tests", "tests", "meta", "docs"),
}
_SECTIONS = (
    *("sources", "macros", "docs", "exposures", "metrics", "groups", "functions"),
    *("semantic_models", "saved_queries", "unit_tests", "disabled"),
)


class _NotProved(Exception):
    pass


def after_edits(parse: Callable[[], Any], manifest: Any, edited: Collection[str]) -> Any:
    """The `manifest` brought up to date, or None if the project must be parsed whole.

    `edited` are the ids of files: the SQL of models, and YAML. The `manifest` is used up.
    """
    before, order = _outline(manifest), {id: at for at, id in enumerate(manifest.nodes)}
    _as_dbt_would_save(manifest)
    for id in edited:
        _mark_as_changed(manifest.files[id])

    def compare_files(compare: Callable[..., Any], loader: Any, *rest: Any) -> Any:
        for id in edited:
            for model in _described_anew(manifest, loader.manifest.files.get(id)):
                _mark_as_changed(manifest.files[model.file_id])
        to_parse = compare(loader, *rest)
        if any(map(_would_parse_an_old_entry, manifest.files.values())):
            raise _NotProved
        return to_parse

    try:
        with (
            briefly(ManifestLoader, "read_manifest_for_partial_parse", lambda *_: manifest),
            briefly(ManifestLoader, "safe_update_project_parser_files_partially", compare_files),
        ):
            is_partial = parse() is manifest
    except _NotProved:
        return None
    if not is_partial or _outline(manifest) != before:
        return None
    # Jinja can loop over the graph, and dbt has moved each edited node to its end.
    nodes = sorted(manifest.nodes.items(), key=lambda each: order.get(each[0], len(order)))
    manifest.nodes = dict(nodes)
    return manifest


def _as_dbt_would_save(manifest: Any) -> None:
    manifest.source_patches, manifest.flat_graph = {}, {}
    for file in manifest.files.values():
        if isinstance(file, SchemaSourceFile):
            file.pp_dict = None


def _mark_as_changed(file: Any) -> None:
    """dbt's checksum ignores white space, and it does not read YAML that has kept its time."""
    file.checksum, file.path.modification_time = FileHash.empty(), 0.0


def _described_anew(manifest: Any, file: Any) -> Iterator[Any]:
    """The models whose entries in this file have changed. No other part of it may have."""
    if file is None:
        raise _NotProved
    if not isinstance(file, SchemaSourceFile):
        return
    old, new = dict(manifest.files[file.file_id].dfy), dict(file.dfy)
    # A repr tells 1 from true, and one order of keys from another, which equality does not.
    entries = [{repr(each): each for each in yaml.pop("models", ())} for yaml in (old, new)]
    names = Counter(repr(each["name"]) for each in file.dfy.get("models", ()))
    if repr(old) != repr(new) or max(names.values(), default=1) > 1:
        raise _NotProved
    for text in entries[0].keys() ^ entries[1].keys():
        entry = entries[0].get(text) or entries[1][text]
        model = manifest.nodes.get(f"model.{file.project_name}.{entry['name']}")
        if model is None or not entry.keys() <= _PLAIN_KEYS:
            raise _NotProved
        yield model


def _would_parse_an_old_entry(file: Any) -> bool:
    """For the sake of another model, dbt can put back the entry of one that has lost it."""
    planned = (file.pp_dict or {}) if isinstance(file, SchemaSourceFile) else {}
    return any(
        not set(map(repr, entries)) <= set(map(repr, file.dfy.get(key, ())))
        for key, entries in planned.items()
    )


def _outline(manifest: Any) -> list[object]:
    """All that the parse of a node may take from others, and all that must not be parsed again."""
    places = {
        id: _place(node)
        for id, node in manifest.nodes.items()
        if not isinstance(node, GenericTestNode)
    }
    parts = [
        {id: _times(part) for id, part in getattr(manifest, section).items()}
        for section in _SECTIONS
    ]
    return [places, *parts]


def _place(node: Any) -> tuple[object, ...]:
    if node.resource_type != "model" or node.is_versioned:
        return (node.created_at,)
    relation = node.database, node.schema, node.alias, node.config.materialized
    return *relation, node.group, node.access, node.deprecation_date


def _times(part: Any) -> list[float | None]:
    """When it was parsed. One id may stand for several disabled nodes."""
    versions = part if isinstance(part, list) else [part]
    return [getattr(each, "created_at", None) for each in versions]
