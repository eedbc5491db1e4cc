"""Build nodes elsewhere than the project says: in one's own schema, or under an earlier name.

The project's own naming macros still run. Each is renamed in the copy, and a macro of the same
name takes its place, which calls it and then moves what it gave.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from weirline.dbt.overlay import jinja_text
from weirline.dbt.overlay.folders import ProjectFolder
from weirline.dbt.plan.project import Relation

_MACRO = """
{%% macro generate_%(part)s_name(custom_%(part)s_name=none, node=none) -%%}
  {%%- set kept = %(kept)s.get(node.unique_id) -%%}
  {%%- set name = kept or (%(own)s(custom_%(part)s_name, node) | string | trim) -%%}
  {%%- set prefix = %(prefix)s -%%}
  {{- name if (name ~ '_').lower().startswith(prefix) else prefix ~ name -}}
{%%- endmacro %%}
"""


@dataclass(frozen=True)
class Names:
    own_schema: str | None = None  # Build in this schema, and in those that start with it.
    kept: Mapping[str, Relation] = field(default_factory=dict)  # by node

    def __bool__(self) -> bool:
        return bool(self.own_schema or self.kept)

    def macro(self, part: str, own: str) -> str:
        """The macro that names a node's "schema" or "alias", after asking the macro `own`."""
        kept = {
            id: each.schema if part == "schema" else each.name for id, each in self.kept.items()
        }
        prefix = f"{self.own_schema}_" if self.own_schema and part == "schema" else ""
        literals = {"kept": json.dumps(kept, ensure_ascii=False), "prefix": json.dumps(prefix)}
        return _MACRO % {"part": part, "own": own, **literals}


def rewritten(names: Names, folders: Sequence[ProjectFolder], ours: Path) -> dict[Path, str]:
    """The files of the copy that differ. The first folder is the root, and `ours` a new file."""
    files = {ours: ""}
    for part in ("schema", "alias"):
        macro, defined_by_root = f"generate_{part}_name", False
        for number, folder in enumerate(folders):
            own = f"weirline_own_{part}_name_{number}"
            for file, text in folder.files("macro"):
                if macro in jinja_text.defined(text, "macro"):
                    renamed = jinja_text.with_macro_renamed(files.get(file, text), macro, own)
                    files[file] = renamed + names.macro(part, f"{folder.settings['name']}.{own}")
                    defined_by_root |= number == 0
        if not defined_by_root:
            files[ours] += names.macro(part, f"dbt.{macro}")
    for folder in folders if names.own_schema else ():
        for file, text in folder.files("snapshot"):
            files[file] = jinja_text.with_config_renamed(text, "target_schema", "schema")
        for file, text in folder.files("snapshot", "*.y*ml"):
            files[file] = with_plain_schema(text)
    return files


def with_plain_schema(yaml: str) -> str:
    """A snapshot's `target_schema` passes no naming macro, and its `schema` does."""
    return re.sub(r"\btarget_schema(?=['\"]?\s*:)", "schema", yaml)


def write_plain_schema(snapshot: dict[str, Any]) -> None:
    """Make a manifest's snapshot read as it does in the copy. It stays where it is built."""
    code, config = snapshot["raw_code"], snapshot["unrendered_config"]
    snapshot["raw_code"] = jinja_text.with_config_renamed(code, "target_schema", "schema")
    config["schema"] = config.pop("target_schema")
