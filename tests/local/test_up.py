"""What `up` does about each kind of change: nothing, a sync, or a deploy and a restart.

No server starts. The bucket is moto's, and a release is the `.sql` files of dbt/ and common/.
"""

import os
from types import SimpleNamespace
from unittest import mock

import pytest

from weirline import files
from weirline.aws import s3
from weirline.local import control, state, up_to_date
from weirline.project import init
from weirline.releases import bundle, check, contents, fetch, last_build, pointer, publishing

MODEL, PACKAGED = "dbt/models/m.sql", "common/models/p.sql"
OPTIONS = state.Options()


def read_project(root, *_):
    watched = [root / "dbt/models", root / "common/models"]
    models = [file for top in watched for file in files.walk(top, files.is_leftover)]
    release = {str(f.relative_to(root)): f.read_bytes() for f in models if f.suffix == ".sql"}
    release["weirline-env.json"] = b"{}"
    tops = list(map(str, watched))
    return check.Checked(release, contents.dags(root), {}, 1, {}, tops, [], [], [])


class Project:
    def __init__(self, root, bucket):
        self.root, self.bucket, self.starts = root, bucket, 0

    def append(self, name, text="\n# An edit\n"):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("a") as file:
            file.write(text)

    def sync(self):
        publishing.sync(self.bucket, bundle.build(self.root, "local"))

    def start(self, folder):
        """In the supervisor's place."""
        self.starts += 1
        self.sync()
        reach = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        stack = state.Running("", "", "", "", self.bucket, reach)
        state.write(folder / "running.json", stack)
        return stack

    def up(self, options=OPTIONS):
        """As the command does it. Return what it came to."""
        for key in (pointer.KEY, "releases/copied.json"):  # as the emulator keeps them
            file = state.folder(self.root) / "aws/s3/0" / self.bucket / key
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes((s3.get(self.bucket, key) or [b"{}"])[0])
        if up_to_date.stack(self.root, options):
            return "nothing"
        before = self.starts
        control.up(self.root, options)
        return "restart" if self.starts > before else "sync"

    def live(self, name):
        with fetch.fetch(self.bucket, pointer.read(self.bucket).live.release) as release:
            return (release.path / name).read_text()


@pytest.fixture
def project(tmp_path, bucket, monkeypatch):
    """A project whose stack is up."""
    init.init(root := tmp_path.resolve() / "shop")
    made = Project(root, bucket)
    for file in (root / "dags").glob("*.py"):
        file.unlink()
    made.append(MODEL, "A")
    made.append(PACKAGED, "P1")
    made.append("weirline.toml", '[env.local.warehouse]\nsetup_sql = "setup.sql"\n')
    made.append("stacks/stack.py", "from infra import extra\n")
    made.append("infra/extra.py", "import naming\nPOLICY = 'policies/read.json'\n")
    monkeypatch.setattr(bundle, "check", read_project)
    monkeypatch.setattr(last_build, "library_digest", lambda: "this weirline")
    monkeypatch.setattr(control, "_follow", made.start)
    monkeypatch.setattr(control, "stop", lambda _: None)
    monkeypatch.setattr(control.tools, "require", lambda _: None)
    # Each new session of boto3 would take longer than the rest of a test.
    monkeypatch.setattr(control, "boto3", SimpleNamespace(setup_default_session=lambda: None))
    monkeypatch.setattr(state.processes, "pid", lambda *_: made.starts)
    with mock.patch.dict(os.environ):
        assert made.up() == "restart"
        yield made


def test_each_kind_of_file_gets_what_it_needs_and_no_more(project):
    needs = {
        "nothing": [
            *("report.html", "scripts/mine.py", "dbt/target/x.json", "dags/__pycache__/x.pyc"),
            *("dbt/profiles.yml", "dbt/.user.yml", "dbt/models/.m.sql.swp", "stacks/.stack.py.swp"),
        ],
        "sync": [MODEL, PACKAGED, "dbt/models/.old/hidden.sql", "dags/new.py"],
        "restart": [
            *("weirline.toml", "setup.sql", "app.py", "cdk.json", "stacks/new.py"),
            *("lambda/slack.py", "infra/extra.py", "naming.py", "policies/read.json"),
        ],
    }
    found = {need: [] for need in needs}
    for name in (name for names in needs.values() for name in names):
        project.append(name)
        found[project.up()].append(name)
    assert found == needs
    assert project.live(PACKAGED) == "P1\n# An edit\n"
    assert project.up() == "nothing"


def test_other_options_or_another_weirline_need_a_restart(project, monkeypatch):
    monkeypatch.setattr(last_build, "library_digest", lambda: "one with other requirements")
    assert project.up() == "restart"
    assert project.up(state.Options(schedule=True)) == "restart"


def test_the_files_at_hand_go_live_after_a_sync_a_rollback_or_a_cut_off_sync(project):
    project.append(MODEL, "B")
    project.sync()
    assert project.up() == "nothing"

    publishing.rollback(project.bucket)
    assert (project.up(), project.live(MODEL)) == ("sync", "AB")

    (project.root / MODEL).write_text("A")
    bundle.build(project.root, "local")  # as `weirline preview` does, without publishing
    assert (project.up(), project.live(MODEL)) == ("sync", "A")

    project.append("dags/new.py", "# new")
    with mock.patch.object(publishing, "_copy_dags"):
        project.sync()
    assert project.up() == "sync"
    assert s3.get(project.bucket, "dags/new.py")[0].startswith(b"# new")


def test_a_sync_does_not_hide_an_edit_that_also_needs_a_deploy(project):
    project.append("weirline.toml", 'readers = ["ann"]\n')
    project.sync()
    assert project.up() == "restart"
