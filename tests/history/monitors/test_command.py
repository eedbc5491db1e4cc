"""The command and the DAG's work, on a bucket."""

import gzip
import json
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from weirline.aws import s3
from weirline.cli import target
from weirline.cli.monitors import monitors
from weirline.errors import BadInput, WeirlineError
from weirline.history import keys
from weirline.history.change import Change
from weirline.history.monitors.layout import Layout
from weirline.history.monitors.watch import Look
from weirline.history.record import NodeRun, Record, pack
from weirline.history.writer import Writer
from weirline.releases import watching


@pytest.fixture
def load(bucket):
    def save(*counts, table="raw.orders"):
        for rows in counts:
            now = time.time()
            of = keys.Try("load", f"manual__{now}", "load", int(now * 1000))
            change = Change(table, is_whole=True, written=rows)
            node = NodeRun(f"load.{table}", table, "success", now, rows=rows, change=change)
            Writer(bucket, of, pytest.fail).save(Record(of, 1, "load", "success", nodes=(node,)))

    return save


@pytest.fixture
def ask(bucket, monkeypatch):
    attached = SimpleNamespace(deployment=SimpleNamespace(bucket=bucket))
    monkeypatch.setattr(target, "attach", lambda env: attached)
    return lambda *words: CliRunner().invoke(monitors, words, catch_exceptions=False)


def alerts(bucket):
    sent = []
    watching.alert(bucket, sent.append, follows_schedules=True)
    return [message.subject for message in sent]


def test_it_lists_what_is_wrong_now_and_writes_nothing(ask, load, bucket, tmp_path):
    assert ask().stdout == "No table has been loaded or built yet.\n"
    load(*[1000] * 5)
    assert (ask().exit_code, ask("--json").stdout) == (0, "[]\n")
    load(500)
    found = ask("--json", "--output", tmp_path / "page.html")
    (finding,) = json.loads(found.stdout)
    assert found.exit_code == 1 and finding.pop("since")
    message = "It has 500 rows, and usually about 1,000."
    assert finding == {"table": "raw.orders", "kind": "volume", "message": message}
    assert message in (tmp_path / "page.html").read_text() and message in ask().stdout
    assert ask("--kind", "stale").exit_code == 0
    assert not s3.exists(bucket, keys.MONITORS)


def test_a_finding_is_sent_once_though_a_send_fails_and_others_look(ask, load, bucket):
    def refuse(message):
        raise ConnectionError

    load(*[1000] * 5, 500)
    with pytest.raises(ConnectionError):
        watching.alert(bucket, refuse, follows_schedules=True)
    overtaken = Look(bucket, Layout(), time.time())
    assert alerts(bucket) == ["raw.orders: an unusual number of rows"]
    assert not overtaken.store() and alerts(bucket) == []
    load(1000)
    assert alerts(bucket) == ["Over: raw.orders: an unusual number of rows"]
    assert alerts(bucket) == []


def test_accepting_names_one_table(ask, load):
    for table in ("raw.orders", "old.orders"):
        load(*[1000] * 5, 500, table=table)
    for name, said in [("orders", "could be old.orders or raw"), ("raw.order", "Did you mean")]:
        with pytest.raises(BadInput, match=said):
            ask("--accept", name)
    assert "Accepted volume of raw.orders" in ask("--accept", "RAW.Orders").stdout
    load(500)
    assert [each["table"] for each in json.loads(ask("--json").stdout)] == ["old.orders"]


def test_it_learns_from_the_history_of_version_2(ask, load, bucket):
    for days_ago in range(9, 0, -1):
        at = time.time() - days_ago * 86_400 + 60
        of = keys.Try("load", f"scheduled__{at}", "load", int(at * 1000))
        node = {"id": "load.raw.orders", "name": "raw.orders", "state": "success", "started": at}
        saved = {"version": 2, "of": vars(of), "number": 1, "command": "load", "state": "success"}
        s3.put(bucket, of.record, pack(saved | {"nodes": [node | {"rows": 1000}]}))
        s3.put(bucket, keys.recent(of.started, of.dag, of.run), b"")
    load(500)
    assert "It has 500 rows, and usually about 1,000." in ask().stdout


@pytest.mark.parametrize("body", [b"damaged", gzip.compress(b'{"version": 99}', mtime=0)])
def test_a_memory_that_cannot_be_read_is_refused_with_the_way_out(ask, bucket, body):
    s3.put(bucket, keys.MONITORS, body)
    with pytest.raises(WeirlineError, match="delete the object"):
        ask()
