import json
import shutil
import subprocess
import sys
from itertools import count

import pytest
from click.testing import CliRunner

from weirline import __version__, files, versions
from weirline.cli.main import weirline
from weirline.errors import BadInput
from weirline.project import init, owned, workflow
from weirline.project.upgrade import upgrade
from weirline.releases import bundle

THEIRS = ("dags/", "dbt/", "weirline.toml", ".gitignore")
QUEUE = 'sqs.Queue(self, "Ours")'


def tree(root):
    paths = files.walk(root, files.is_leftover)
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def ours(root):
    return {name: body for name, body in tree(root).items() if not name.startswith(THEIRS)}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture(scope="module")
def first(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    released("init", "shop", cwd=folder)
    return folder / "shop"


@pytest.fixture
def old(first, tmp_path):
    return shutil.copytree(first, tmp_path / "shop")


@pytest.fixture
def new(tmp_path):
    init.init(tmp_path / "new")
    return tmp_path / "new"


@pytest.mark.parametrize(
    "saved", [lambda b: b, lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n")]
)
def test_an_unedited_project_becomes_a_new_one_and_then_stays(old, new, saved):
    for name in ("app.py", "stacks/iam.py", workflow.PATH):
        (old / name).write_bytes(saved((old / name).read_bytes()))
    theirs = {name: body for name, body in tree(old).items() if name.startswith(THEIRS)}
    theirs[".gitignore"] += b"dbt/profiles.yml\ndbt/.user.yml\n"

    changes = {change.file: change.action for change in upgrade(old)}

    assert (changes["app.py"], changes["stacks/iam.py"]) == ("updated", "removed")
    assert {name: owned.lines(body) for name, body in ours(old).items()} == {
        name: owned.lines(body) for name, body in ours(new).items()
    }
    assert theirs.items() <= (after := tree(old)).items()
    assert upgrade(old) == upgrade(new) == []
    assert tree(old) == after


def test_edited_files_are_set_aside_and_the_edits_shown(old, new, monkeypatch):
    edit(old / "stacks/stack.py", "        network =", f"        {QUEUE}\n        network =")
    edit(old / "stacks/iam.py", "from constructs import Construct\n", "")
    edit(old / "cdk.json", '"dev"', '"prod"')
    (old / "stacks/mine.py").write_text("# ours alone")
    before = tree(old)
    monkeypatch.chdir(old / "dags")

    said = CliRunner().invoke(weirline, ["upgrade"], catch_exceptions=False).output

    assert f"\n+        {QUEUE}\n" in said
    assert "\n-(1 of weirline's lines)\n" in said
    assert "Carry those edits over" in said
    assert len(said.splitlines()) < 70
    kept = {name: before[name] for name in ("cdk.json", "stacks/mine.py")}
    aside = {f"set-aside/0.1.0/{n}": before[n] for n in ("stacks/stack.py", "stacks/iam.py")}
    assert ours(old) == ours(new) | kept | aside
    assert upgrade(old) == []
    shutil.rmtree(old / versions.ASIDE)
    assert versions.edits_problem(old) is None


def test_a_workflow_keeps_its_dags_its_edits_or_its_absence(old, first):
    path = old / workflow.PATH
    edit(path, '"bitcoin-price quote-marts"', '"marts"')
    upgrade(old)
    assert path.read_text() == workflow.text(["marts"])

    for change in (lambda: edit(path, '"3.12"', '"3.13"'), path.unlink):
        shutil.rmtree(old)
        shutil.copytree(first, old)
        change()
        before = tree(old).get(workflow.PATH)
        upgrade(old)
        assert tree(old).get(workflow.PATH) == before


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        ("mine", "mine\nwork/profiles.yml\nwork/.user.yml\n"),
        ("!work/profiles.yml\r\n", "!work/profiles.yml\r\nwork/.user.yml\n"),
        ("/work/profiles.yml\nwork/.user.yml", "/work/profiles.yml\nwork/.user.yml"),
    ],
)
def test_gitignore_gains_the_personal_files_that_it_does_not_name(new, theirs, expected):
    edit(new / "weirline.toml", 'project = "dbt"', 'project = "work"')
    (new / ".gitignore").write_bytes(theirs.encode())
    assert [change.file for change in upgrade(new)] == [".gitignore"] * (theirs != expected)
    assert (new / ".gitignore").read_bytes() == expected.encode()


