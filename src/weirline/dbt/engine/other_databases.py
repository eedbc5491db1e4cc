"""What a profile needs when one of the project's sources lies in another database."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from jinja2.sandbox import SandboxedEnvironment

from weirline.dbt.overlay.folders import ProjectFolder

_DATABASE_KEY = re.compile(r"""database["']?\s*:""")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def settings(project: Path, target: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    """The setting that a profile needs if a source names another database than the `target`'s.

    Without `datasharing`, dbt-redshift looks for every relation in the database that it is logged
    in to. (`ra3_node` only lifts its refusal.) With it, all of its queries of the catalog become
    SHOW commands, so a project that has no such source does not get it.
    """
    root = ProjectFolder.read(project)
    folders = [root, *root.packages(env)]
    own = str(target.get("dbname") or target.get("database"))
    asked: set[str] = set()

    def var(name: str, default: object = None) -> object:
        asked.add(name)
        given = (value for each in folders for value in reversed(each.vars.get(name, [])))
        return next((value for value in given if value is not None), default)

    context = {"var": var, "env_var": env.get, "target": {**target, "database": own}}
    for written in {each for folder in folders for each in _databases_of_sources(folder)}:
        try:
            database = SandboxedEnvironment().from_string(written).render(context)
        except Exception:  # Only dbt can tell what it is, and the setting suits any database.
            return {"datasharing": True}
        if database.strip().lower() not in (own.lower(), "", "none"):
            return {"datasharing": True}
    # A command's --vars may still name one, and dbt lets a profile read those.
    is_given = " or ".join(f"var({name!r}, none) is not none" for name in sorted(asked))
    return {"datasharing": f"{{{{ ({is_given}) | as_bool }}}}"} if asked else {}


def _databases_of_sources(folder: ProjectFolder) -> Iterator[str]:
    """As they are written. A file that is not valid is left for dbt to explain."""
    for kind in ("model", "seed", "snapshot"):
        for _, text in folder.files(kind, "*.y*ml"):
            if "sources" in text and _DATABASE_KEY.search(text):
                with suppress(yaml.YAMLError, AttributeError, TypeError):
                    for source in yaml.load(text, _LOADER).get("sources"):
                        yield str(source.get("database") or "")
