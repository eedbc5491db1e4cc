"""`init`: a new project, copied from the files that this library's own repository runs on."""

import re
import shutil
import tempfile
import unicodedata
from pathlib import Path

from weirline import config, shipped
from weirline.errors import BadInput
from weirline.local import inputs
from weirline.project import dag_file, workflow
from weirline.releases import project

DBT = "dbt"
DAG_FOR_ANY_PROJECT = "dags/dbt_docs.py"
NAME_LENGTH = 20
GITIGNORE = """\
.weirline/
.venv/
.env
__pycache__/
cdk.out/
report.html
dbt/target/
dbt/logs/
dbt/dbt_packages/
"""


def init(folder: Path, dbt_project: Path | None = None) -> str | None:
    """Write the project. Given a dbt project, return the id of the DAG that builds it."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file. Name a new or empty folder.")
    if dbt_project:
        project.name(dbt_project)  # refuses a folder that is no dbt project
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
    for part in inputs.STARTER:
        part = DAG_FOR_ANY_PROJECT if dbt_project and part == "dags" else part
        _copy(shipped.path(part), root / part)
    _copy(dbt_project or shipped.path(DBT), root / DBT)
    settings = (root / config.FILE).read_text()
    settings = re.sub(r'(?m)^name = ".*"', f'name = "{name}"', settings, count=1)
    if dbt_project:
        settings = re.sub(r"(?ms)^\[quotes\].*?(?=^\[)", "", settings)
    (root / config.FILE).write_text(settings)
    (root / ".gitignore").write_text(GITIGNORE)
    dag_id = dag_file.write(root)[1] if dbt_project else None
    (root / workflow.PATH).parent.mkdir(parents=True)
    (root / workflow.PATH).write_text(workflow.text([dag_id]) if dag_id else workflow.text())
    return dag_id


def _copy(source: Path, target: Path) -> None:
    for file in inputs.files(source):
        if not file.name.startswith(".env"):
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _move_in(draft: Path, folder: Path) -> None:
    """A repository may already have a .gitignore and workflows, which are added to."""
    ignore = folder / ".gitignore"
    claimed = [path for path in draft.iterdir() if not path.name.startswith(".")]
    claimed.append(draft / workflow.PATH)
    taken = sorted(
        str(p.relative_to(draft)) for p in claimed if (folder / p.relative_to(draft)).exists()
    )
    if taken:
        raise BadInput(f"{folder} already has {', '.join(taken)}. Name a new or empty folder.")
    if ignore.exists():
        (draft / ignore.name).write_bytes(ignore.read_bytes() + b"\n" + GITIGNORE.encode())
    for file in filter(Path.is_file, draft.rglob("*")):
        copy = folder / file.relative_to(draft)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
