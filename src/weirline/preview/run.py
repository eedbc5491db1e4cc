"""Start a preview, on the caller's side."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from weirline import venvs
from weirline.dbt.job import END, START
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.preview.result import Preview
from weirline.warm import calls

Version = tuple[Path, Mapping[str, str]]  # a dbt project with its packages, and its variables


def run(
    live: Version,
    working: Version,
    say: Callable[[str], None],
    *,
    flags: Sequence[str] = (),
    seconds: float = 1800,
    keep: bool = False,
) -> Preview:
    if not Deployment.current().warehouse.preview_secret_arn:
        raise WeirlineError(
            "This deployment has no warehouse user for previews. Run `weirline upgrade`, "
            "then deploy again."
        )
    # A preview belongs to no run, so its data interval is the last whole day.
    today = datetime.now(UTC).date()
    interval = {START: f"{today - timedelta(days=1)} 00:00:00", END: f"{today} 00:00:00"}
    found = calls.call_in(
        venvs.dbt() / "bin/python",
        "weirline.preview.job",
        "preview",
        say,
        live=(live[0], interval | dict(live[1])),
        working=(working[0], interval | dict(working[1])),
        flags=flags,
        seconds=seconds,
        keep=keep,
    )
    return Preview.load(found)
