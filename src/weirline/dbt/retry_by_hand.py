"""`weirline dbt -- retry`. dbt's own does not say beforehand what it will run, or need locked."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from weirline.dbt.command import WRITES, Command
from weirline.dbt.job import Job
from weirline.dbt.results import PASSED
from weirline.errors import BadInput


def job_for(retry: Job, target: Path) -> Job:
    """The last command again, for what it left undone. The `retry`'s own flags are added."""
    try:
        last = json.loads((target / "run_results.json").read_bytes())
    except (OSError, ValueError):
        raise BadInput(f"There is nothing to retry: {target} has no run_results.json.") from None
    asked = last.get("args", {}) if isinstance(last, dict) else {}
    # Another dbt may have built in a schema of one's own, which its results do not name.
    if "own_schema" not in asked:
        raise BadInput(
            f"There is nothing to retry: the last command in {target} was no build by "
            "`weirline dbt`, or ran no node. Give that command again."
        )
    failed = {each["unique_id"]: each for each in last["results"] if each["status"] not in PASSED}
    nodes = tuple(id for id in failed if not id.startswith(("operation.", "exposure.")))
    if asked["which"] not in WRITES or not nodes:
        raise BadInput(f"The last command, `dbt {asked['which']}`, left no node to retry.")
    command = Command(
        asked["which"],
        nodes=nodes,
        vars=asked["vars"],
        full_refresh=bool(asked.get("full_refresh")),
        flags=(*_flags(asked), *retry.command.flags),
    )
    batches = {id: (each.get("batch_results") or {}).get("failed") for id, each in failed.items()}
    starts = {id: min(start for start, _ in each) for id, each in batches.items() if each}
    return replace(retry, command=command, failed_from=starts, own_schema=asked["own_schema"])


def forget(target: Path) -> None:
    """A build that fails before its nodes leaves an older one's results, perhaps of live tables."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        last = json.loads((target / "run_results.json").read_bytes())
        del last["args"]["own_schema"]
        (target / "run_results.json").write_text(json.dumps(last))


def _flags(asked: Mapping[str, Any]) -> Iterator[str]:
    """Those that change what is built."""
    for name in ("empty", "store_failures"):
        if asked.get(name):
            yield f"--{name.replace('_', '-')}"
    for name in ("event_time_start", "event_time_end"):
        if at := asked.get(name):
            yield f"--{name.replace('_', '-')}={datetime.fromisoformat(at):%Y-%m-%d %H:%M:%S}"
