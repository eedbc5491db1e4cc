"""Start a preview, on the caller's side."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict
from tempfile import TemporaryDirectory

from weirline import venvs
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.preview.findings import Preview, Selection, Side
from weirline.preview.request import Request
from weirline.preview.time_limit import out_of_time, time_limit
from weirline.warm import calls


def run(
    live: Side,
    prepare: Callable[[], tuple[Side, Side]],
    say: Callable[[str], None],
    *,
    selection: Selection | None = None,
    seconds: float = 1800,
    keep: bool = False,
    warm: bool = False,
) -> Preview:
    """Compare the live and the working side that `prepare` returns.

    Meanwhile dbt starts, and reads `live`, which is a guess at the first of them. With `warm`, a
    process stays behind that has dbt imported, for a caller with many previews to make.
    """
    if not Deployment.current().warehouse.preview_secret_arn:
        raise WeirlineError("This deployment has no warehouse user for previews. Deploy again.")
    python, stop = venvs.dbt() / "bin/python", threading.Event()
    with TemporaryDirectory(prefix="weirline-preview-") as work, ThreadPoolExecutor(1) as pool:
        request = Request(live, selection or Selection(), work, seconds, keep)
        asked = python, "weirline.preview.process", "preview", say, asdict(request)
        found = pool.submit(calls.call_in, *asked, stop=stop, warm=warm)
        try:
            # Preparing runs the project's Jinja and its DAG files, which may never end.
            with time_limit(seconds, out_of_time(seconds)):
                sides = prepare()
            partial = request.sides.with_suffix(".partial")
            partial.write_text(json.dumps([asdict(side) for side in sides]))
            partial.rename(request.sides)
            # A signal that the system gives to another thread is seen only when this one wakes.
            while not wait([found], 0.2).done:
                pass
        finally:
            stop.set()
        return Preview.load(found.result())
