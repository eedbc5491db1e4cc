"""What PostgreSQL would run and Redshift would not."""

import re

from weirline.local.redshift.dialect.tokens import Refused, Tokens, find, key_at, keys, levels

_STATEMENTS = {"do", "savepoint", "release", "listen", "notify", "reindex", "cluster", "values"}
_OBJECTS = {"index", "sequence", "trigger", "type", "domain", "extension", "rule", "unlogged"}
_NOT_SERVED = {("create", "model"), ("create", "datashare"), ("create", "library")}
_NOT_SERVED |= {("analyze", "compression"), ("create", "rls"), ("create", "masking")}

_PHRASES = {
    ("on", "conflict"): "ON CONFLICT. Use MERGE, or delete and then insert",
    ("distinct", "on"): "DISTINCT ON. Use row_number() with QUALIFY",
    ("for", "update"): "FOR UPDATE. Use LOCK",
    ("materialized", "("): "MATERIALIZED in a WITH clause",
    ("join", "lateral"): "LATERAL",
    (",", "lateral"): "LATERAL",
    ("array", "["): "arrays. Use SUPER",
}
_FUNCTIONS = frozenset(
    """
    string_agg array_agg every xmlagg corr covar_pop covar_samp regr_slope regr_intercept regr_r2
    regr_count regr_avgx regr_avgy regr_sxx regr_sxy regr_syy mode clock_timestamp justify_days
    justify_hours justify_interval transaction_timestamp statement_timestamp date_bin make_date
    make_time make_timestamp make_interval generate_subscripts string_to_array convert_from
    convert_to format quote_nullable concat_ws regexp_match regexp_matches regexp_split_to_array
    regexp_split_to_table div setseed gen_random_uuid nextval currval setval row_to_json to_json
    to_jsonb json_agg jsonb_agg json_build_object jsonb_build_object bit_length overlay encode
    width_bucket pg_advisory_lock pg_advisory_xact_lock pg_try_advisory_lock
    """.split()  # noqa: SIM905
)
# Redshift's own, whose results are not published or rest on types that the laptop lacks.
_FUNCTIONS_NOT_SERVED = re.compile(
    r"murmur3_32_hash|size|is_float|collate|object_transform|hll_\w+"
    r"|text_to_(int|numeric)_alt|st_[a-z0-9]+|h3_\w+|geometrytype"
    r"|slice_num|explain_model|pg_last_(query|copy|unload)_id|default_iam_role"
)
# These run on Redshift's leader node only, so their rows cannot reach a table.
_LEADER_ONLY = {"generate_series", "age"}
_NEED_FRAME = frozenset(
    """
    avg count sum min max first_value last_value nth_value stddev stddev_pop stddev_samp variance
    var_pop var_samp
    """.split()  # noqa: SIM905
)
# The reserved words that PostgreSQL lacks and that people pick as names.
_RESERVED = {
    *("open", "tag", "delta", "raw", "wallet", "explicit", "offline", "permissions", "old", "new"),
    *("snapshot", "system", "credentials"),
}


def unsupported(what: str) -> Refused:
    return Refused(f"Redshift does not support {what}")


def not_served(what: str) -> Refused:
    return Refused(f"Redshift has {what}, but the laptop's warehouse does not")


def check(statement: Tokens) -> None:
    """Raise `Refused` for the first thing in one statement that Redshift does not have."""
    head = keys(statement, 0, 2)
    if head[0] in _STATEMENTS:
        raise unsupported(f"{head[0].upper()} statements")
    if head in _NOT_SERVED:
        raise not_served(" ".join(head).upper())
    if head[0] in ("create", "alter", "drop"):
        kind = key_at(statement, 2 if key_at(statement, 1) == "unique" else 1)
        if kind in _OBJECTS:
            raise unsupported(f"{head[0]} {kind}".upper())
    writes = head[0] in ("insert", "update", "delete", "merge") or "table" in keys(statement, 0, 4)
    if writes and find(statement, "returning") < len(statement):
        raise unsupported("RETURNING")
    writes = writes or find(statement, "into") < len(statement)
    for level in levels(statement):
        for index, token in enumerate(level):
            if token.key:
                _check_at(level, index, writes)


def _check_at(level: Tokens, index: int, writes: bool) -> None:
    before, key, after = key_at(level, index - 1), level[index].key, key_at(level, index + 1)
    if (key, after) in _PHRASES and key_at(level, index + 2) != ".":
        raise unsupported(_PHRASES[key, after])
    if key in ("->", "->>"):
        raise unsupported(f"the {key} operator. Use json_extract_path_text")
    if key in _RESERVED and before not in ("as", ".", "encode"):
        raise Refused(f'syntax error at or near "{key}": Redshift reserves this word, so quote it')
    if (key, after) == ("connect", "by"):
        raise not_served("CONNECT BY (use WITH RECURSIVE)")
    if key == "tablesample":
        raise unsupported("TABLESAMPLE")
    if key == "window" and keys(level, index + 2, 2) == ("as", "("):
        raise unsupported("named windows")
    if key == "(" and keys(level[index].inner, 0, 2) == ("values", "("):
        raise unsupported("VALUES as a table. Use SELECT with UNION ALL")
    if after != "(" or before in (".", "table", "into", "exists", "view"):
        return
    if key in _FUNCTIONS:
        raise unsupported(f"the function {key}" + (". Use listagg" if key == "string_agg" else ""))
    if _FUNCTIONS_NOT_SERVED.fullmatch(key) and key_at(level, index + 2) != "as":
        raise not_served(f"the function {key}")
    if key in _LEADER_ONLY and writes:
        raise unsupported(f"{key} in a statement that writes a table: it runs on the leader only")
    if key == "filter" and key_at(level[index + 1].inner, 0) == "where":
        raise unsupported("FILTER on an aggregate. Use CASE inside it")
    if key == "over":
        function = key_at(level, index - (4 if before == "nulls" else 2))
        _check_window(function, {token.key for token in level[index + 1].inner})


def _check_window(function: str, words: set[str]) -> None:
    if "rows" in words:
        return
    if words & {"preceding", "following", "current"}:
        raise unsupported("RANGE or GROUPS frames. Use ROWS")
    if function in _NEED_FRAME and "order" in words:
        raise Refused(
            "Aggregate window functions with an ORDER BY clause require a frame clause, "
            "such as ROWS UNBOUNDED PRECEDING"
        )
