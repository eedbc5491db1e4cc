"""What single queries are made from."""

import pytest

from weirline.lineage import layouts, walk
from weirline.lineage.models import Model, Models
from weirline.lineage.sql import parsing
from weirline.lineage.traces import Column

KNOWN = {"s.t": "a b c", "s.u": "a d", "s.doc": "id body"}
CONTRACT, GROWS = {"contract": {"enforced": True}}, {"materialized": "incremental"}


class Small:
    """A project in memory. Its models are in the schema m."""

    def __init__(self, known=KNOWN, **models):
        self.known = known
        self.models = {
            f"m.{name}": each if isinstance(each, Model) else Model([each])
            for name, each in models.items()
        }
        self.model = self.models.get

    def has(self, table):
        return table in self.known or table in self.models

    def given(self, table):
        names = self.known.get(table, "").split()
        return layouts.table(table, names, is_whole=table in self.known)

    def inlined(self, cte, reader):
        return None

    def up(self, table, name):
        return walk.upstream(Models(self), Column(table, name))

    def down(self, table, name):
        return walk.downstream(Models(self), Column(table, name), lambda _: self.models)


def said(found):
    reached = ((c, role) for c, role in found.roles.items() if c.name and c.table[0] == "s")
    return {f"{c.table[2:]}.{c.name}" + f":{role}" * (role != "carried") for c, role in reached}


CASES = {
    "select a + b as x from s.t where c > 0": "t.a t.b t.c:filters",
    'select "T"."A" as x from "db"."s"."t" "T"': "t.a",
    "select d as x from s.t join s.u on t.b = u.a": "u.d t.b:joins u.a:joins",
    "select a as x from s.t right join s.u using (a)": "u.a t.a:joins",
    "select d as x from (s.t natural join s.u)": "u.d t.a:joins u.a:joins",
    "select sum(a) as x, b from s.t group by 2 having max(c) > 1": "t.a t.b:groups t.c:filters",
    "select sum(a) as x, b from s.t group by all": "t.a t.b:groups",
    "select distinct a as x, b from s.t": "t.a t.b:groups",
    "select top 1 a as x, b as c from s.t order by c": "t.a t.b:orders",
    "select b + 1 as y, y * 2 as x from s.t": "t.b",
    "select b + 1 as a, a * 2 as x from s.t": "t.a",
    "select sum(a) over (partition by b order by c) as x from s.t": "t.a t.b:groups t.c:orders",
    "select rank() over (order by c) as x from s.t": "t.c",
    "select a as x from s.t t qualify rank() over (order by b) = 1": "t.a t.b:filters",
    "select listagg(a, ',') within group (order by b) as x from s.t": "t.a t.b:orders",
    "select dateadd(day, a, b) as x, sysdate from s.t": "t.a t.b",
    "select date_trunc(a, b) as x from s.t": "t.a t.b",
    "select (select max(d) from s.u where u.a = b) as x from s.t": "u.d u.a:filters t.b:filters",
    "select a as x from s.t where exists (select * from s.u where d = 1)": "t.a u.d:filters",
    "select a as x, b from s.t union all select d, a from s.u": "t.a u.d",
    "select a as x from s.t minus select d from s.u": "t.a u.d:filters",
    "with q (x) as (select * exclude a, b from s.t) select * from q": "t.c",
    "with t as (select d from s.u), unused as (select 1 from s.t where a) select d x from t": "u.d",
    "with recursive r (x, y, z) as (select a, b, c from s.t union all select y, z, x from r) "
    "select x from r": "t.a t.b t.c",
    "select d.body.items[0].price as x from s.doc d": "doc.body",
    "select i.price as x from s.doc d, d.body.items as i at n": "doc.body",
    "select p.n as x from s.doc d, d.body i, i.parts p": "doc.body",
    "select id as x from s.doc d left join d.body.a.b.c as i on true": "doc.id doc.body:joins",
    "select k as x from s.doc d, unpivot d.body as v at k": "doc.body",
    "select * from s.t pivot (sum(a) for b in ('X', 'y'))": "t.a t.b:filters t.c:groups",
    "select * from s.t unpivot (x for k in (a, b))": "t.a t.b",
    "select id as x from s.doc d, d.body[0] i": "doc.id doc.body:joins",
    "select n as x from s.doc d, d.body i, i n": "doc.body",
    "select i as x from s.doc, s.doc.body i": "doc.body",
    "select (select max(d.id) from d.body d) as x from s.doc d": "doc.body",
    "select approximate count(distinct a) as x from s.t": "t.a",
    "select approximate percentile_disc(0.5) within group (order by a) as x from s.t": "t.a",
    "select n as x from s.doc d, d.body.list[0].sub as e at n": "doc.body",
    "select k as x from s.doc d, unpivot d.body[0] as v at k": "doc.body",
    "select w.x from s.t s join s.w on true": "w.x",
    "select (select d.b from s.u) as x from s.t d": "t.b",
    "select * from ((select a as x, b from s.t) order by b limit 1) q": "t.a t.b:orders",
    "select x from (select * from s.doc, s.t join s.u using (a)) q (x)": "doc.id t.a:joins "
    "u.a:joins",
    "select b + (select max(1) from s.u), count(*) as x from s.t group by all": "t.b:groups",
    "select b + 1, sum(a) + 1, count(*) as x from s.t group by all": "t.a:groups t.b:groups",
    "select a as x, max(b) as c from s.t group by 1 having c > 1": "t.a t.b:filters t.c:filters",
    "select b x, rank() over (order by a) c from s.t t qualify c = 1": "t.b t.a:filters "
    "t.c:filters",
    "select * from s.doc pivot (sum(body.n) for id in ('x'))": "doc.body doc.id:filters",
    "with q as (select * from s.open) select x from q where y": "open.x open.y:filters",
    "select trim(y) as y, y || 'a' as x from s.open": "open.y",
}


