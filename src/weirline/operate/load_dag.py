"""`weirline load --table`. The caller has no route to the warehouse, so a DAG does the loading."""

from collections.abc import Sequence
from pathlib import Path

from weirline.config import LoadOptions
from weirline.deployment import Deployment
from weirline.errors import BadInput
from weirline.operate import runs
from weirline.progress import say
from weirline.sources import uploads
from weirline.sources.landing import Landing
from weirline.sources.log import Log

DAG = "weirline-load"


def load(
    paths: Sequence[Path], table: str, options: LoadOptions, *, replace: bool, rebuild: bool = False
) -> dict[str, int]:
    log = Log(Landing(Deployment.current().bucket), table)
    request = uploads.land(log, paths, options, replace) if paths else None
    run = runs.run(DAG, conf={"table": table, "request": request, "rebuild": rebuild})
    result = run.check().result("load")
    if "refused" in result:
        raise BadInput(f"{result['refused']} Nothing was loaded.")
    for note in result["notes"]:
        say(note)
    return {"files": len(paths), **{name: result[name] for name in ("rows_added", "rows_replaced")}}
