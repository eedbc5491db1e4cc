"""Digests that tell whether the work asked for is the same as before."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter_package_names


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode(errors="replace")).hexdigest()[:32]


def of_project(task: Any) -> str:
    """The same for two workers' copies of a project, and for no other project."""
    roots = {name: each.project_root for name, each in task.config.load_dependencies().items()}
    files = []
    for name, file in sorted(task.manifest.files.items()):
        checksum = file.checksum.checksum
        if file.checksum.name == "path":  # dbt does not read a large seed to parse it
            with Path(roots[file.project_name], file.path.original_file_path).open("rb") as seed:
                checksum = hashlib.file_digest(seed, "sha256").hexdigest()
        files.append((name, checksum))
    projects = sorted(task.config.load_dependencies().items())
    return digest(
        files, [(each.unrendered.project_dict, each.vars.to_dict()) for _, each in projects]
    )


def of_nodes(task: Any, ids: Iterable[str], everything: str) -> dict[str, str]:
    """For each node, a digest of its code and settings, and those of all that it is built from.

    Code that may read a var, a variable or a macro of the project's depends on `everything`.
    """
    built_in = get_adapter_package_names(task.config.credentials.type)
    open_ended = {"var", "env_var", "context", "builtins", "dispatch", "flags", "graph"}
    open_ended |= {m.name for m in task.manifest.macros.values() if m.package_name not in built_in}
    found: dict[str, str] = {}
    stack = list(ids)
    while stack:
        node = task.manifest.expect(stack[-1])
        parents = getattr(node, "depends_on_nodes", ())
        if unknown := [parent for parent in parents if parent not in found]:
            stack += unknown
            continue
        code = f"{getattr(node, 'raw_code', '')} {node.config.to_dict()}"
        # A seed has no code, and a large one no checksum.
        more = node.resource_type == "seed" and node.checksum.name == "path"
        more = more or not open_ended.isdisjoint(re.findall(r"\w+", code))
        found[stack.pop()] = digest(
            code,
            getattr(node, "checksum", None),
            getattr(node, "relation_name", None),
            more and everything,
            sorted(found[parent] for parent in parents),
        )
    return found
