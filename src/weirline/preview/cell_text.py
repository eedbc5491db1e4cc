"""SQL for a cell as the text by which a preview compares it."""

from weirline.warehouse.sql import as_text, identifier

# The significant digits that count. A sum of floats differs in its last ones from run to run.
_FLOATS = {"real": 6, "double precision": 12}
_EXACT = {"smallint", "integer", "bigint", "numeric"}
# These are cast from text, since Redshift may read a bare number as a DECIMAL of 38 digits at most.
_TINY, _HUGE = "cast('1e-280' as double precision)", "cast('1e280' as double precision)"
_DATES = {"date", "timestamp without time zone", "timestamp with time zone"}


def of(name: str, own: str, other: str) -> str:
    """A column as text that equal values share, also where its type has changed."""
    column, kinds = identifier(name), {_kind(own), _kind(other)}
    if compared := digits(own, other):
        number = f"cast({column} as double precision)"
        # The half keeps 0.9999… and 1.0 on one side of a change of exponent. It costs a digit
        # of some numbers, so all are given one more.
        exponent = f"(floor(log(abs({number})) + 0.5) - {compared})"
        return (
            f"case when {number} = 0 then '0' when abs({number}) between {_TINY} and {_HUGE} then "
            f"cast(cast(round({number} / power(10, {exponent})) as bigint) as varchar) || 'e' || "
            f"cast(cast({exponent} as integer) as varchar) else cast({number} as varchar) end"
        )
    if len(kinds) > 1 and kinds <= _DATES:
        column = f"cast({column} as timestamp)"
    text = as_text(column, own)
    if _kind(own) == "numeric" and kinds <= _EXACT:
        bare = f"rtrim(rtrim({text}, '0'), '.')"
        return f"case when strpos({text}, '.') > 0 then {bare} else {text} end"
    return text


def in_row(cell: str, *types: str) -> str:
    """A cell's share of a row's hash. Text may be long, empty or hold the separator."""
    plain = {*map(_kind, types)} <= {*_FLOATS, *_EXACT, *_DATES, "boolean"}
    return f"coalesce({cell if plain else f'md5({cell})'}, '')"


def digits(*types: str) -> int | None:
    """How many digits of two columns to compare, if both are numbers and one a float."""
    kinds = set(map(_kind, types))
    if kinds <= {*_FLOATS, *_EXACT}:
        return min((_FLOATS[kind] for kind in kinds & _FLOATS.keys()), default=None)
    return None


def _kind(type_name: str) -> str:
    return type_name.partition("(")[0]
