"""`restore`, `undo` and `orphans --drop`. The caller has no route, so a DAG does the work."""

from typing import Any

from weirline.errors import BadInput
from weirline.operate import runs
from weirline.sources.log import Entry, Log

DAG, TASK = "weirline-repair", "repair"


def ask(action: str, **arguments: object) -> Any:
    run = runs.run(DAG, conf={"action": action, "arguments": arguments})
    if refusal := run.refusal(TASK):
        raise BadInput(refusal)
    return run.check().result(TASK)


def load_to_undo(log: Log, number: int | None) -> tuple[int, Entry]:
    """To ask again for an undo that was cut off must not withdraw the load before it."""
    last = log.entry(log.summary.length) if log.summary.length else None
    if number is None and last and last.withdraws:
        if log.is_settled:
            raise BadInput(
                f"Load {last.withdraws} of {log.table} is withdrawn. To withdraw another, name it "
                f"with --load. `weirline history {log.table} --json` gives the number of each."
            )
        number = last.withdraws
    if number is not None:
        withdrawn = log.entry(number) if number in log.summary.withdrawn else None
        return number, withdrawn or log.load(number)
    if newest := log.last_change():
        return newest
    raise BadInput(
        f"The landing has no load of {log.table} to undo. It can make a table again only if "
        "`weirline load --table`, a source or a LoadOperator has filled it."
    )
