import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from weirline.project import workflow

JOBS = yaml.safe_load(workflow.text())["jobs"]


def run_step(job, name, folder, fakes, **variables):
    """Run a step's script as the runner would, with each of `fakes` a one-line program."""
    (script,) = [step["run"] for step in JOBS[job]["steps"] if step.get("name") == name]
    programs = folder / ".git" / "fakes"
    programs.mkdir(parents=True, exist_ok=True)
    for program, body in fakes.items():
        (programs / program).write_text(f"#!/bin/sh\n{body}\n")
        (programs / program).chmod(0o755)
    environ = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", **variables}
    command = ["bash", "-ec", script]
    return subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)


def test_it_passes_actionlint_which_can_fail():
    def lint(text):
        command = [Path(sys.executable).with_name("actionlint"), "-"]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    done = lint(workflow.text(["jaffle_shop"]))
    assert done.returncode == 0, done.stdout + done.stderr
    assert lint(workflow.text().replace("steps.choose.", "steps.chosen.")).returncode == 1


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("source", "allowed"),
    [("", False), ("weirline", False), ("git+https://h/o/w@1a", True), ("./w.whl", True)],
)
def test_weirline_is_never_installed_by_its_bare_name(tmp_path, job, source, allowed):
    fakes = {"python": 'echo "python $*"'}
    done = run_step(job, "Install weirline", tmp_path, fakes, WEIRLINE_SOURCE=source)
    assert (done.returncode == 0, "pip install" in done.stdout) == (allowed, allowed)


GIT = {"vcs_info": {"vcs": "git", "commit_id": "1a2b"}}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"url": "https://example.com/o/w.git", **GIT}, "git+https://example.com/o/w.git@1a2b"),
        ({"url": "https://example.com/w.whl", "archive_info": {}}, "https://example.com/w.whl"),
        ({"url": "https://me:token@example.com/o/w.git", **GIT}, ""),
        ({"url": "https://example.com/w.whl?signature=s", "archive_info": {}}, ""),
        ({"url": "file:///home/me/weirline", **GIT}, ""),
        (None, ""),
    ],
)
def test_the_source_is_the_installs_if_a_runner_can_reach_it_with_no_secret(record, expected):
    assert workflow.source(record and json.dumps(record)) == expected


@pytest.mark.parametrize(
    ("merges", "delivered_before", "expected"),
    [
        (["dbt/models/m.sql", "dags/d.py"], True, "sync"),
        (["weirline.toml", "dbt/models/m.sql"], True, "deploy"),
        (["dbt/models/m.sql"], False, "deploy"),
    ],
)
def test_it_syncs_only_if_nothing_else_changed_since_the_last_delivery(
    tmp_path, merges, delivered_before, expected
):
    def git(*arguments):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True)

    git("init", "-q")
    for name in ["app.py", *merges]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
        git("add", name)
        git("commit", "-qm", name, "--no-gpg-sign")
    last = git("rev-list", "--max-parents=0", "HEAD").strip() * delivered_before
    output = tmp_path / ".git" / "output"
    variables = {"GITHUB_EVENT_NAME": "push", "GITHUB_OUTPUT": str(output)}
    step = "Choose between a sync and a deploy"
    run_step("deliver", step, tmp_path, {"gh": f"echo {last}"}, **variables)
    assert output.read_text() == f"how={expected}\n"


def test_only_delivery_can_get_aws_credentials():
    assert "permissions" not in JOBS["check"]
    assert JOBS["deliver"]["permissions"]["id-token"] == "write"
