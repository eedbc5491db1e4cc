import json
import marshal
import os
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.fixtures.dbt import alive, until
from weirline.errors import BadInput, WeirlineError
from weirline.warm import client, memory, place

ENV = {"PYTHONPATH": str(Path(__file__).parent), "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.fixture(autouse=True)
def tmpdir_(tmp_path, monkeypatch):
    """Far longer than a socket's path may be."""
    folder = tmp_path / ("long " * 30)
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    place.stop_all(tmp_path)


def ask(request="look", lines=None, module="served", **env):
    lines = [] if lines is None else lines
    status = client.run(module, request, lines.append, env=ENV | env)
    return json.loads(lines[0]) | {"status": status}


def begin(pool, request, **named):
    lines = []
    running = pool.submit(client.run, "served", request, lines.append, env=ENV, **named)
    return running, json.loads(until(lambda: lines)[0]), lines


def gone(pid):
    try:
        return not alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return True


def test_requests_share_a_warm_process_and_nothing_else(tmp_path, monkeypatch):
    alike = ("LANGCHAIN_API_KEY", "HOMEBREW_GITHUB_API_TOKEN", "LD_SDK_KEY", "OPENSSL_PASS")
    first = ask("first", SECRET="marker", **dict.fromkeys(alike, "marker"))
    monkeypatch.chdir(tmp_path)
    second = ask("second", OTHER="é'\"\n")

    assert first["parent"] == second["parent"] != os.getpid()
    assert (first["status"], first["env"]["SECRET"]) == (7, "marker")
    assert second["env"] == ENV | {"OTHER": "é'\"\n"}
    assert (second["seen"], second["cwd"]) == (["second"], str(tmp_path))
    server = psutil.Process(first["parent"])
    assert "marker" not in f"{second['prepared_with']}{server.environ()}{server.cmdline()}"


def test_a_request_has_its_callers_umask():
    ask()
    before = os.umask(0o027)
    try:
        assert ask()["umask"] == 0o027
    finally:
        os.umask(before)


def test_what_a_request_keeps_reaches_later_ones():
    ask("keep this")
    until(lambda: ask()["recalled"] == "this")


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "LIMIT", 100)
    monkeypatch.setattr(memory, "_known", {})
    for key in "abc":
        memory.absorb(marshal.dumps({key: b"x" * 40}))
    memory.absorb(marshal.dumps({"cut short": b"x"})[:-2])
    memory.keep("huge", b"x" * 51)
    assert [key for key in ("a", "b", "c", "cut short", "huge") if memory.recall(key)] == ["b", "c"]


def test_only_its_own_user_can_reach_it(tmpdir_):
    ask()
    (pid_file,) = place.running(tmpdir_)
    for folder in (pid_file.parent, place.socket_path(pid_file).parent):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_folder_that_others_can_enter_is_not_used(tmpdir_):
    place.home().chmod(0o755)
    with pytest.raises(WeirlineError, match="not this user's alone"):
        place.home()
    assert ask()["parent"] == os.getpid()


def test_it_exits_when_idle_and_leaves_no_file(tmpdir_):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(ask, WEIRLINE_WARM="1")
        (pid_file,) = until(lambda: place.running(tmpdir_))
    until(lambda: gone(running.result()["parent"]))
    assert not pid_file.exists()
    assert not place.socket_path(pid_file).exists()


@pytest.mark.parametrize("switch", [{"WEIRLINE_WARM": "0"}, {"AIRFLOW__WEIRLINE__WARM": "Off"}])
def test_it_can_be_switched_off(tmpdir_, switch):
    answer = ask(**switch)
    assert (answer["parent"], answer["status"], place.running(tmpdir_)) == (os.getpid(), 7, [])
    with pytest.raises(BadInput, match="WEIRLINE_WARM is 'maybe'"):
        ask(WEIRLINE_WARM="maybe")


def test_another_takes_over_when_it_is_killed_and_its_requests_run_on(tmp_path):
    with ThreadPoolExecutor() as pool:
        running, first, _ = begin(pool, f"wait {tmp_path}/go")
        os.kill(first["parent"], signal.SIGKILL)
        second = ask()
        (tmp_path / "go").touch()
        assert running.result() == second["status"] == 7
    assert second["parent"] != first["parent"]


def test_a_fresh_process_takes_over_when_it_hangs(monkeypatch):
    hung = ask()["parent"]
    os.kill(hung, signal.SIGSTOP)
    monkeypatch.setattr(client, "PATIENCE", 1)
    assert ask()["parent"] == os.getpid()
    until(lambda: gone(hung))


def test_a_stale_one_is_replaced(tmp_path):
    (certificates := tmp_path / "ca.pem").write_text("old")
    stale = ask(SSL_CERT_FILE=str(certificates))["parent"]
    certificates.write_text("new")
    assert ask(SSL_CERT_FILE=str(certificates))["parent"] != stale
    until(lambda: gone(stale))


def test_their_number_is_bounded(tmp_path, tmpdir_):
    for number in range(client.MOST + 1):
        (tmp_path / f"m{number}.py").write_text("from served import *")
        ask(module=f"m{number}", PYTHONPATH=f"{tmp_path}:{ENV['PYTHONPATH']}")
    assert len(place.running(tmpdir_)) == client.MOST
    assert place.stop_all(tmp_path) == client.MOST
    assert place.running(tmpdir_) == []


def test_tasks_that_start_together_share_one():
    with ThreadPoolExecutor(6) as pool:
        assert len({answer["parent"] for answer in pool.map(ask, "abcdef")}) == 1


def test_it_outlives_the_process_group_of_the_task_that_started_it(tmpdir_):
    code = f"from weirline.warm.client import run; run('served', '', print, env={ENV}); input()"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", code],
        env=os.environ | {"TMPDIR": str(tmpdir_)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as task:
        first = json.loads(task.stdout.readline())
        assert psutil.Process(task.pid).children() == []
        os.killpg(task.pid, signal.SIGKILL)
        assert task.stdout.read() == b""  # it holds none of the task's pipes open
    assert ask()["parent"] == first["parent"]


@pytest.mark.parametrize("warm", [True, False])
def test_stopping_interrupts_the_request_and_ends_what_it_started(warm):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running, facts, lines = begin(pool, "wait /never", stop=stop, warm=warm)
        stop.set()
        assert (running.result(), lines[-1]) == (130, "interrupted")
    until(lambda: gone(facts["helper"]) and gone(facts["pid"]))


def test_a_request_that_ignores_a_stop_is_killed(monkeypatch):
    monkeypatch.setattr(client, "GRACE", 0)
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running, facts, _ = begin(pool, "ignore", stop=stop)
        until(lambda: psutil.Process(facts["pid"]).status() == psutil.STATUS_STOPPED)
        stop.set()
        assert running.result() is None
    until(lambda: gone(facts["helper"]) and gone(facts["pid"]))


def test_failures_come_back_as_lines():
    lines = []
    assert ask("raise oops", lines)["status"] == 1
    assert lines[-1] == "ValueError: oops"
    assert client.run("no_such_module", "", lines.append, env=ENV) is None
    assert "No module named 'no_such_module'" in lines[-1]


def test_it_warms_up_once_and_as_soon_as_the_first_request_has_ended():
    first = ask()
    until(lambda: not psutil.Process(first["parent"]).children())
    assert [first["warmed"], ask()["warmed"], ask()["warmed"]] == [[], ["once"], ["once"]]
