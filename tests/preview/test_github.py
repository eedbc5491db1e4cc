import sys

from tests.fixtures.github import github  # noqa: F401
from tests.project.test_workflow import JOBS, run_step
from weirline.preview.render import MARK


def push(github, commit, report, **variables):  # noqa: F811
    fakes = {"weirline": report, "python": f'exec {sys.executable} "$@"'}
    environ = github.variables(commit) | {"TARGET": "dev"} | variables
    run_step("preview", "Preview", github.folder, fakes, **environ)
    return run_step("preview", "Comment", github.folder, fakes, **environ)


def test_one_comment_is_kept_up_to_date_among_many(github):  # noqa: F811
    for _ in range(150):
        github.add("reviewer", f"{MARK} quoted")
    push(github, "1a", f"echo '{MARK} first'")
    assert github.comments[150]["body"] == f"{MARK} first\n\nFor commit 1a."
    push(github, "2b", "exit 1")
    assert "did not finish" in github.comments[150]["body"]
    assert [comment["body"] for comment in github.comments[:150]] == [f"{MARK} quoted"] * 150
    assert len(github.comments) == 151


def test_a_refused_token_is_explained(github):  # noqa: F811
    done = push(github, "1a", "true", GITHUB_TOKEN="other")
    assert (done.returncode, "pull-requests: write" in done.stderr) == (1, True)


def test_a_pull_request_gets_only_the_preview_role_and_a_fork_none():
    for name, job in JOBS.items():
        roles = [step.get("with", {}).get("role-to-assume") for step in job["steps"]]
        if name == "preview":
            assert "head.repo.full_name == github.repository" in job["if"]
            assert list(filter(None, roles)) == ["${{ vars.AWS_PREVIEW_ROLE_ARN }}"]
        elif any(roles):
            assert "github.event_name != 'pull_request'" in job["if"]
