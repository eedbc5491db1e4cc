"""The clauses that need to know a table's columns: EXCLUDE, GROUP BY ALL, PIVOT and UNPIVOT."""

from collections.abc import Callable

from weirline.local.redshift.dialect.scopes import (
    NAMES,
    Edit,
    Select,
    aliased,
    name,
    own,
    swap,
    table_name,
)
from weirline.local.redshift.dialect.tokens import (
    Refused,
    Token,
    Tokens,
    find,
    identifier,
    key_at,
    keys,
    literal,
    name_end,
    source,
    split,
    value,
)

Columns = Callable[[str], list[str]]

_PIVOTED = ("count", "sum", "min", "max", "avg")
_AGGREGATES = frozenset(
    """
    any_value array_agg avg bit_and bit_or bool_and bool_or count max median min stddev stddev_pop
    stddev_samp string_agg sum var_pop var_samp variance weirline_sorted over
    """.split()  # noqa: SIM905
)


def expand(select: Select, columns: Columns) -> list[Edit]:
    """The edits for one of these clauses, if the SELECT has any."""
    for table in select.tables:
        at = find(table, "pivot", "unpivot", start=1)
        if key_at(table, at + 1) in ("(", "include", "exclude"):
            return [_rotate(select, table, at, columns)]
    for index, item in enumerate(select.items):
        at = find(item, "exclude", start=1)
        if at < len(item) - 1 and key_at(item, at - 1) != "as":
            return [_exclude(select, index, at, columns)]
    at = find(select.rest, "group")
    if keys(select.rest, at, 3) == ("group", "by", "all"):
        return [swap(select.rest[at + 2 : at + 3], _groups(select, columns))]
    return []


def _starred(select: Select, item: Tokens, columns: Columns) -> list[str]:
    return columns(select.beside(f"select {source(item)} from {source(select.source)}"))


def _exclude(select: Select, index: int, at: int, columns: Columns) -> Edit:
    """EXCLUDE follows the select list, and takes columns out of all of it."""
    items, last = select.items, select.items[index]
    bracketed = last[at + 1].key == "("
    listed = split(last[at + 1].inner) if bracketed else [last[at + 1 :], *items[index + 1 :]]
    unwanted = {name(column[-1]) for column in listed}
    found: list[tuple[str, str]] = []
    for item in [*items[:index], last[:at]]:
        if item[-1].key != "*":
            found.append((aliased(item)[1] or name(item[-1]), source(item)))
            continue
        names = _starred(select, item, columns)
        stars = [source(item)]
        if len(item) == 1 and len(set(names)) < len(names):
            if find(select.source, "using", "natural") < len(select.source):
                raise Refused("The laptop's warehouse needs table.* here, since names repeat")
            stars = [f"{identifier(table_name(table))}.*" for table in select.tables]
        for star in stars:
            if len(stars) > 1:
                names = columns(select.beside(f"select {star} from {source(select.source)}"))
            found += ((column, star[:-1] + identifier(column)) for column in names)
    if missing := unwanted - {column for column, _ in found}:
        raise Refused(f'column "{min(missing)}" in EXCLUDE does not exist')
    if not (kept := [text for column, text in found if column not in unwanted]):
        raise Refused("EXCLUDE leaves no column")
    return swap([items[0][0], last[at + 1] if bracketed else items[-1][-1]], ", ".join(kept))


def _groups(select: Select, columns: Columns) -> str:
    places: list[str] = []
    aggregated: set[str] = set()
    count = 0
    for item in select.items:
        expression, alias = aliased(item)
        width = len(_starred(select, item, columns)) if item[-1].key == "*" else 1
        if any(_aggregates(level, index, aggregated) for level, index in own(expression)):
            aggregated.add(alias or "")
        else:
            places += map(str, range(count + 1, count + width + 1))
        count += width
    return ", ".join(places) or "()"


def _aggregates(level: Tokens, index: int, aliases: set[str]) -> bool:
    if key_at(level, index + 1) == "(":
        return level[index].key in _AGGREGATES
    bare = level[index].kind in NAMES and key_at(level, index - 1) not in (".", "::")
    return bare and name(level[index]) in aliases


def _rotate(select: Select, table: Tokens, at: int, columns: Columns) -> Edit:
    end = find(table, "(", start=at)
    inner = table[end].inner
    before, after = find(inner, "for"), find(inner, "in", start=find(inner, "for"))
    rows = source(table[:at]) + " as rotated" * (at == 1 and table[0].key == "(")
    present = columns(select.beside(f"select * from {rows}"))
    parts = inner[:before], inner[before + 1 : after], split(inner[after + 1].inner)
    if table[at].key == "pivot":
        query = _pivot(rows, present, *parts)
    else:
        query = _unpivot(rows, present, *parts)
        if table[at + 1].key != "include":
            query += f" where rotated_values.{identifier(name(inner[0]))} is not null"
    return swap(
        table[: end + 1], f"({query})" + f" as rotated_{table[at].start}" * (end + 1 == len(table))
    )


def _pivot(
    rows: str, present: list[str], aggregate: Tokens, subject: Tokens, listed: list[list[Token]]
) -> str:
    call, suffix = aliased(aggregate)
    if len(call) != name_end(call, 0) + 1 or call[0].key not in _PIVOTED:
        raise Refused("PIVOT takes one call of COUNT, SUM, MIN, MAX or AVG")
    used = {
        name(level[index])
        for level, index in own([*call[-1].inner, *subject])
        if level[index].kind in NAMES and key_at(level, index + 1) not in ("(", ".")
    }
    kept = [identifier(column) for column in present if column not in used]
    made = []
    for choice in listed:
        wanted, label = aliased(choice)
        if label is None:
            constant = value(wanted[0]) if wanted[0].kind == "string" else source(wanted).strip()
            label = constant.lower() if len(wanted) == 1 else "?column?"
        test = "is null" if keys(wanted, 0, 2) == ("null",) else f"= {source(wanted)}"
        label = identifier(f"{label}_{suffix}" if suffix else label)
        made.append(f"{source(call)} filter (where {source(subject)} {test}) as {label}")
    return f"select {', '.join(kept + made)} from {rows} group by {', '.join(kept) or '()'}"


def _unpivot(
    rows: str, present: list[str], cell: Tokens, label: Tokens, listed: list[list[Token]]
) -> str:
    (cell_name,), (label_name,) = cell, label
    used, pairs = set(), []
    for choice in listed:
        column, alias = aliased(choice)
        used.add(name(column[-1]))
        pairs.append(f"({literal(alias or name(column[-1]))}::varchar, {source(column)})")
    kept = "".join(f"{identifier(column)}, " for column in present if column not in used)
    names = f"{identifier(name(label_name))}, {identifier(name(cell_name))}"
    values = f"lateral (values {', '.join(pairs)}) as rotated_values ({names})"
    return f"select {kept}rotated_values.* from {rows}, {values}"
