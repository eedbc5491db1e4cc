"""Take the overlay out of a manifest, or put it into an earlier one that is compared with."""

from typing import Any

from weirline.dbt.overlay.copy import FOLDER, HOOK_AFTER, HOOK_BEFORE

Json = dict[str, Any]


def our_macros(manifest: Json) -> Json:
    macros = manifest["macros"].items()
    return {id: macro for id, macro in macros if macro["original_file_path"].startswith(FOLDER)}


def remove_overlay(manifest: Json) -> Json:
    """Change a manifest to what the team's own project gives. Return the macros that went."""
    ours = our_macros(manifest)
    manifest["macros"] = {id: macro for id, macro in manifest["macros"].items() if id not in ours}
    stands_for = {id: f"macro.dbt.{macro['name']}" for id, macro in ours.items()}
    disabled = (node for nodes in (manifest["disabled"] or {}).values() for node in nodes)
    for node in (*manifest["nodes"].values(), *manifest["macros"].values(), *disabled):
        if needs := node.get("depends_on"):
            called = (stands_for.get(id, id) for id in needs["macros"])
            needs["macros"] = [id for id in called if id in manifest["macros"]]
        if node["resource_type"] == "operation" and node["raw_code"].startswith(HOOK_BEFORE):
            node["raw_code"] = node["raw_code"].removeprefix(HOOK_BEFORE).removesuffix(HOOK_AFTER)
    return ours


def with_overlay(manifest: Json, ours: Json) -> Json:
    """dbt would take a macro that an earlier manifest lacks, or a bare hook, for a change."""
    nodes = dict(manifest["nodes"])
    if any(macro["name"] == "weirline_hook" for macro in ours.values()):
        for id in bare_hooks(manifest):
            nodes[id] = nodes[id] | {"raw_code": HOOK_BEFORE + nodes[id]["raw_code"] + HOOK_AFTER}
    return manifest | {"macros": manifest["macros"] | ours, "nodes": nodes}


def bare_hooks(manifest: Json) -> list[str]:
    """The start and end hooks that take no orders."""
    hooks = (node for node in manifest["nodes"].values() if node["resource_type"] == "operation")
    return [hook["unique_id"] for hook in hooks if not hook["raw_code"].startswith(HOOK_BEFORE)]
