"""What the overlay's macros are to do for each node. Orders reach dbt as variables."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypedDict

MARK = "@weirline "  # starts each line that the macros log for the engine
SUBJECTS = (  # of those lines
    *("session", "count", "pointer", "waits", "rows", "candidate"),
    *("turn", "inputs", "read", "statement", "built"),
)
CHECK_INPUTS = "{{ weirline_check_inputs() }}"
INPUTS_ARE_READ = "{{ weirline_tell('read') }}"
UNLESS_IN_TRANSACTION = "{{ weirline_unless_in_transaction() }}"


class Order(TypedDict, total=False):
    # For a model, seed, snapshot or test:
    unchanged: bool  # Pass without doing anything.
    readers: list[str]  # to add to its `grants`
    before: list[str]  # hooks to run after its own pre-hooks
    after: list[str]  # hooks to run before its own post-hooks
    last: list[str]  # hooks to run after its own post-hooks, and before its commit
    unguarded: str  # the statement of UNLESS_IN_TRANSACTION
    pipes: str  # Ask at its turn, and read the answer here. It is a second order.
    checks: list[str]  # the queries of CHECK_INPUTS
    measure: bool  # Once it is built, wait until the engine has looked at its table.
    watch: list[str | None]  # Tell of each statement that has one of these names.
    exists: bool  # It has a twin, though no live table.

    # Under "candidate SCHEMA.NAME", for a relation whose statements are redirected:
    candidate: str  # the schema to which they go
    is_there: bool  # Otherwise the live relation is read until the candidate has been made.
    number: int  # by which the macros tell of that, since dbt masks secrets within names
    # Under "candidates", the patterns that find:
    names: str
    in_text_too: str
    outside: str  # a view that is made outside those schemas

    # For a node that has ended before this call:
    result: dict[str, Any]  # as the end hooks are to find it in `results`
    has_passed: bool

    # For a start or end hook:
    skip: bool
    passing: list[str]  # Wait for a retry, unless every result has one of these statuses.
    has_nodes: bool  # With `passing`, no result at all means that a start hook failed.
    has_earlier_results: bool
    harmless: str  # Send only the statements that match this pattern.
    invocation: str  # what it is to find in `invocation_id`
    code: str  # the hook as it was written, for `harmless` and `invocation`


def name_of(id: str) -> str:
    """As dbt's `local_md5` gives it."""
    return hashlib.md5(id.encode(), usedforsecurity=False).hexdigest()


def as_variables(orders: Mapping[str, Order]) -> dict[str, str]:
    return {f"WEIRLINE_ORDER_{name_of(id)}": json.dumps(order) for id, order in orders.items()}