@pytest.mark.parametrize("sql", CASES)
def test_each_column_is_named_with_its_role(sql):
    found = Small(q=sql).up("m.q", "x")
    assert (said(found), found.unknown) == (set(CASES[sql].split()), {})


GAPS = {
    "select y as x from s.open, s.other": "ambiguous",
    "select z as y, y + 1 as x from s.open": "may be an alias",
    "select a as x from s.t union all select * from s.open": "a star reads s.open",
    "select distinct 1 as x, * from s.open": "a star reads s.open",
    "select a as x from s.t natural join s.open": "a star reads s.open",
    "select y as x from s.open where (": "does not parse",
    "select y as x from s.open; select 1": "not one query",
    "select y as x from s.open, some_function(1)": "not followed",
    "select y as x from open": "no schema",
    "select y as x from s.t, open where (": "does not parse",
    "select y.z as x from s.other s join s.open y on true": "may be a table, or an array",
    f"select {'(' * 500}y{')' * 500} as x from s.open": "does not parse",
}


@pytest.mark.parametrize("sql", GAPS, ids=range(len(GAPS)))
def test_what_is_not_resolved_is_met_from_both_ends(sql):
    project = Small({**KNOWN}, q=sql, after="select x from m.q")
    down = project.down("s.open", "y")
    for found in (project.up("m.after", "x"), down):
        assert GAPS[sql] in str(found.unknown)
    assert {Column("m.after", "x"), Column("m.after", "")} & down.roles.keys()


def test_both_branches_of_an_incremental_model_count_and_so_does_its_key():
    increment = "select a, c as x from s.t where b > (select max(x) from m.q)"
    config = {"materialized": "incremental", "unique_key": "a"}
    found = Small(q=Model(["select a, d as x from s.u", increment], config=config)).up("m.q", "x")
    assert said(found) == {"u.d", "t.c", "t.b:filters", "t.a:joins", "u.a:joins"}
    assert not found.unknown


HOOKS = {
    "update m.q set x = y": "t.a t.b",
    "update m.q set x = default where y > 0": "t.a t.b:filters",
    "update m.q set y = d from s.u where u.a = x": "t.a",
    "update m.q o set x = d from s.u join s.doc on a = id where o.y = 1": "t.a u.d u.a:joins "
    "doc.id:joins t.b:filters",
    "with w as (select d from s.u) update m.q set x = (select max(d) from w)": "t.a u.d",
    "update m.q set x = id from s.u, s.doc where d = 1": "t.a doc.id u.d:filters",
    "delete from m.q using s.u, s.doc where q.y = d + id": "t.a t.b:filters u.d:filters "
    "doc.id:filters",
    "insert into m.q select d, a from s.u": "t.a u.d",
    "insert into m.q (y, x) (select d, a from s.u where d > 0)": "t.a u.a u.d:filters",
    "insert into m.q (y) values ((select max(d) from s.u))": "t.a",
    "insert into m.q values ((select max(d) from s.u))": "t.a u.d",
    "merge into m.q using (select a as y, d from s.u) n on q.y = 1 when matched then update "
    "set x = n.d when not matched then insert values (y, 0)": "t.a u.a u.d t.b:joins",
    "merge into m.q using s.u on y = d when matched then delete "
    "when not matched then insert (y, x) values (d, u.a)": "t.a u.a t.b:joins u.d:joins",
}


