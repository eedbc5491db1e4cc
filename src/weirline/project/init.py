"""`init`: a new project, copied from the files that this library's own repository runs on."""

import json
import os
import re
import shutil
import tempfile
import unicodedata
from pathlib import Path

from weirline import config, files, shipped, versions
from weirline.dbt.probe import asking
from weirline.errors import BadInput
from weirline.progress import say
from weirline.project import dag_file, gitignore, owned, workflow
from weirline.releases import contents

DBT = "dbt"
DAG_FOR_ANY_PROJECT = "dags/dbt_docs.py"
NAME_LENGTH = 20


def init(folder: Path, dbt_project: Path | None = None) -> str | None:
    """Write the project. Given a dbt project, return the id of the DAG that builds it."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file. Name a new or empty folder.")
    if dbt_project:
        contents.project_name(dbt_project)  # refuses a folder that is no dbt project
    # Made aside first, so that a refusal leaves nothing behind.
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch)
        dag_id = _write(draft, name_for(folder), dbt_project)
        _move_in(draft, folder)
    return dag_id


def name_for(folder: Path) -> str:
    """The folder's name, as far as AWS allows it in the names of buckets and warehouses."""
    plain = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    name = re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", plain.lower()))
    return name[:NAME_LENGTH].strip("-") or "weirline"


def _write(root: Path, name: str, dbt_project: Path | None) -> str | None:
    top = shipped.path("")
    for part in (config.FILE, DAG_FOR_ANY_PROJECT) if dbt_project else shipped.STARTER:
        for file in files.walk(top / part):
            _copy(file, root / file.relative_to(top))
    settings = (root / config.FILE).read_text()
    settings = re.sub(r'(?m)^name = ".*"', f'name = "{name}"', settings, count=1)
    place = _copy_project(dbt_project.resolve(), root) if dbt_project else DBT
    if dbt_project:
        settings = re.sub(r"(?ms)^\[quotes\].*?(?=^\[)", "", settings)
        quoted = json.dumps(place, ensure_ascii=False)
        settings = settings.replace(f'project = "{DBT}"', f"project = {quoted}")
    (root / config.FILE).write_text(settings, encoding="utf-8")
    ignored = gitignore.text(place, has_report=not dbt_project)
    (root / gitignore.NAME).write_text(ignored, encoding="utf-8")
    dag_id = dag_file.write(root)[1] if dbt_project else None
    bodies = owned.current(workflow.text([dag_id]) if dag_id else workflow.text())
    bodies[versions.RECORD] = owned.record_text(owned.record_of(bodies))
    for path, body in bodies.items():
        owned.write(root / path, body)
    return dag_id


def _copy_project(source: Path, root: Path) -> str:
    """Copy it with all that it reads beside it, and without its secrets. Return where it is."""
    with asking.in_this_shell() as dbt:
        found = dbt("source_files", folder=source)
    left: set[Path] = set()

    def stays(path: Path) -> bool:
        if files.is_leftover(path):
            return True
        # dbt does not look into a linked folder, and would look into a copy of it.
        if files.is_private(path) or _is_key(path) or (path.is_symlink() and path.is_dir()):
            left.add(path)
        return path in left

    taken = set(map(Path, found["files"]))
    taken.update(file for folder in found["folders"] for file in files.walk(Path(folder), stays))
    for folder in left & {parent for file in taken for parent in file.parents}:
        left ^= {folder, *files.walk(folder, files.is_leftover)}
    place = _place(source, taken)
    for file in taken:
        _copy(file, Path(os.path.normpath(root / place / os.path.relpath(file, source))))
    for note in found["notes"] + contents.left_out(left - taken, source):
        say(note)
    return place


def _place(source: Path, taken: set[Path]) -> str:
    """dbt/, unless what the project reads beside it would not fit among the stack's files."""
    top = Path(os.path.commonpath([source, *taken]))
    beside = [file.relative_to(top).parts for file in taken if not file.is_relative_to(source)]
    ours = {Path(name).parts[0] for name in (*shipped.OWNED, *shipped.STARTER)} | {"samples"}
    if top in (source, source.parent) and all(p[1:] and p[0].lower() not in ours for p in beside):
        return DBT
    return str(DBT / source.relative_to(top))


def _is_key(path: Path) -> bool:
    return path.suffix.lower() in (".pem", ".key", ".p8") or bool(contents.plain_secret(path))


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _move_in(draft: Path, folder: Path) -> None:
    """A repository may already have a .gitignore, tests and workflows, which are added to."""
    ignore = folder / gitignore.NAME
    names = [file.relative_to(draft) for file in files.walk(draft, lambda _: False)]
    claimed = {n if n.parts[0] in ("tests", ".github") else Path(n.parts[0]) for n in names}
    if taken := sorted(str(n) for n in claimed if (folder / n).exists() and folder / n != ignore):
        raise BadInput(f"{folder} already has {', '.join(taken)}. Name a new or empty folder.")
    if ignore.exists():
        ours = draft / ignore.name
        ours.write_bytes(ignore.read_bytes() + b"\n" + ours.read_bytes())
    for name in names:
        _copy(draft / name, folder / name)
