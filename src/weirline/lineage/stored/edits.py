"""Whether the live release still has a model as it was when it was built.

A release has no parsed project, so its files are compared with the build's manifest and release.
"""

import re

from weirline.dbt.plan.manifest import Json
from weirline.lineage.stored.jinja import Jinja
from weirline.lineage.stored.release import SETTINGS, Release

_READS_VALUES = re.compile(r"\b(?:env_)?var\s*\(")
_SETTINGS_THAT_COUNT = re.compile(
    r"hook|sql_header|unique_key|predicates|strategy|check_cols|updated_at|event_time"
)


def is_edited(node: Json, jinja: Jinja, built: Release, live: Release) -> bool:
    if built.id == live.id:
        return False
    package, path, code = node["package_name"], node["original_file_path"], node["raw_code"]
    text = live.text(package, path)
    if node["resource_type"] == "snapshot":  # Its file has more than its query, or is YAML.
        is_same = text is not None and text == built.text(package, path)
    else:
        is_same = text is not None and _plain(text) == _plain(code)
    for macro in jinja.macros(code):
        file = live.text(macro["package_name"], macro["original_file_path"]) or ""
        is_same &= _plain(macro["macro_sql"]) in _plain(file)
    if _READS_VALUES.search(jinja.with_macros(code)):
        is_same &= built.values == live.values
    project = jinja.manifest["metadata"]["project_name"]
    owner, _, properties = (node.get("patch_path") or "").partition("://")
    for file_of in {(project, SETTINGS), (package, SETTINGS), (owner, properties)}:
        now, then = live.text(*file_of), built.text(*file_of)
        if now != then and _SETTINGS_THAT_COUNT.search(f"{now} {then}"):
            is_same &= _without_prose(now) == _without_prose(then)
    return not is_same


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _without_prose(text: str | None) -> list[str]:
    """The lines of a YAML file, less its comments and its descriptions of one line."""
    lines = (text or "").splitlines()
    return [line for line in lines if not re.match(r"\s*(#|description:|$)", line)]
