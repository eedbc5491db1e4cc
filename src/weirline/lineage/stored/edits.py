"""Whether the live release still has a model as it was when it was built.

A release has no parsed project, so its files are compared with the build's manifest and release.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

import yaml

from weirline.dbt.plan.manifest import Json
from weirline.lineage.stored.jinja import Jinja, hooks_of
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
    with_hooks = " ".join([code, *hooks_of(node)])
    for macro in jinja.macros(with_hooks):
        file = live.text(macro["package_name"], macro["original_file_path"]) or ""
        is_same &= _plain(macro["macro_sql"]) in _plain(file)
    if _READS_VALUES.search(jinja.with_macros(with_hooks)):
        is_same &= built.values == live.values
    project = jinja.manifest["metadata"]["project_name"]
    owner, _, properties = (node.get("patch_path") or "").partition("://")
    files = {(project, SETTINGS), (package, SETTINGS), (owner, properties)}
    for file_of in files | _changed_properties(built, live)[node["name"]]:
        now, then = live.text(*file_of), built.text(*file_of)
        if now != then and _SETTINGS_THAT_COUNT.search(f"{now} {then}"):
            is_same &= _without_prose(now) == _without_prose(then)
    return not is_same


@lru_cache(maxsize=16)
def _changed_properties(built: Release, live: Release) -> dict[str, set[tuple[str, str]]]:
    """By a model's name, the new or changed YAML files that describe it now."""
    found = defaultdict(set)
    for file_of in live.files(".yml", ".yaml"):
        text = live.text(*file_of) or ""
        if _SETTINGS_THAT_COUNT.search(text) and text != built.text(*file_of):
            with suppress(yaml.YAMLError, AttributeError, TypeError, KeyError):
                listed = yaml.safe_load(text)
                for each in (*(listed.get("models") or ()), *(listed.get("snapshots") or ())):
                    found[each["name"]].add(file_of)
    return found


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _without_prose(text: str | None) -> list[str]:
    """The lines of a YAML file, less its comments and its descriptions of one line."""
    lines = (text or "").splitlines()
    return [line for line in lines if not re.match(r"\s*(#|description:|$)", line)]
