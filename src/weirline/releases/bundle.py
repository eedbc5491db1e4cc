"""Build what `sync` and a deploy publish: a release, the DAG files and the graph."""

import json
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from filelock import FileLock

from weirline import config, versions
from weirline.dbt.probe.inputs import NOTHING, Inputs
from weirline.progress import say
from weirline.releases import fetch, last_build, layout
from weirline.releases.check import Checked, check

KEPT = 3


def build(root: Path, env: str) -> Path:
    """Return a folder for `publish`. The same tree gives the same bytes, and is built once.

    A project that does not parse, or a DAG file that does not import, raises BadInput.
    """
    root = root.resolve()
    versions.require_project(root)
    settings = config.load(root)
    settings.environment(env)
    work = last_build.folder(root, env)
    (work / "bundles").mkdir(parents=True, exist_ok=True)
    with FileLock(work / "lock"):
        last, library = last_build.read(root, env), last_build.library_digest()
        tree = last_build.tree_digest(root, last["watched"], library)
        if not last_build.bundle_of(root, env, last, tree):
            say("Reading the dbt project and importing the DAG files")
            checked = check(root, settings, env, work)
            # The digest from before the reading is the better one: it notices an edit meanwhile.
            if checked.watched != last["watched"]:
                tree = last_build.tree_digest(root, checked.watched, library)
            last = {"tree": tree, "bundle": _save(checked, work), "watched": checked.watched}
            last |= {"inputs": checked.inputs, "notes": checked.notes}
            last |= {"schedules": checked.schedules, "schemas": checked.schemas}
            last_build.write(root, env, last)
    for note in filter(None, [*last["notes"], versions.edits_problem(root)]):
        say(note)
    return work / "bundles" / str(last["bundle"])


def checkout(root: Path, env: str, into: Path) -> fetch.Release:
    """The working folder's dbt project as a worker would get it, with its packages installed."""
    bundle = build(root, env)
    release = json.loads((bundle / layout.INDEX).read_bytes())["release"]
    return fetch.unpack((bundle / layout.release_file(release)).read_bytes(), into, release)


def task_inputs(root: Path, env: str) -> Inputs:
    """The `vars` and `env` of the dbt tasks in the last build, taken together."""
    return cast(Inputs, last_build.read(root, env).get("inputs", NOTHING))


def schedules(root: Path, env: str) -> list[dict[str, Any]]:
    """When each of the working folder's DAGs runs."""
    build(root, env)
    return list(last_build.read(root, env)["schedules"])


def dbt_schemas(root: Path, env: str) -> tuple[str, ...]:
    """The schemas that the dbt project of the last build has to itself."""
    return tuple(last_build.read(root, env)["schemas"])


def _save(checked: Checked, work: Path) -> str:
    graph = json.dumps(checked.graph, sort_keys=True, separators=(",", ":")).encode()
    release, dags = _name(checked.release), _name(checked.dags)
    index = {"release": release, "dags": dags, "graph": layout.digest(graph)}
    bundle = work / "bundles" / layout.digest(json.dumps(index).encode())
    if not bundle.exists():
        partial = work / "bundles" / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        _zip(partial / layout.release_file(release), checked.release)
        _zip(partial / layout.dags_file(dags), checked.dags)
        (partial / layout.graph_file(index["graph"])).write_bytes(graph)
        (partial / layout.INDEX).write_text(json.dumps({**index, "models": checked.models}))
        partial.rename(bundle)
    bundle.touch()
    for old in sorted(bundle.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-KEPT]:
        shutil.rmtree(old)
    return bundle.name


def _name(bodies: Mapping[str, bytes]) -> str:
    return layout.digest(*(p for name in sorted(bodies) for p in (name.encode(), bodies[name])))


def _zip(path: Path, bodies: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name in sorted(bodies):
            # A bare ZipInfo has a fixed date, so the archive depends on the files' content alone.
            archive.writestr(zipfile.ZipInfo(name), bodies[name], zipfile.ZIP_DEFLATED)