def test_a_later_version_changes_only_what_is_new_in_it(new, monkeypatch):
    for name in ("app.py", "lambda/slack.py"):
        (new / name).write_text((new / name).read_text() + "# ours\n")
    (new / "stacks/next.py").write_text("ours\n")
    (new / "set-aside" / __version__).mkdir(parents=True)
    (new / "set-aside" / __version__ / "app.py").write_text("from an earlier upgrade")
    later = {"app.py": b"later\n", "stacks/stack.py": b"later\n", "stacks/next.py": b"later\n"}
    current = owned.current
    monkeypatch.setattr(owned, "current", lambda text: current(text) | later)

    changes = {change.file: change for change in upgrade(new)}

    assert changes.keys() == later.keys()
    assert changes["app.py"].difference.endswith("\n+# ours")
    assert changes["app.py"].aside.endswith("app.py.2")
    assert (new / changes["stacks/next.py"].aside).read_text() == "ours\n"
    assert (new / "lambda/slack.py").read_text().endswith("# ours\n")


def test_an_upgrade_that_is_cut_off_anywhere_can_be_repeated(first, new, tmp_path, monkeypatch):
    write = owned.write
    for step in count():
        root = shutil.copytree(first, tmp_path / str(step))
        edit(root / "stacks/stack.py", "        network =", f"        {QUEUE}\n        network =")
        left = iter(range(step))
        with monkeypatch.context() as patch:
            patch.setattr(owned, "write", lambda *given, left=left: (next(left), write(*given)))
            try:
                upgrade(root)
                break
            except StopIteration:
                assert versions.project_problem(root)
        upgrade(root)
        assert ours(new).items() < ours(root).items()
        assert QUEUE in (root / "set-aside/0.1.0/stacks/stack.py").read_text()
    assert step > 3


def test_versions_that_differ_name_the_step(old, new):
    with pytest.raises(BadInput, match=r"is of weirline 0\.1\.0.*Run `weirline upgrade`"):
        bundle.build(old, "local")
    (new / versions.RECORD).write_text(json.dumps({"version": "0.10.0"}))
    for command in (lambda: bundle.build(new, "local"), lambda: upgrade(new)):
        with pytest.raises(BadInput, match=r"Install weirline 0\.10\.0"):
            command()
    (new / versions.RECORD).write_text("<<<<<<< HEAD")
    with pytest.raises(BadInput, match="is damaged"):
        upgrade(new)
    (new / versions.RECORD).write_text(json.dumps({"version": "0.1.0", "files": {"../x": ""}}))
    with pytest.raises(BadInput, match="outside the project"):
        upgrade(new)
    assert versions.deployment_problem(__version__, "prod") is None
    assert "cdk deploy -c env=prod" in versions.deployment_problem("0.1.0", "prod")
    assert "Install weirline 1.0.0" in versions.deployment_problem("1.0.0", "local")


@pytest.mark.slow
def test_a_deploy_of_a_project_that_was_not_upgraded_names_the_step(old):
    done = subprocess.run([sys.executable, "app.py"], cwd=old, capture_output=True, text=True)
    assert done.stderr.endswith("Run `weirline upgrade`.\n")
    assert "Traceback" not in done.stderr


def test_a_project_of_the_second_release_is_taken_with_the_teams_own_stack(
    second_release, new, tmp_path
):
    second_release("init", "shop", cwd=tmp_path)
    root = tmp_path / "shop"
    edit(root / "stacks/stack.py", "        network =", f"        {QUEUE}\n        network =")
    assert "0.2.0" in versions.project_problem(root)

    assert all(change.aside is None for change in upgrade(root))

    assert versions.project_problem(root) is None
    assert QUEUE.encode() in ours(root)["stacks/stack.py"]
    assert ours(root) | {"stacks/stack.py": b""} == ours(new) | {"stacks/stack.py": b""}
