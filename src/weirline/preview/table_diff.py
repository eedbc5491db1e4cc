"""Compare two tables in the warehouse, in SQL that Redshift accepts.

Rows that both tables have cancel out first, copy by copy. Those left are paired by key: a pair is
a changed row, and the rest were added or removed. If more than two have one key, none is paired.
Rows that cannot be paired are compared a column at a time. Only counts and examples come back.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from weirline.preview import cell_text
from weirline.warehouse.sql import hash_sum, identifier, literal

EXAMPLES = 3  # of each kind
SHOWN = 60  # characters of a value in an example
VARIES = "(varies)"  # stands for a value that differs in any two builds

Query = Callable[[str], list[tuple[Any, ...]]]


@dataclass(frozen=True)
class ComparedTable:
    name: str  # as SQL
    columns: Mapping[str, str]  # the type of each, such as "numeric(18,2)"


@dataclass(frozen=True)
class Noise:
    """A second build of the old code, which shows the cells that no comparison can count."""

    again: ComparedTable
    columns: Sequence[str]  # those in which it differs from the first


@dataclass(frozen=True)
class Example:
    old: dict[str, str | None] | None  # None for an added row
    new: dict[str, str | None] | None  # None for a removed row


@dataclass(frozen=True)
class RowDiff:
    added: int = 0
    removed: int = 0
    changed: int = 0
    columns: dict[str, int] = field(default_factory=dict)  # those in which some row changed
    examples: list[Example] = field(default_factory=list)
    has_shared_keys: bool = False
    differing_columns: dict[str, int] = field(default_factory=dict)  # among the unpaired rows

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


def describe(query: Query, schema: str, name: str) -> ComparedTable:
    found = query(
        "select column_name, data_type, character_maximum_length, numeric_precision, numeric_scale"
        f" from svv_columns where table_schema = {literal(schema)}"
        f" and table_name = {literal(name)} order by ordinal_position"
    )
    columns = {}
    for column, kind, length, precision, scale in found:
        if kind == "numeric" and precision is not None:
            kind += f"({precision},{scale})"
        elif kind.startswith("character") and length is not None:
            kind += f"({length})"
        columns[column] = kind
    return ComparedTable(f"{identifier(schema)}.{identifier(name)}", columns)


def count(query: Query, table: ComparedTable) -> int:
    return int(query(f"select count(*) from {table.name}")[0][0])


def diff(
    query: Query,
    old: ComparedTable,
    new: ComparedTable,
    columns: Sequence[str],
    key: Sequence[str],
    scratch: str,
    noise: Noise | None = None,
) -> RowDiff:
    """Compare `columns`, which include any `key`. The table `scratch` is made and dropped."""
    cells = {name: f"c{number}" for number, name in enumerate(columns)}

    def side(sign: int, table: ComparedTable, other: ComparedTable) -> str:
        texts = (
            f"{cell_text.of(name, table.columns[name], other.columns[name])} as {cell}"
            for name, cell in cells.items()
        )
        return f"select {', '.join([f'{sign} as side', *texts])} from {table.name}"

    def hashed(names: Sequence[str]) -> str:
        parts = (
            cell_text.in_row(cells[name], old.columns[name], new.columns[name]) for name in names
        )
        joined = " || '|' || ".join(parts)
        return f"md5({joined or literal('')})"

    kept = "".join(f", {cell}" for cell in cells.values())
    sides = f"{side(-1, old, new)} union all {side(1, new, old)}"
    if noise:
        steady = [name for name in columns if name not in noise.columns]
        sides += f" union all {side(0, ComparedTable(noise.again.name, old.columns), new)}"
        noisy = [cells[name] for name in noise.columns]
        sides = _without_noise(sides, hashed(key or steady), list(cells.values()), noisy)
    query(
        f"""create table {scratch} as
        with sides as ({sides}),
        hashed as (
            select side, {hashed(columns)} as row_hash, {hashed(key) if key else "1"} as key_hash
            {kept} from sides
        ),
        unequal as (
            select row_hash, sum(side) as surplus from hashed
            group by row_hash having sum(side) <> 0
        ),
        numbered as (
            select side, hashed.row_hash, {"key_hash" if key else "hashed.row_hash"} as key_hash,
                surplus, row_number() over (partition by hashed.row_hash order by side) as nth
                {kept}
            from hashed join unequal on hashed.row_hash = unequal.row_hash
            where side * surplus > 0
        )
        select side, key_hash,
            row_number() over (partition by key_hash, side order by row_hash)
            * case when count(*) over (partition by key_hash) > 2 then side else 1 end as pair
            {kept}
        from numbered where nth <= abs(surplus)"""
    )
    found = _tally(query, scratch, cells)
    if found.added and found.removed:
        found = _with_unpaired(found, query, scratch, cells, has_key=bool(key))
    if found:
        floats = [
            name for name in columns if cell_text.digits(old.columns[name], new.columns[name])
        ]
        alike = [name for name in columns if name not in found.differing_columns]
        likeness = hashed(alike) if found.differing_columns else "key_hash"
        found.examples.extend(_examples(query, scratch, cells, floats, likeness))
    query(f"drop table {scratch}")
    return found


def unequal_columns(
    query: Query, one: ComparedTable, other: ComparedTable, columns: Sequence[str]
) -> list[str]:
    """The columns whose values, in whatever order, are not the same in both tables."""

    def sums(table: ComparedTable) -> tuple[Any, ...]:
        texts = (cell_text.of(name, table.columns[name], table.columns[name]) for name in columns)
        summed = ", ".join(map(hash_sum, texts))
        return query(f"select {summed} from {table.name}")[0] if columns else ()

    return [name for name, a, b in zip(columns, sums(one), sums(other), strict=True) if a != b]


def checksum(query: Query, table: ComparedTable, columns: Sequence[str]) -> tuple[int, int]:
    """Its count of rows, and the sum of their hashes. Both add up as rows are added."""
    texts = (cell_text.of(name, table.columns[name], table.columns[name]) for name in columns)
    row = " || '|' || ".join(f"coalesce(md5({text}), '')" for text in texts) or literal("-")
    ((rows, hashes),) = query(f"select count(*), {hash_sum(row)} from {table.name}")
    return int(rows), int(hashes or 0)


def _without_noise(sides: str, row_id: str, cells: Sequence[str], noisy: Sequence[str]) -> str:
    """The old and new rows of `sides`, with VARIES in each cell that the second build changed.

    Rows with one `row_id` cannot be told apart. Among them, a value that both builds of the old
    code gave equally often is kept.
    """

    def counts(cell: str) -> str:
        among = f"over (partition by row_id, md5({cell}))"
        return (
            f"sum(case when side = -1 then 1 else 0 end) {among} as {cell}_first, "
            f"sum(case when side = 0 then 1 else 0 end) {among} as {cell}_again"
        )

    def spread(cell: str) -> str:
        return f"max(abs({cell}_first - {cell}_again)) over (partition by row_id) as {cell}_noise"

    def shown(cell: str) -> str:
        is_steady = f"{cell}_noise = 0 or ({cell}_first > 0 and {cell}_first = {cell}_again)"
        return f"case when {is_steady} then {cell} else {literal(VARIES)} end as {cell}"

    return f"""select side, {", ".join(shown(c) if c in noisy else c for c in cells)} from (
        select *, {", ".join(map(spread, noisy))} from (
            select *, {", ".join(map(counts, noisy))} from (
                select *, {row_id} as row_id from ({sides}) as three_builds
            ) as identified
        ) as counted
    ) as judged where side <> 0"""


def _tally(query: Query, differing: str, cells: Mapping[str, str]) -> RowDiff:
    # A hash, since Redshift takes 'a' and 'a ' for equal, and a collation may ignore case.
    hashes = (f"coalesce(md5({cell}), '')" for cell in cells.values())
    per_pair = (f"case when min({h}) <> max({h}) then 1 else 0 end" for h in hashes)
    flags = [f"{flag} as {cell}" for flag, cell in zip(per_pair, cells.values(), strict=True)]
    found = query(
        f"""with pairs as (
            select {", ".join(["sum(side) as side", *flags])}
            from {differing} group by key_hash, pair
        )
        select {", ".join(["side", "count(*)", *(f"sum({cell})" for cell in cells.values())])}
        from pairs group by side"""
    )
    by_side = {int(side): [int(number) for number in numbers] for side, *numbers in found}
    changed, *in_column = by_side.get(0, [0])
    columns = {name: number for name, number in zip(cells, in_column, strict=False) if number}
    return RowDiff(by_side.get(1, [0])[0], by_side.get(-1, [0])[0], changed, columns)


def _with_unpaired(
    found: RowDiff, query: Query, differing: str, cells: Mapping[str, str], *, has_key: bool
) -> RowDiff:
    """Add what is known of the removed and added rows that may be changed ones."""
    if not has_key:
        return replace(found, differing_columns=_differing_columns(query, differing, cells))
    shared = f"select key_hash from {differing} group by 1 having min(pair) < 0 and max(pair) > 0"
    if not query(f"{shared} limit 1"):
        return found
    unpaired = f"(select * from {differing} where key_hash in ({shared}))"
    columns = _differing_columns(query, unpaired, cells)
    return replace(found, has_shared_keys=True, differing_columns=columns)


def _differing_columns(query: Query, rows: str, cells: Mapping[str, str]) -> dict[str, int]:
    """In how many rows each column must differ, however the removed and added rows were paired.

    A value that both sides have cancels out, copy by copy. One side may have more rows than the
    other, and so more values left, which is no sign of a change. The smaller rest is the count.
    """
    names = list(cells)
    places = " union all ".join(f"select {place} as place" for place in range(len(names)))
    cases = " ".join(f"when {place} then md5({cells[name]})" for place, name in enumerate(names))
    found = query(
        f"""with each_cell as (
            select place, case place {cases} end as cell_hash, side
            from {rows} as unpaired cross join ({places}) as places
        ),
        each_value as (select place, sum(side) as surplus from each_cell group by place, cell_hash)
        select place, sum(greatest(surplus, 0)), sum(greatest(-surplus, 0))
        from each_value group by place order by place"""
    )
    counts = {names[place]: min(int(come), int(gone)) for place, come, gone in found}
    return {name: number for name, number in counts.items() if number}


def _examples(
    query: Query, differing: str, cells: Mapping[str, str], floats: Sequence[str], likeness: str
) -> list[Example]:
    """A removed and an added row that agree in the SQL `likeness` are chosen first, together."""
    values = "".join(f", left({cell}, {SHOWN})" for cell in cells.values())
    found = query(
        f"""with pairs as (
            select key_hash, pair, sum(side) as kind, min({likeness}) as likeness
            from {differing} group by key_hash, pair
        ),
        matched as (
            select key_hash, pair, kind, likeness,
                max(kind) over (partition by likeness) - min(kind) over (partition by likeness)
                as spread,
                row_number() over (partition by likeness, kind order by key_hash, pair) as turn
            from pairs
        ),
        ranked as (
            select key_hash, pair, kind,
                row_number() over (partition by kind order by spread desc, turn, likeness) as nth
            from matched
        )
        select kind, nth, side {values} from {differing} as each_row
        join ranked on each_row.key_hash = ranked.key_hash and each_row.pair = ranked.pair
        where nth <= {EXAMPLES} order by abs(kind), nth, kind"""
    )
    pairs: dict[tuple[int, int], dict[int, dict[str, str | None]]] = {}
    for kind, nth, side, *texts in found:
        row = dict(zip(cells, texts, strict=True))
        row |= {name: repr(float(row[name])) for name in floats if row[name] not in (None, VARIES)}
        pairs.setdefault((kind, nth), {})[side] = row
    return [Example(pair.get(-1), pair.get(1)) for pair in pairs.values()]
