import pytest

from weirline.errors import WeirlineError
from weirline.local import deploy_inputs, state
from weirline.project import init


def test_the_users_own_aws_and_airflow_settings_are_hidden(monkeypatch):
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_STS", "AIRFLOW_HOME"):
        monkeypatch.setenv(name, "theirs")
    monkeypatch.setenv("no_proxy", "intranet")
    environ = state.over_ours({"AWS_REGION": "us-east-1"})
    assert "theirs" not in environ.values()
    assert environ["AWS_REGION"] == "us-east-1"
    assert environ["no_proxy"] == "intranet,127.0.0.1,localhost"


def test_a_record_left_by_a_crash_is_not_a_stack_that_is_up(tmp_path):
    state.write(state.make(state.folder(tmp_path)) / "running.json", {"bucket": "b"})
    with pytest.raises(WeirlineError, match="Start it with `weirline up`"):
        state.enter(tmp_path)


@pytest.mark.parametrize("record", ['{"bucket": "b", "since_dropped": 1}', "[1]", ""])
def test_a_record_of_another_version_asks_for_a_restart(tmp_path, monkeypatch, record):
    monkeypatch.setattr(state.processes, "pid", lambda *_: 1)
    (state.make(state.folder(tmp_path)) / "running.json").write_text(record)
    with pytest.raises(WeirlineError, match="Start it with `weirline up`"):
        state.enter(tmp_path)


def test_only_what_a_deploy_reads_calls_for_another(tmp_path):
    init.init(tmp_path)

    def calls_for_a_deploy(name):
        before = deploy_inputs.Inputs.of_project(tmp_path).digest(tmp_path)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with (tmp_path / name).open("a") as file:
            file.write("\n")
        return deploy_inputs.Inputs.of_project(tmp_path).digest(tmp_path) != before

    read = ["weirline.toml", "app.py", "stacks/new.py", "dags/new.py", "dbt/models/new.sql"]
    unread = ["report.html", "dbt/target/x.json", "dbt/logs/dbt.log", "dags/__pycache__/x.pyc"]
    assert [name for name in read + unread if calls_for_a_deploy(name)] == read
