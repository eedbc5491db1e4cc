"""Start a preview, on the caller's side."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from weirline import venvs
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.preview.findings import Preview, Side
from weirline.warm import calls


def run(
    live: Side,
    prepare: Callable[[], tuple[Side, Side]],
    say: Callable[[str], None],
    *,
    cache: Path | None = None,
    seconds: float = 1800,
    keep: bool = False,
) -> Preview:
    """Compare the live and the working side that `prepare` returns.

    Meanwhile dbt starts, and parses `live`, which is a guess at the first of them. The file
    `cache` keeps that parse for the next preview.
    """
    if not Deployment.current().warehouse.preview_secret_arn:
        raise WeirlineError("This deployment has no warehouse user for previews. Deploy again.")
    with TemporaryDirectory(prefix="weirline-preview-") as work, ThreadPoolExecutor(1) as pool:

        def hand_over() -> None:
            sides = []
            try:
                sides = list(map(asdict, prepare()))
            finally:
                (partial := Path(work, "partial")).write_text(json.dumps(sides))
                partial.rename(Path(work, "sides.json"))

        prepared = pool.submit(hand_over)
        python = venvs.dbt() / "bin/python"
        options = {"work": work, "cache": cache, "seconds": seconds, "keep": keep}
        try:
            found = calls.call_in(
                python, "weirline.preview.process", "preview", say, guess=asdict(live), **options
            )
        finally:
            prepared.result()  # its error is the cause of any other
    return Preview.load(found)
