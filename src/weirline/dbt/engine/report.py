"""The lines that a job prints, which `weirline.dbt.run` reads."""

import re

from weirline.dbt.engine.scratch import PREFIX
from weirline.dbt.results import Node
from weirline.dbt.secrets import Secrets
from weirline.warm.messages import send

LONGEST = 8_000  # characters of an error

_GONE = re.compile(rf"\n? *compiled code at .*{PREFIX}.*", re.IGNORECASE)
# A job has a process to itself, so these are the secrets of one job.
_secrets = Secrets()
hide = _secrets.add
scrub, scrub_all, scrub_json = _secrets.scrub, _secrets.scrub_all, _secrets.scrub_json


def tidy(text: str) -> str:
    """Without paths that will not outlive the job, or secrets in any letter case."""
    return _secrets.scrub_any_case(_GONE.sub("", text) if PREFIX in text else text)


def say(text: str, level: str = "info", about: str | None = None) -> None:
    if text := tidy(text):
        send("line", {"text": text, "level": level, "node": about})


def node(state: Node) -> None:
    send("node", vars(state))


def end(error: str | None, permanent: bool = False) -> None:
    send("end", {"error": error and tidy(error)[:LONGEST], "permanent": permanent})
