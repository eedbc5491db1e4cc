import json
import os
import shutil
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


# GitHub's answers are files, and the step's own filters read them.
GH = """
if [ "$1" = run ]; then answer=runs; else answer=$(echo "$2" | cut -d/ -f6); fi
for filter; do :; done
exec jq -r "$filter" ".git/$answer.json"
"""
MODEL, SETTINGS = "dbt/models/m.sql", "weirline.toml"
DEPLOYED = {"Deploy dev": "success", "Deploy prod": "success"}
needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="jq stands in for gh's filters")


def choice(folder, merges, target, run=-1, event="push", gh=GH, listed=100):
    """What a run chooses. A merge is the file that it changes, then each attempt's steps."""

    def git(*arguments):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)

    git("init", "-q")
    runs = []
    for number, (name, *attempts) in enumerate(merges, 1):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(str(number))
        git("add", name)
        git("commit", "-qm", name, "--no-gpg-sign")
        commit = git("rev-parse", "HEAD").strip()
        runs.append({"databaseId": number, "number": number, "headSha": commit, "event": "push"})
        jobs = [
            {"steps": [{"name": step, "conclusion": ended, "started_at": str(at)}]}
            for at, steps in enumerate(attempts)
            for step, ended in steps.items()
        ]
        (folder / f".git/{number}.json").write_text(json.dumps({"jobs": jobs[::-1]}))
    (folder / ".git/runs.json").write_text(json.dumps(runs[::-1][:listed]))
    git("checkout", "-q", runs[run]["headSha"])
    output = folder / ".git" / "output"
    variables = {
        "TARGET": target,
        "GITHUB_EVENT_NAME": event,
        "GITHUB_OUTPUT": str(output),
        "GITHUB_REPOSITORY": "acme/shop",
        "GITHUB_RUN_NUMBER": str(runs[run]["number"]),
        "GITHUB_SHA": runs[run]["headSha"],
    }
    done = run_step(
        "deliver", "Choose between a sync and a deploy", folder, {"gh": gh}, **variables
    )
    return output.read_text().strip().removeprefix("how=") if done.returncode == 0 else "failed"


@needs_jq
@pytest.mark.parametrize(
    ("earlier", "target", "expected"),
    [
        ([], "dev", "sync"),
        ([], "stage", "deploy"),
        ([("dags/d.py", {"Sync dev": "failure"})], "dev", "sync"),
        ([(SETTINGS,)], "dev", "deploy"),
        ([(SETTINGS, {"Deploy dev": "success"})], "dev", "sync"),
        ([(SETTINGS, {"Deploy dev": "success"})], "prod", "deploy"),
        ([(SETTINGS, {"Deploy dev": "success", "Deploy prod": "skipped"})], "prod", "deploy"),
        ([(MODEL, {"Deploy dev": "cancelled"})], "dev", "deploy"),
        ([(SETTINGS, {"Deploy dev": "failure"}, {"Deploy dev": "success"})], "dev", "sync"),
        ([(SETTINGS, {"Deploy dev": "success"}, {"Deploy dev": "failure"})], "dev", "deploy"),
    ],
)
def test_it_syncs_only_if_nothing_else_differs_from_what_that_environment_has(
    tmp_path, earlier, target, expected
):
    assert choice(tmp_path, [("app.py", DEPLOYED), *earlier, (MODEL,)], target) == expected


@needs_jq
@pytest.mark.parametrize(
    ("newer", "listed", "expected"),
    [
        ({"Sync prod": "success"}, 100, "skip"),
        ({"Deploy prod": "failure"}, 100, "skip"),
        ({"Sync dev": "success"}, 100, "sync"),
        ({"Sync dev": "success"}, 1, "skip"),
    ],
)
def test_an_older_run_never_overwrites_a_newer_one(tmp_path, newer, listed, expected):
    merges = [("app.py", DEPLOYED), (MODEL,), (MODEL, newer)]
    assert choice(tmp_path, merges, "prod", run=1, listed=listed) == expected


@needs_jq
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"event": "workflow_dispatch"}, "deploy"),
        ({"listed": 0}, "deploy"),
        ({"gh": "exit 1"}, "failed"),
    ],
)
def test_it_deploys_by_hand_or_with_no_past_and_stops_if_github_does_not_answer(
    tmp_path, options, expected
):
    assert choice(tmp_path, [("app.py", DEPLOYED), (MODEL,)], "dev", **options) == expected


@pytest.mark.parametrize(
    ("dags", "called", "proved"),
    [
        (
            "load good",
            ["run load --env dev", "run good --env dev", "status --env dev --wait 900"],
            True,
        ),
        ("none", ["status --env dev --wait 900"], True),
        ("bad good", ["run bad --env dev"], False),
    ],
)
def test_dev_is_proved_by_its_dags_and_then_its_status(tmp_path, dags, called, proved):
    fakes = {"weirline": 'echo "$*"; [ "$2" != bad ]'}
    step = "Prove it before it is promoted"
    done = run_step("deliver", step, tmp_path, fakes, TARGET="dev", PROOF_DAGS=dags)
    assert (done.stdout.splitlines(), done.returncode == 0) == (called, proved)


@pytest.mark.parametrize("prove", ["true", "false"])
def test_a_deploy_is_followed_by_a_sync_and_by_status_unless_the_proof_follows(tmp_path, prove):
    fakes = {"weirline": 'echo "$1:$3"', "python": "echo 2", "npx": 'echo "$3"'}
    step = "Deploy ${{ env.TARGET }}"
    done = run_step("deliver", step, tmp_path, fakes, TARGET="dev", PROVE=prove)
    status = ["status:dev"] * (prove == "false")
    assert done.stdout.split() == ["doctor:dev", "deploy", "sync:dev", *status]


@needs_jq
@pytest.mark.parametrize(
    ("failing", "passes"), [("source app", True), ("DAG imports", False), (None, False)]
)
def test_a_pull_request_needs_no_database_but_passes_every_other_check(tmp_path, failing, passes):
    (tmp_path / ".github/samples/raw_app.orders").mkdir(parents=True)
    checks = json.dumps([{"check": failing, "ok": False, "detail": ""}]) if failing else ""
    cases = 'doctor) printf %s "$CHECKS"; exit 1;; up) ls samples;; *) echo "$*";;'
    fakes = {"weirline": f"case $1 in {cases} esac"}
    step = "Run the DAGs on the laptop stack"
    done = run_step("check", step, tmp_path, fakes, DAGS="revenue", CHECKS=checks)
    assert "raw_app.orders" in done.stdout
    assert (done.returncode == 0, "run revenue" in done.stdout) == (passes, passes)


def test_only_promotion_names_a_github_environment_which_changes_the_oidc_subject():
    assert [name for name, job in JOBS.items() if "environment" in job] == ["promote"]


def test_promotion_takes_the_proved_commit_with_a_role_of_its_own():
    promote = JOBS["promote"]
    assert promote["needs"] == "deliver"
    assert "needs.deliver.outputs.proved == 'true'" in promote["if"]
    assert promote["steps"][0]["with"]["ref"] == "${{ github.sha }}"
    assert promote["env"]["ROLE"] == "${{ vars.AWS_PROD_ROLE_ARN }}"


def test_only_delivery_can_get_aws_credentials():
    assert "permissions" not in JOBS["check"]
    assert JOBS["deliver"]["permissions"]["id-token"] == "write"
