"""What a statement does, and where it names tables. Strings and comments are never code."""

import pytest

from weirline.preview import statement
from weirline.preview.statement import Kind

KNOWN = {("s", "t"), ("s", "u"), ("public", "bare")}


def only(sql):
    (found,) = statement.split(sql, "dev")
    return found


@pytest.mark.parametrize(
    ("sql", "kind", "targets"),
    [
        ("/* a; b */ select 'commit; drop table s.t' -- ; end", Kind.QUERY, []),
        ("/* a */\n" * 40 + "end", Kind.NO_EFFECT, []),
        ("update s.t set n = case when a then 1 /* default */ end", Kind.CHANGE, ["t"]),
        ("with a as (select 1) insert into s.t select * from s.u", Kind.CHANGE, ["t"]),
        ("select * into s.fresh from s.u", Kind.CREATE, ["fresh"]),
        ('create or replace view "dev"."s"."fresh" as select * from s.u', Kind.CREATE, ["fresh"]),
        ("create temp table t as select * from s.u", Kind.CREATE, []),
        ("drop table if exists s.t, s.u cascade", Kind.DROP, ["t", "u"]),
        ("alter table s.t rename to u", Kind.RENAME, ["t"]),
        ("alter table s.t rename column a to b", Kind.CHANGE, ["t"]),
        ("alter table s.t append from s.u", Kind.CHANGE, ["t", "u"]),
        ("grant select on s.t to public", Kind.NO_EFFECT, []),
        ("call s.tidy()", Kind.UNKNOWN, []),
        ("select 'left open", Kind.UNKNOWN, []),
    ],
)
def test_what_a_statement_does(sql, kind, targets):
    found = only(sql)
    assert (found.kind, [name.table[1] for name in found.targets(KNOWN)]) == (kind, targets)


@pytest.mark.parametrize(
    ("sql", "sent"),
    [
        ("""select 's.t' from "dev"."s"."t" join S.U""", "select 's.t' from X join X"),
        ("select s.t.a from s.t", "select X.a from X"),
        ("show columns from table dev.s.t", "show columns from table dev.X"),
        ("select s.t from s.u as s", "select s.t from X as s"),
        ("select s from s.u as s join s.t using (id)", "select s from X as s join X using (id)"),
        ("select a from s.u as s, s.t, s.items", "select a from X as s, X, s.items"),
        ("select bare from bare", "select bare from X"),
        ('alter table s.t rename to "bare"', 'alter table X rename to "bare"'),
        ("alter table bare rename column a to bare", "alter table X rename column a to bare"),
        (
            "with bare as (select 1) select 1 from bare",
            "with bare as (select 1) select 1 from bare",
        ),
        (
            "with bare as (select a from bare) update s.t set a = bare.a from bare",
            "with bare as (select a from X) update X set a = bare.a from bare",
        ),
        (
            "with bare as (select 1) delete from s.t using bare",
            "with bare as (select 1) delete from X using bare",
        ),
    ],
)
def test_only_the_names_of_tables_are_redirected(sql, sent):
    found = only(sql)
    assert found.rewritten(dict.fromkeys(found.names(KNOWN), "X")) == sent


@pytest.mark.parametrize(
    ("sql", "searches"),
    [
        ("select table_name from dev.information_schema.tables", True),
        ("select relname from s.t, pg_class", True),
        ("select id, sys_id, 'pg_class' from sys_data.t", False),
    ],
)
def test_a_column_is_not_taken_for_the_catalog(sql, searches):
    assert only(sql).reads_the_catalog == searches
