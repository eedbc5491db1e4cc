"""What a database's copy tells the monitors."""

import pytest

from tests.fixtures.announced import in_a_task
from weirline.history.change import Arrived

pytestmark = pytest.mark.slow

PEOPLE = "raw_app.people"
TYPES = {"id": "integer", "name": "character varying"}


@pytest.fixture
def told(warehouse, monkeypatch):
    return in_a_task(monkeypatch, warehouse.bucket)


def test_each_read_tells_the_whole_shape_and_only_the_rows_that_were_fetched(site, told):
    site.settings["keep_deleted"] = True
    site.source.run("create table pets (id int primary key, born date)")
    site.copy()
    first = told.changes()[PEOPLE]
    assert (first.is_whole, first.written, first.arrived) == (
        True,
        3,
        Arrived(3, TYPES, source_rows=3),
    )

    site.copy()
    (idle,) = told.records()
    assert [(n.state, n.rows, n.change.written) for n in idle.nodes] == [("unchanged", None, 0)] * 2
    assert {n.name: n.change.arrived for n in idle.nodes}[PEOPLE] == Arrived(
        0, TYPES, source_rows=3
    )

    site.source.run(
        "update people set name = '' where id = 1",
        "insert into people values (4, null)",
        "delete from people where id = 2",
    )
    site.copy()
    changes = told.changes()
    delta = changes[PEOPLE]
    assert (delta.is_whole, delta.added, delta.replaced, delta.deleted) == (False, 1, 1, 1)
    assert (delta.arrived, delta.definition) == (
        Arrived(2, TYPES, {"name": 2}, source_rows=3),
        first.definition,
    )
    assert changes["raw_app.pets"].written == 0

    site.settings["hash"] = ["people.name"]
    site.copy()
    assert told.changes()[PEOPLE].definition != first.definition


def test_a_copy_s_repairs_say_what_they_are(site, told, warehouse):
    site.copy()
    site.copy(afresh=["people"])
    assert told.last().change.intent == "rebuild"
    warehouse.query(f"delete from {PEOPLE}")
    site.copy(check=True)
    assert told.last().change.intent == "rebuild"
    site.forget("people", id="1")
    node = told.last()
    assert (node.change.intent, node.change.deleted, node.rows) == ("forget", 1, 2)


def test_a_retry_gives_no_figure_for_what_an_earlier_try_has_loaded(site, told, monkeypatch):
    site.copy()
    monkeypatch.setenv("AIRFLOW_CTX_TRY_NUMBER", "2")
    site.copy()
    assert [node.change.written for node in told.nodes()] == [3, None]
