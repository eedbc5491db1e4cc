"""The GitHub Actions workflow that `weirline init` puts in a project."""

import json
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

PATH = ".github/workflows/weirline.yml"


def text(dag_ids: Sequence[str] = ("bitcoin-price", "quote-marts")) -> str:
    """The workflow, which runs `dag_ids` on each pull request."""
    record = metadata.distribution("weirline").read_text("direct_url.json")
    template = Path(__file__).with_name("workflow.yml").read_text()
    filled = template.replace("__SOURCE__", source(record))
    return filled.replace("__DAGS__", json.dumps(" ".join(dag_ids)))


def source(direct_url: str | None) -> str:
    """Where a runner can install this same weirline from, given the installer's record of it.

    Empty for a folder or file on this machine, and for an address that may hold a credential.
    """
    record = json.loads(direct_url or "{}")
    url: str = record.get("url", "")
    if not re.fullmatch(r"https://[\w.:-]+/[\w./%+~-]+", url):
        return ""
    if vcs := record.get("vcs_info"):
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return url
