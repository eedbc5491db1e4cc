"""Build what `sync` and a deploy publish: a release, the DAG files and the graph."""

import json
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from weirline import config
from weirline.errors import BadInput
from weirline.progress import say
from weirline.releases import layout, mwaa_files, packages, project
from weirline.releases.rehearsal import Contents, rehearse

KEPT = 3


def build(root: Path, env: str) -> Path:
    """Return a folder for `publish`. The same tree gives the same bytes, and is built once.

    A project that does not parse, or a DAG file that does not import, raises BadInput.
    """
    root = root.resolve()
    settings = config.load(root)
    settings.environment(env)
    work = root / ".weirline" / "build" / env
    (work / "bundles").mkdir(parents=True, exist_ok=True)
    with FileLock(work / "lock"):
        contents = Contents(_release(root, settings, env, work), _dags(root), mwaa_files.plugins())
        release, dags = _name(contents.release), _name(contents.dags)
        bundle = work / "bundles" / layout.digest(f"{release}{dags}".encode(), contents.plugins)
        if not (bundle / layout.INDEX).exists():
            say("Parsing the dbt project and importing the DAG files")
            graph, models = rehearse(contents, settings, env, work)
            drawn = json.dumps(graph, sort_keys=True, separators=(",", ":")).encode()
            index = {"release": release, "dags": dags, "graph": layout.digest(drawn)}
            partial = work / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            _zip(partial / layout.release_file(release), contents.release)
            _zip(partial / layout.dags_file(dags), contents.dags)
            (partial / layout.graph_file(index["graph"])).write_bytes(drawn)
            (partial / layout.INDEX).write_text(json.dumps({**index, "models": models}))
            partial.rename(bundle)
        bundle.touch()
        for old in sorted(bundle.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-KEPT]:
            shutil.rmtree(old)
    return bundle


def _release(root: Path, settings: config.Config, env: str, work: Path) -> dict[str, bytes]:
    """The lists of packages stay behind: a worker needs none, and one may hold a git token."""
    folder = (root / settings.dbt.project).resolve()
    variables = settings.dbt_variables(env)
    files = project.dbt_files(folder) | packages.files(folder, work / "packages", variables)
    saved = json.dumps(variables, sort_keys=True).encode()
    return project.read(folder, files) | {layout.VARIABLES: saved}


def _dags(root: Path) -> dict[str, bytes]:
    files = project.dag_files(root / "dags")
    if taken := files.keys() & {layout.POINTER, config.FILE}:
        raise BadInput(f"Rename dags/{min(taken)}: weirline publishes a file of that name there.")
    return project.read(root / "dags", files | {config.FILE: root / config.FILE})


def _name(files: Mapping[str, bytes]) -> str:
    return layout.digest(*(part for name in sorted(files) for part in (name.encode(), files[name])))


def _zip(path: Path, files: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name in sorted(files):
            # A bare ZipInfo has a fixed date, so the archive depends on the files' content alone.
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
