"""Whether the live release still has a model as it was when it was built.

A release has no parsed project, so its files are compared with the build's manifest and release.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

import yaml

from weirline.dbt.overlay.jinja_text import defined
from weirline.dbt.plan.manifest import Json
from weirline.dbt.plan.project import called_as, words
from weirline.lineage.stored.jinja import Jinja, hooks_of, tags
from weirline.lineage.stored.release import SETTINGS, Release

_READS_VALUES = re.compile(r"\b(?:env_)?var\s*\(")
_SETTINGS_THAT_COUNT = re.compile(
    r"hook|sql_header|unique_key|predicates|strategy|check_cols|updated_at|event_time"
    r"|contract|dispatch"
)
# Jinja that reads these may turn any setting into SQL. A call of `config` only gives settings.
_READS_SETTINGS = re.compile(
    r"\b(?:config|model|graph)\s*[.[]|[(,=]\s*(?:config|model|graph)\s*[,)]"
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
    all_code = jinja.with_macros(with_hooks)
    # A new macro may take the place of one that it calls, by dispatch or by having its name.
    is_same &= _new_macros(built, live).isdisjoint(words(tags(all_code)))
    if _READS_VALUES.search(all_code):
        is_same &= built.values == live.values
    project = jinja.manifest["metadata"]["project_name"]
    owner, _, properties = (node.get("patch_path") or "").partition("://")
    files = {(project, SETTINGS), (package, SETTINGS), (owner, properties)}
    reads_settings = _READS_SETTINGS.search(tags(all_code))
    described = _changed_properties(built, live)
    for name in list(described) if "graph" in words(tags(all_code)) else [node["name"]]:
        files |= described[name]
    for file_of in files:
        now, then = live.text(*file_of), built.text(*file_of)
        if now != then and (reads_settings or _SETTINGS_THAT_COUNT.search(f"{now} {then}")):
            is_same &= _without_prose(now) == _without_prose(then)
    return not is_same


@lru_cache(maxsize=16)
def _changed_properties(built: Release, live: Release) -> dict[str, set[tuple[str, str]]]:
    """By a model's name, the new or changed YAML files that describe it now."""
    found = defaultdict(set)
    for file_of in live.files(".yml", ".yaml"):
        text = live.text(*file_of) or ""
        if text != built.text(*file_of):
            with suppress(yaml.YAMLError, AttributeError, TypeError, KeyError):
                listed = yaml.safe_load(text)
                for each in (*(listed.get("models") or ()), *(listed.get("snapshots") or ())):
                    found[each["name"]].add(file_of)
    return found


@lru_cache(maxsize=16)
def _new_macros(built: Release, live: Release) -> set[str]:
    """Those that a file has gained, each by the name that calls it."""
    found = set()
    for file_of in live.files(".sql"):
        if now := defined(live.text(*file_of) or "", "macro"):
            found |= now - defined(built.text(*file_of) or "", "macro")
    return set(map(called_as, found))


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _without_prose(text: str | None) -> list[str]:
    """The lines of a YAML file, less its comments and its descriptions of one line."""
    lines = (text or "").splitlines()
    return [line for line in lines if not re.match(r"\s*(#|description:|$)", line)]
