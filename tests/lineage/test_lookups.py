"""Which of a model's statements history keeps as the queries of its Jinja."""

import pytest

from weirline.dbt.engine.events import Event
from weirline.dbt.engine.lookups import MOST, Lookups
from weirline.dbt.plan.candidates import Name


def kept(*sent, status="compiling"):
    lookups = Lookups()
    for sql in sent:
        data = {"sql": f'/* {{"app": "dbt"}} */\n{sql}', "node_info": {"node_status": status}}
        lookups.hear(Event("SQLQuery", node="model.p.a", data=data))
    return lookups.by_node({"dbt"}).get("model.p.a")


def test_only_a_query_of_values_that_is_sent_while_compiling_is_kept():
    assert kept("select pg_backend_pid()", "select a from s.t") == ["select a from s.t"]
    assert kept("select a from s.t", status="executing") is None


def test_a_write_or_a_long_query_is_marked_as_missing():
    assert kept("select 1", "copy s.t from 's3://b' credentials 'x'") == ["select 1", None]
    assert kept(f"select {'x' * MOST}") == [None]


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ("select a from s.t where b = 'bo@x.org'", "select a from s.t where b = '?'"),
        (r"select 'O''Neil', 'it\'s -- me', $n$Bo's$n$, a1", "select '?', '?', '?', a1"),
        ("select 4917612345, -52.52, 1e10, a order by 4", "select 999, -999, 999, a order by 4"),
        ('select "t--2020".a -- Bo\'s\nfrom/* Bo */s.t', 'select "t--2020".a  \nfrom s.t'),
        ("select a from s.t where b = 'delete'", "select a from s.t where b = '?'"),
        ("select a /* of /* one */ Bo */ from s.t", None),
        ("select a from s.t where b = 'Bo", None),
        ("select bo from s.t pivot (sum(a) for b in ('bo'))", None),
    ],
)
def test_no_value_or_comment_is_kept(sent, stored):
    assert kept(sent) == [stored]


def test_a_query_comment_at_the_end_changes_nothing():
    assert kept("select pg_backend_pid()\n/* dbt */") is None


def test_a_candidate_is_named_as_its_live_table():
    sql = f'select a from "{Name("dbt", "t").candidate.schema}"."t"'
    assert kept(sql) == ['select a from "dbt"."t"']
