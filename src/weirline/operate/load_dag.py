"""`weirline load --table`. The caller has no route to the warehouse, so a DAG does the loading."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from weirline.config import LoadOptions
from weirline.deployment import Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.operate import erasure, runs
from weirline.progress import say, several
from weirline.sources import uploads
from weirline.sources.landing import Landing
from weirline.sources.log import Log

DAG = "weirline-load"
TASK = "load"
FILES_NAMED = 10  # in the run's conf and its note. The task's log names all.
NOTE_LENGTH = 950  # Airflow keeps 1,000 characters


def load(
    paths: Sequence[Path], table: str, options: LoadOptions, *, replace: bool, rebuild: bool = False
) -> dict[str, int]:
    log = Log(Landing(Deployment.current().bucket), table)
    request = uploads.land(log, paths, options, replace) if paths else None
    files = [path.name.encode(errors="replace").decode() for path in paths[:FILES_NAMED]]
    if len(paths) > FILES_NAMED:
        files.append(f"and {len(paths) - FILES_NAMED:,} more")
    conf = {"table": table, "files": files, "request": request, "rebuild": rebuild}
    run = runs.run(DAG, conf=conf)
    if request:
        erasure.after_a_load(log, request)
    if refusal := run.refusal(TASK):
        short = refusal
        for path in paths:  # a long path would push the reason out of sight
            short = short.replace(str(path), path.name)
        _note(run, "Refused", short)
        raise BadInput(f"{refusal} Nothing was loaded.")
    result = run.check().result(TASK)
    for note in result.pop("notes"):
        say(note)
    said = ", ".join(files) + " → " * bool(files) + in_words(table, result)
    _note(run, "Rebuilt" if rebuild else "Loaded", said)
    return {"files": len(paths), **result}


def in_words(table: str, rows: Mapping[str, int]) -> str:
    deleted = f", {rows['rows_deleted']:,} deleted" if rows.get("rows_deleted") else ""
    added = several(rows["rows_added"], "row")
    return f"{table}: {added} added, {rows['rows_replaced']:,} replaced{deleted}."


def _note(run: runs.Run, title: str, said: str) -> None:
    """Say what became of the load on its run's page, which shows a note's first line alone."""
    # In a span of code, names and values from the files stay text, and are not read as Markdown.
    text = " ".join(said.replace("`", "'").split())[:NOTE_LENGTH]
    with suppress(WeirlineError):  # the load is over, whether or not this is heard
        run.set_note(f"**{title}:** `{text}`")
