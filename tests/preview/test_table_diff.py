"""The warehouse's counts against a plain comparison in Python."""

import random
from collections import Counter, defaultdict
from datetime import date
from decimal import Decimal

import pytest

from weirline.preview import model_diff, render, table_diff
from weirline.preview.findings import ModelDiff, Preview
from weirline.warehouse.sql import literal

VALUES = {
    "integer": [0, 1, -1, 2, 2**31 - 1],
    "bigint": [0, 2**53, 2**53 + 1],
    "numeric(10,2)": [Decimal("0.00"), Decimal("1.50"), Decimal("10.00"), Decimal("100.00")],
    "double precision": [0.0, 0.1, 1.0, 1.000001, -1.0, 1e-300, 1e300],
    "boolean": [True, False],
    "date": [date(2026, 1, 2), date(2026, 2, 1)],
    "varchar(20)": ["", " ", "a", "A", "a ", "a|", "|", "null", "o'k\\", "比特"],
}


def constant(value, kind):
    return f"cast({'null' if value is None else literal(str(value))} as {kind})"


def make(warehouse, name, kinds, rows):
    columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(kinds))
    warehouse.query(f"drop table if exists public.{name}")
    warehouse.query(f"create table public.{name} ({columns})")
    if rows:
        listed = (f"({', '.join(map(constant, row, kinds))})" for row in rows)
        warehouse.query(f"insert into public.{name} values {', '.join(listed)}")
    return table_diff.describe(warehouse.query, "public", name)


def pair(seed):
    rng = random.Random(seed)
    kinds = rng.choices(list(VALUES), k=rng.randint(1, 5))

    def cell(kind):
        return rng.choice([None, *VALUES[kind]])

    old = [tuple(map(cell, kinds)) for _ in range(rng.choice([0, 3, 12, 30]))]
    new = [
        tuple(cell(kind) if rng.random() < 0.1 else v for v, kind in zip(row, kinds, strict=True))
        for row in old
        for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))
    ]
    new += [tuple(map(cell, kinds)) for _ in range(rng.randint(0, 3))]
    rng.shuffle(new)
    return kinds, old, new, rng.randint(0, min(2, len(kinds)))


def in_python(old, new, key_size):
    """Rows added, removed and changed, and the changes in each column."""
    gone, come = defaultdict(list), defaultdict(list)
    for rows, one, other in ((gone, old, new), (come, new, old)):
        for row in (Counter(one) - Counter(other)).elements():
            rows[row[:key_size] if key_size else row].append(row)
    changed, columns = 0, Counter()
    for key in gone.keys() & come.keys():
        if len(gone[key]) == len(come[key]) == 1:
            changed += 1
            cells = enumerate(zip(*gone[key], *come[key], strict=True))
            columns.update(f"c{column}" for column, (a, b) in cells if a != b)
    added, removed = (sum(map(len, rows.values())) - changed for rows in (come, gone))
    return (added, removed, changed), columns


def differing_in_python(old, new, key_size):
    """For each column, the fewest changes among the rows that no key pairs."""
    gone, come = (list((Counter(a) - Counter(b)).elements()) for a, b in ((old, new), (new, old)))
    if key_size:
        before, after = (Counter(row[:key_size] for row in rows) for rows in (gone, come))
        shared = {key for key in before & after if before[key] + after[key] > 2}
        gone, come = ([row for row in rows if row[:key_size] in shared] for rows in (gone, come))
    columns = enumerate(zip(zip(*gone, strict=True), zip(*come, strict=True), strict=False))
    counts = {
        f"c{column}": min(len(a), len(b)) - (Counter(a) & Counter(b)).total()
        for column, (a, b) in columns
    }
    return {name: count for name, count in counts.items() if count}


