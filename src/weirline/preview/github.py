"""Keep one comment on a pull request: `python -m weirline.preview.github FILE`, in a workflow."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import requests

from weirline.preview.render import MARK

BOT = "github-actions[bot]"  # who a workflow's own token writes as
UNFINISHED = f"{MARK}\n### The preview did not finish\n\nThe workflow's log has the cause."


def comment(body: str) -> None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]
    issues = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    comments = f"{issues}/{event['number']}/comments"
    said = {"body": f"{body.strip() or UNFINISHED}\n\nFor commit {event['head']['sha']}."}
    page: str | None = f"{comments}?per_page=100"
    while page:
        answer = _call("GET", page)
        for found in answer.json():
            if (found["user"] or {}).get("login") == BOT and found["body"].startswith(MARK):
                _call("PATCH", f"{issues}/comments/{found['id']}", json=said)
                return
        page = answer.links.get("next", {}).get("url")
    _call("POST", comments, json=said)


def _call(method: str, url: str, **options: Any) -> requests.Response:
    headers = {
        "Authorization": f"Bearer {os.environ['GITHUB_TOKEN']}",
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }
    answer = requests.request(method, url, headers=headers, timeout=30, **options)
    answer.raise_for_status()
    return answer


if __name__ == "__main__":
    report = Path(sys.argv[1])
    try:
        comment(report.read_text(encoding="utf-8") if report.exists() else "")
    except requests.RequestException as error:
        sys.exit(f"Error: the comment was not posted: {error}. It needs `pull-requests: write`.")
