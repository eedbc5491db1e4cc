"""What is taken as understood, of SQL and of a hook's Jinja. All else is a doubt."""

import pytest

from weirline.dbt.plan import jinja_calls, reads, statements
from weirline.dbt.plan.changes import Unsure

READS = {
    "with a as (select * from s.t) select * from a join d.s.u using (x)": "a d.s.u s.t",
    'select (select max(x) from "S"."T") from s.v where y in (select 1 from w)': "s.t s.v w",
    "select row_number() over (), t.user, 'snow', count(*) from s.t as t": "s.t",
    "select * from s.t unpivot (v for k in (a, b))": "s.t",
    "select * from dev.s.a as dev join dev.s.b x using (id)": "dev.s.a dev.s.b",
    "select json_parse(x), fnv_hash(y), nvl(z, 1) from s.t": "s.t",
}
CLOCKS = ("sysdate", "GETDATE ( )", "'Today'::date", "'now()'::timestamp", "'12:00 today'::date")
DOUBTS = (
    *(f"select {each}" for each in (*CLOCKS, "random()", "current_user", "age(x)")),
    *(f"select {each}" for each in ("mine(1)", 's."Mine"(1)', "nextval('s')")),
    *("select * from stl_query", "select 1 into t", "select 1; select 2", "select (", ""),
    "with gone as (delete from s.t returning *) select * from gone",
)


@pytest.mark.parametrize(("sql", "tables"), READS.items())
def test_a_querys_tables_are_found(sql, tables):
    found = reads.of_query(sql).tables
    assert sorted(".".join(filter(None, name)) for name in found) == tables.split()


@pytest.mark.parametrize("sql", DOUBTS)
def test_a_query_that_is_not_wholly_understood_is_a_doubt(sql):
    with pytest.raises(Unsure):
        reads.of_query(sql)


def test_a_hook_may_write_to_its_own_table_alone():
    for sql in ('lock "d"."s"."own"', "grant select on s.own to ann", "delete from s.own"):
        assert not reads.of_hook(sql, "s.own").without("s.own").tables
    for sql in (
        *("insert into s.log values (1)", "delete from s.own; delete from s.log", "call s.p()"),
        *("analyze s.own; drop table s.log", "grant select on s.own to role readers"),
    ):
        with pytest.raises(Unsure):
            reads.of_hook(sql, "s.own")


MACROS = {
    "lock": [
        "{% macro lock() %}{% if load_relation(this) %}{{ name(1) }}{% endif %}{% endmacro %}"
    ],
    "name": ["{% macro name(n) %}{{ model.alias }}{{ n }}{% endmacro %}"],
    "asks": ["{% macro asks() %}{% do run_query('select 1') %}{% endmacro %}"],
}


def test_a_name_is_the_templates_own_only_where_it_has_been_set():
    branch = "{% if execute %}{% set adapter = 1 %}{{ adapter }}{% endif %}"
    assert jinja_calls.steady_code(branch, {}) == set()
    assert jinja_calls.steady_code(branch + "{{ adapter }}", {}) is None


def test_steady_jinja_brings_the_code_of_its_macros():
    assert jinja_calls.steady_code("{{ lock() }}", MACROS) == {*MACROS["lock"], *MACROS["name"]}
    assert jinja_calls.steady_code("grant select on {{ this }} to {{ target.user }}", {}) == set()


@pytest.mark.parametrize(
    "expression",
    [
        *("asks()", "var('n')", "load_result('main')", "adapter.rename_relation(this, this)"),
        *("model.created_at", "[1, 2] | random", "run_started_at", "load_relation(ref('a'))"),
        "1 | as_native",
    ],
)
def test_any_other_jinja_is_a_doubt(expression):
    assert jinja_calls.steady_code(f"{{{{ {expression} }}}}", MACROS) is None


@pytest.mark.parametrize(
    ("sent", "may_have"),
    [
        ("BEGIN; insert into t select 1", False),
        ("BEGIN; insert into t select 1; COMMIT", True),
        ("insert into t select 1", True),
        ("create temporary table t as select 1; drop table old; BEGIN; COMMIT", False),
        ("BEGIN; commit; /* dbt */ create table t as select 1", True),
        ("BEGIN; insert into t select 1; truncate other", True),
    ],
)
def test_a_trail_tells_whether_rows_may_have_been_committed(sent, may_have):
    trail = statements.Trail()
    for sql in sent.split(";"):
        trail.follow(sql)
    assert trail.may_have_committed_rows == may_have


def test_a_write_is_seen_behind_comments_and_other_statements():
    for sql in (
        "/* select */ drop table t",
        "select 1; drop table t",
        "select 1 into t",
        "call p()",
    ):
        assert statements.writes(sql)
    for sql in ("", "-- drop\n(select 1);", "set x to 1; select 2", "/* a */ " * 40 + "show all"):
        assert not statements.writes(sql)


@pytest.mark.parametrize(
    ("sql", "targets"),
    [
        ("/* update x */ select 'drop table y'", set()),
        ('delete from "Dbt".a where id in (select id from b)', {"dbt.a"}),
        ("drop table if exists a; create temp table b as select 1 from c", {"a", "b"}),
        ("update a set said = '; drop table b'", {"a"}),
        ("grant select, update on table s.a to b", {"s.a"}),
        ("comment on column s.a.b is 'c'", {"s.a.b"}),
        ("call clear('a')", {statements.ANYTHING}),
    ],
)
def test_each_writing_statement_has_one_target(sql, targets):
    assert statements.targets(sql) == targets
