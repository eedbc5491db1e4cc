import pytest

from weirline.errors import WeirlineError
from weirline.local import state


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