@pytest.mark.slow
def test_200_generated_pairs_count_as_in_python(module_warehouse):
    seen = Counter()
    for seed in range(200):
        kinds, old, new, key_size = pair(seed)
        tables = make(module_warehouse, "a", kinds, old), make(module_warehouse, "b", kinds, new)
        names = list(tables[0].columns)
        found = table_diff.diff(
            module_warehouse.query, *tables, names, names[:key_size], "public.w"
        )
        counts, columns = in_python(old, new, key_size)
        assert (found.added, found.removed, found.changed) == counts, seed
        assert found.columns == columns, seed
        assert found.differing_columns == differing_in_python(old, new, key_size), seed
        seen.update(["key" if key_size else "no key"] * bool(found.differing_columns))
        assert len(found.examples) == sum(min(count, table_diff.EXAMPLES) for count in counts)
        seen.update(kind for kind, count in zip("+-~", counts, strict=True) if count)
    assert min(seen[kind] for kind in "+-~") > 20
    assert min(seen["key"], seen["no key"]) > 10


def report_with_no_key(warehouse, old, new):
    kinds = ["integer"] * len(old[0])
    tables = make(warehouse, "a", kinds, old), make(warehouse, "b", kinds, new)
    model = ModelDiff("m", "modified", rows_after=len(new))
    model_diff.compare(model, warehouse.query, *tables, [], "public.w")
    return Preview([model], written_names=["m"])


def test_with_no_key_the_changed_column_is_named_and_leads_the_examples(module_warehouse):
    old = [(id, 0, 0, 0, 0, 0, id * 10) for id in range(1, 5)]
    new = [(*row[:-1], row[-1] + 1) for row in old[:2]] + old[2:]
    new += [(id, 0, 0, 0, 0, 0, 0) for id in range(5, 25)]  # These are new, and change no column.
    found = report_with_no_key(module_warehouse, old, new)

    lines = [line.strip() for line in render.terminal(found)]
    assert "Values differ in c6 (2)" in lines
    examples = [line.partition(", c1=")[0] for line in lines if line.startswith(("-", "+"))]
    assert {tuple(examples[:2]), tuple(examples[2:4])} == {
        ("- c6='10', c0='1'", "+ c6='11', c0='1'"),
        ("- c6='20', c0='2'", "+ c6='21', c0='2'"),
    }
    assert found.to_json()["models"][0]["differing_columns"] == {"c6": 2}
    assert "Values differ in 1 that the project's files do not name" in render.markdown(found)


def test_with_no_key_values_that_only_move_are_said_to(module_warehouse):
    found = report_with_no_key(module_warehouse, [(1, 10), (2, 20)], [(1, 20), (2, 10)])
    assert "share each column's values, in other combinations" in render.markdown(found)


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("0.1::float8 + 0.2", "0.3::float8", True),
        ("0.99999999999999::float8", "1::float8", True),
        ("1::float8", "1.0000001::float8", False),
        ("'NaN'::float8", "'NaN'::float8", True),
        ("'NaN'::float8", "null::float8", False),
        ("5", "5.00::numeric(9, 2)", True),
        ("50", "5::numeric(9, 0)", False),
        ("1.5::numeric(9, 2)", "1.5::float8", True),
        ("'2026-01-02'::date", "'2026-01-02 00:00'::timestamp", True),
        ("'2026-01-02'::date", "'2026-01-02 00:01'::timestamp", False),
        ("""json_parse('{"a": [1]}')""", """json_parse('{"a":[1]}')""", True),
        ("""json_parse('{"a": [1]}')""", """json_parse('{"a":[2]}')""", False),
    ],
)
def test_values_compare_by_what_they_mean(module_warehouse, old, new, same):
    query = module_warehouse.query
    for name, value in (("a", old), ("b", new)):
        query(f"drop table if exists public.{name}")
        query(f'create table public.{name} as select 1 as id, {value} as "order by"')
    tables = (table_diff.describe(query, "public", name) for name in "ab")
    found = table_diff.diff(query, *tables, ["id", "order by"], ["id"], "public.w")
    assert found.columns == ({} if same else {"order by": 1})