@pytest.mark.parametrize("hook", HOOKS)
def test_a_hook_adds_to_what_a_column_is_made_from(hook):
    found = Small(q=Model(["select a as x, b as y from s.t"], hooks=[hook])).up("m.q", "x")
    assert (said(found), found.unknown) == (set(HOOKS[hook].split()), {})


@pytest.mark.parametrize(
    "hook", ["update m.q set (x, y) = (select a, d from s.u)", "update m.q set z = d from s.u"]
)
def test_a_hook_that_is_not_followed_is_met_from_both_ends(hook):
    project = Small(q=Model(["select a as x, b as y from s.t"], hooks=[hook]))
    for found in (project.up("m.q", "x"), project.down("s.u", "d")):
        assert "a hook is not followed" in str(found.unknown)


@pytest.mark.parametrize(
    ("config", "column", "role"),
    [
        ({**GROWS, "unique_key": "x"}, "x", "joins"),
        ({**GROWS, "incremental_predicates": ["dbt_internal_dest.x > 0"]}, "x", "filters"),
        ({"materialized": "snapshot", "strategy": "check", "check_cols": ["x"]}, "x", "filters"),
        ({"materialized": "snapshot", "unique_key": "x"}, "dbt_valid_to", "filters"),
        (GROWS, "x", None),
    ],
)
def test_a_hook_that_sets_what_the_next_build_compares_decides_the_rows(config, column, role):
    hooks = [f"update m.q set {column} = d from s.u"]
    project = Small(q=Model(["select a as x, b as y from s.t"], config=config, hooks=hooks))
    assert project.up("m.q", "y").roles.get(Column("s.u", "d")) == role


def test_what_a_model_s_jinja_looked_up_shapes_it_and_other_data_stays_a_doubt_downstream():
    lookup = "select d from s.u where a = 1"
    project = Small(q=Model(["select a as x from s.t"], ["s.doc"], lookups=[lookup]))
    found = project.up("m.q", "x")
    assert (said(found), found.unknown) == ({"t.a", "u.d:shapes", "u.a:shapes"}, {})
    assert project.down("s.u", "d").roles[Column("m.q", "")] == "shapes"
    assert "with other data" in str(project.down("s.doc", "body").unknown)
    unread = Small(q=Model(["select a as x from s.t"], lookups=["select * from f(1)"]))
    assert "queries the warehouse" in str(unread.up("m.q", "x").unknown)


@pytest.mark.parametrize(
    ("model", "second"),
    [
        ({"config": {"materialized": "table", **CONTRACT}, "listed": ["a", "c", "b"]}, "t.c"),
        ({"config": {"materialized": "view", **CONTRACT}, "listed": ["a", "c", "b"]}, "t.b"),
        ({"config": GROWS, "is_new": True}, "t.b"),
        ({"config": GROWS, "documented": ["a", "b", "c"]}, "t.b"),
        ({"config": GROWS, "documented": ["a", "c", "b"]}, None),
        ({"config": GROWS}, None),
        ({"config": {"materialized": "snapshot"}}, None),
    ],
)
def test_a_star_has_the_order_of_the_table_and_not_of_its_query(model, second):
    union = "select 1, 2 as x, 3 union all select * from m.q"
    found = Small(q=Model(["select a, b, c from s.t"], **model), after=union).up("m.after", "x")
    assert said(found) == ({second} if second else set())
    assert ("not every position is known" in str(found.unknown)) == (not second)


def test_a_subquery_in_a_setting_is_followed_or_else_unknown():
    def project(predicate):
        config = {**GROWS, "incremental_predicates": [predicate]}
        return Small(q=Model(["select a as x from s.t"], config=config))

    found = project("DBT_INTERNAL_DEST.x > (select max(d) from s.u)").up("m.q", "x")
    assert (said(found), found.unknown) == ({"t.a", "u.d:filters"}, {})
    assert "a setting has SQL" in str(
        project("x > (select {{ d }} from s.u)").down("s.u", "d").unknown
    )


@pytest.mark.parametrize(
    "sql",
    [
        "with vips as (select * from vips) select 1",
        'select 1 from s.t, /* all */ "Vips" v',
        "select 1 from (vips join s.t on true)",
    ],
)
def test_a_table_with_no_schema_is_found_in_the_text(sql):
    assert "vips" in parsing.possible_tables(sql)


def test_long_chains_and_unions_need_no_deep_stack():
    chain = {f"n{n}": Model([f"select * from m.n{n - 1}"], [f"m.n{n - 1}"]) for n in range(1, 1200)}
    project = Small(n0=" union all ".join(["select a from s.t"] * 1200), **chain)
    assert said(project.up("m.n1199", "a")) == {"t.a"}
