"""Seeded chains of queries, judged by running them in DuckDB with one column changed at a time."""

import os
import random

import duckdb
import pytest

from tests.lineage.test_lookups import kept
from tests.lineage.test_queries import Small
from weirline.lineage.models import Model
from weirline.lineage.traces import ROWS, Column

SEEDS = int(os.environ.get("WEIRLINE_LINEAGE_SEEDS", "25"))
TABLES = {"s.t": ["a", "b", "c"], "s.u": ["a", "d", "e"]}


class Queries:
    """Each method gives a query and its columns. The names repeat, so that they shadow."""

    def __init__(self, seed):
        self.random, self.tables = random.Random(seed), dict(TABLES)

    def query(self, depth):
        forms = [self.plain, self.star, self.join, self.group, self.union, self.cte, self.lateral]
        forms += [self.top, self.recursive, self.unpivot, self.comma, self.shadowed]
        return self.random.choice(forms)(depth)

    def source(self, depth):
        if depth and self.random.random() < 0.6:
            sql, columns = self.query(depth - 1)
            return f"({sql})", columns
        return self.random.choice(list(self.tables.items()))

    def value(self, columns):
        x, y, z = self.random.choices(columns, k=3)
        forms = [x, x, f"{x} + {y}", f"case when {x} > 2 then {y} else 0 end", "1"]
        windows = [f"sum({x}) over (partition by {y})", f"rank() over (order by {z})"]
        lookup = f"(select max(i.d) from s.u i where i.e = {x if '.' in x else 2})"
        return self.random.choice([*forms, *windows, lookup])

    def listed(self, columns):
        names = self.random.sample("abcdef", 3)
        return ", ".join(f"{self.value(columns)} as {name}" for name in names), names

    def plain(self, depth):
        source, columns = self.source(depth)
        items, names = self.listed([f"p.{name}" for name in columns])
        x = self.random.choice(columns)
        tails = ["", f"where {x} > 1", f"where p.{x} in (select b from s.t)"]
        tail = self.random.choice([*tails, f"qualify rank() over (order by p.{x}) < 5"])
        return (
            f"select {self.random.choice(['', 'distinct'])} {items} from {source} p {tail}",
            names,
        )

    def star(self, depth):
        source, columns = self.source(depth)
        gone = self.random.choice(columns)
        left = [name for name in columns if name != gone]
        return f"select {gone} * 2 as {gone}, * exclude ({gone}) from {source} p", [gone, *left]

    def join(self, depth):
        (left, ours), (right, theirs) = self.source(depth), self.source(depth)
        kind, columns = self.random.choice(["", "left", "right", "full"]), []
        columns += [f"l.{name}" for name in ours] + [f"r.{name}" for name in theirs]
        columns += sorted(set(ours) ^ set(theirs))
        how = f"on l.{self.random.choice(ours)} = r.{self.random.choice(theirs)}"
        if (shared := sorted(set(ours) & set(theirs))) and self.random.random() < 0.5:
            how, columns = f"using ({shared[0]})", [*columns, shared[0]]
        items, names = self.listed(columns)
        return f"select {items} from {left} l {kind} join {right} r {how}", names

    def group(self, depth):
        source, columns = self.source(depth)
        x, y = self.random.choices(columns, k=2)
        by = self.random.choice(["1", "all", f"p.{x}", f"p.{x} having f > 1 and a > 1"])
        key = self.random.choice([x, f"{x} + (select max(i.d) from s.u i)"]) if by == "all" else x
        sql = f"select {key} as c, max({y}) as a, count(*) as f from {source} p group by {by}"
        return sql, ["c", "a", "f"]

    def comma(self, depth):
        """USING puts its column first among those of its own join, and not of the whole list."""
        source, (x, _, _) = self.source(depth)
        tables = f"(select {x} as n from {source} p) o, s.t join s.u using (a)"
        return f"select x a, y b, z c from (select * from {tables}) p (x, y, z)", [*"abc"]

    def shadowed(self, depth):
        """The outer table has the name of a column of the inner one."""
        source, (x, y, z) = self.source(depth)
        lookup = f"(select max(i.d) from s.u i where i.a = e.{x})"
        return f"select {lookup} as a, e.{y} as b, e.{z} as c from {source} e", [*"abc"]

    def union(self, depth):
        (left, names), (right, _) = self.source(depth), self.source(depth)
        how = self.random.choice(["union all", "union", "except", "intersect"])
        return f"select * from {left} l {how} select * from {right} r", names

    def cte(self, depth):
        source, names = self.source(depth)[0], self.random.sample("abcdef", 3)
        return f"with t ({', '.join(names)}) as (select * from {source} p) select t.* from t", names

    def lateral(self, depth):
        source, columns = self.source(depth)
        (x, y), name = self.random.choices(columns, k=2), self.random.choice("abcd")
        sql = f"select {x} + 1 as {name}, {name} * 2 as e, {y} as f from {source} p"
        return sql, [name, "e", "f"]

    def top(self, depth):
        source, columns = self.source(depth)
        first = self.random.choice(columns)
        rows = self.random.choice(["{}", "({})"]).format(f"select * from {source} p")
        return f"{rows} order by {first}, 1, 2, 3 limit 4", columns

    def recursive(self, depth):
        source, (x, y, _) = self.source(depth)
        start = f"select {x}::bigint, {y}::bigint, 0 from {source} p"
        step = "select b, a, f + 1 from w where f < 2"
        return f"with recursive w (a, b, f) as ({start} union all {step}) select * from w", [*"abf"]

    def model(self, table):
        """A contract, or an earlier build, may have given its table another order of columns."""
        sql, names = self.query(depth=1)
        shuffled = self.random.sample(names, 3)
        contract = {"materialized": "table", "contract": {"enforced": True}}
        grows = {"materialized": "incremental"}
        config = self.random.choice([{}, {}, contract, grows, {**grows, "unique_key": names[0]}])
        self.tables[table] = shuffled if config else names
        hooks = [self.hook(table) for _ in range(self.random.randrange(3))]
        return Model([sql], config=config, hooks=hooks, listed=shuffled)

    def hook(self, table):
        """A statement that writes the table, from a source's."""
        (x, y, z), other = self.random.sample(self.tables[table], 3), self.random.choice([*TABLES])
        p, q = self.random.choices(TABLES[other], k=2)
        unique = f"(select {p} as k, max({q}) as v from {other} group by 1) n"
        return self.random.choice(
            [
                f"update {table} set {x} = {y}, {y} = {x} where {z} > 1",
                f"update {table} o set {x} = v from {unique} where k = o.{y}",
                f"delete from {table} o using {other} n where o.{x} = n.{p} + n.{q}",
                f"insert into {table} select {p}, 1, {q} from {other}",
                f"insert into {table} ({x}, {y}) select k, v from {unique} where v > 1",
                f"merge into {table} o using {unique} on o.{x} = k when matched then update "
                f"set {y} = v when not matched then insert ({z}) values (v)",
            ]
        )

    def unpivot(self, depth):
        source, (x, y, z) = self.source(depth)
        rows = f"(select {x}::bigint as p, {y}::bigint as q, {z} as r from {source} p)"
        sql = f"select v as a, r as b, length(k) as c from {rows} unpivot (v for k in (p, q))"
        return sql, [*"abc"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_column_changes_that_was_not_named(seed):
    made, models, draw = Queries(seed), {}, random.Random(seed).randrange
    database = duckdb.connect(config={"threads": 1})
    database.execute("create schema s; create schema m")
    for table, columns in TABLES.items():
        rows = ", ".join(str((draw(5), draw(5), draw(5))) for _ in range(8))
        database.execute(f"create table {table} as from (values {rows}) v({', '.join(columns)})")
    for name in ("one", "two"):
        models[name] = made.model(f"m.{name}")

    def contents():
        found = {}
        for name, model in models.items():
            stored = f"select {', '.join(made.tables[f'm.{name}'])} from ({model.sql[0]})"
            database.execute(f"create or replace table m.{name} as {stored}")
            increment = []
            if key := model.config.get("unique_key"):
                delete = f"delete from m.{name} where {key} in (select {key} from ({stored}))"
                increment = [delete, f"insert into m.{name} {stored}", *model.hooks]
            for statement in (*model.hooks, *increment):
                database.execute(statement)
            rows = database.execute(f"from m.{name}").fetchall()
            for n, column in enumerate(made.tables[f"m.{name}"]):
                found[Column(f"m.{name}", column)] = sorted(str(row[n]) for row in rows)
        return found

    before = contents()
    has_grown = any(each.config.get("materialized") == "incremental" for each in models.values())
    known = Small({table: " ".join(columns) for table, columns in TABLES.items()}, **models)
    for table, name in ((each, column) for each in TABLES for column in TABLES[each]):
        database.execute(f"update {table} set {name} = 5 - {name}")
        changed = {column for column, values in contents().items() if values != before[column]}
        database.execute(f"update {table} set {name} = 5 - {name}")
        assert has_grown or not known.down(table, name).unknown, models
        # With no table's columns known there are gaps, and still nothing may be left out.
        for project in (known, Small({}, **models)):
            named = project.down(table, name).roles
            missed = {c for c in changed if c not in named and (c.table, ROWS) not in named}
            assert not missed, (table, name, models)
        for column in changed:
            found = known.up(*column)
            assert (table, name) in found.roles or (has_grown and found.unknown), (column, models)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_query_of_jinja_reads_the_same_columns_without_its_values(seed):
    query, _ = Queries(seed).query(depth=1)
    values = "date '2020-01-31' + interval '2 days' > sysdate and 12.5::decimal(10, 2) < 1e3"
    sent = f"select top 100 *, 'a'::varchar(256) from ({query}) p where {values} -- it's Bo"
    known = {table: " ".join(columns) for table, columns in TABLES.items()}
    whole, stored = (
        Small(known, q=Model(["select 1 as x"], lookups=each)).up("m.q", "x")
        for each in ([sent], kept(sent))
    )
    assert (stored.roles, stored.unknown) == (whole.roles, {})
