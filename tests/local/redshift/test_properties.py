"""The token tree, the translation and the framing, on generated input."""

import io
from contextlib import suppress
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from weirline.local.redshift import wire
from weirline.local.redshift.dialect import tokens
from weirline.local.redshift.dialect.translate import translate
from weirline.local.redshift.s3 import records, unload

WORDS = """
select top 1 distinct from qualify over order by as union minus create table alter add column drop
user role grant revoke to for tables in schema default privileges password copy 's3://b' iam_role
sortkey primary key references identity dateadd listagg cast decode extract lag ignore nulls within
group varchar numeric max :: . , ; "A" x $1 () (x) (x,y,z) (select) (max)
into #t with no binding like pg_class a.b.c csv json
""".split()  # noqa: SIM905
soup = st.lists(st.sampled_from(WORDS), max_size=9).map(" ".join)
starts = st.sampled_from(
    [
        "select",
        "create table t",
        "alter table t",
        "grant",
        "copy t",
        "create user",
        "",
        "show",
        "create view v as",
        "create materialized view",
        "unload ('select 1')",
        "alter table t alter",
    ]
)
tricky = st.lists(
    st.sampled_from([*"'\"\\();\n é%", "--", "/*", "*/", "$$", "on conflict", "sortkey(a)", "nvl("])
).map("".join)


@given(tricky)
def test_parsing_loses_nothing(text):
    with suppress(tokens.Refused):
        assert (text + "\nx") == tokens.source(tokens.parse(text + "\nx"))


@given(tricky)
def test_text_in_a_string_or_a_comment_is_never_taken_for_sql(text):
    quoted = tokens.literal(text)[1:]
    comment = text.replace("\n", " ")
    written = translate(f"select -- {comment}\n {quoted} from t").sql
    select, string, *rest = tokens.parse(written)
    assert (select.key, tokens.value(string), tokens.source(rest)) == ("select", text, " from t")


@settings(max_examples=1500)
@given(starts, soup, soup)
def test_any_statement_is_translated_or_refused(start, outer, inner):
    with suppress(tokens.Refused):
        tokens.parse(translate(f"{start} {outer} ({inner})").sql)


@given(st.integers(1, 40), st.integers(1, 5))
def test_a_bulk_insert_keeps_its_rows_and_still_folds_its_names(rows, columns):
    numbers = iter(range(1, rows * columns + 1))
    values = ", ".join(
        "(" + ", ".join(f"${next(numbers)}" for _ in range(columns)) + ")" for _ in range(rows)
    )
    assert translate(f'INSERT INTO "T" VALUES {values}').sql == f'INSERT INTO "t" VALUES {values}'


@given(
    st.lists(st.tuples(st.sampled_from([b"P", b"B"]), st.binary(max_size=30)), max_size=8),
    st.lists(st.integers(0, 280), max_size=12),
)
def test_messages_are_replaced_the_same_however_the_bytes_arrive(messages, cuts):
    stream = b"".join(wire.message(*message) for message in messages)
    changes = wire.Filter({b"P": lambda body: wire.message(b"P", body * 2)})
    edges = [0, *sorted(cuts), None]
    sent = b"".join(changes.feed(stream[a:b]) for a, b in pairwise(edges))
    assert sent == b"".join(wire.message(k, body * (1 + (k == b"P"))) for k, body in messages)


@given(
    st.sampled_from(
        [("csv", "csv"), ("escape", "escape"), ("escape addquotes", "escape removequotes")]
    ),
    st.lists(st.lists(st.text("a|,\"'\\\r\n é"), min_size=2, max_size=2), max_size=4),
)
def test_delimited_rows_are_read_as_they_were_written(options, rows):
    (written,) = translate(
        f"unload ('select 1') to 's3://b' iam_role default {options[0]}"
    ).transfers
    (read,) = translate(f"copy t from 's3://b' iam_role default {options[1]}").transfers
    text = io.StringIO("".join(map(unload._delimited(written), rows)), newline="")
    assert list(records.delimited(text, read, 2)) == rows
