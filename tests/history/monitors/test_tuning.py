"""What a team may write under `meta.monitors`, and what is refused."""

import json
from dataclasses import asdict

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from weirline.errors import BadInput
from weirline.history.monitors.tuning import KINDS, Tuning, parse


def read(text):
    return parse("model.shop.orders", yaml.safe_load(text))


@pytest.mark.parametrize(
    ("text", "tuning"),
    [
        *((text, Tuning()) for text in ("", "true", "'Yes'", "{}", "{volume: true, stale: }")),
        *((text, Tuning(off=KINDS)) for text in ("false", "off", "'No'", "' FALSE'")),
        (
            "{volume: 3, stale: 6h, nulls: 0.5, schema: false, ignore_columns: [note]}",
            Tuning(("schema",), 3, 21_600, 0.5, ("note",)),
        ),
        ("{Volume: 2.5X, STALE: 6 Hours, nulls: 50%}", Tuning((), 2.5, 21_600, 0.5)),
        ("{stale: 90s, nulls: 1}", Tuning(stale=90, nulls=1)),
        ("{stale: 400d, nulls: 100 %}", Tuning(stale=400 * 86_400, nulls=1)),
        ("{nulls: 'off', volume: no}", Tuning(off=("volume", "nulls"))),
        ("{ignore-columns: Note}", Tuning(ignore_columns=("note",))),
        ("ignore_columns: a, B, a", Tuning(ignore_columns=("a", "b"))),
    ],
)
def test_what_people_type_is_taken(text, tuning):
    assert read(text) == tuning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{volumn: 3}", "no setting 'volumn'. Did you mean volume"),
        ("{volume: 3, Volume: 4}", "volume twice"),
        *((f"volume: {v}", "volume cannot.*above 1") for v in (1, 0, -3, ".inf", ".nan", "1e999")),
        *((f"stale: {v}", "stale cannot.*6h") for v in (6, "0h", "401d", "2 months", "[6h]")),
        *((f"nulls: {v}", "nulls cannot.*50%") for v in (0, 50, "101%")),
        ("schema: 3", "schema cannot.*true or false"),
        ("ignore_columns: [no]", "ignore_columns cannot.*quotes"),
        ("[volume]", "another tool"),
        ("quiet", "Write false"),
    ],
)
def test_a_refusal_names_the_node_the_key_and_the_way_out(text, message):
    with pytest.raises(BadInput, match=f"^model.shop.orders: meta.monitors.*{message}"):
        read(text)


AMOUNTS = st.from_regex(r"\d{0,4}\.?\d?(e-?\d{1,3})? ?(x|%|h|days)?", fullmatch=True)
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.dates(),
    st.binary(),
    AMOUNTS,
)
KEYS = st.sampled_from([*KINDS, "ignore_columns"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS | SCALARS, inner), max_leaves=6
)


@settings(max_examples=300)
@given(VALUES | st.dictionaries(KEYS, AMOUNTS | VALUES, max_size=2))
def test_any_value_is_refused_or_gives_a_tuning_that_can_be_published(value):
    try:
        tuning = parse("model.shop.orders", value)
    except BadInput:
        return
    assert Tuning.load(json.loads(json.dumps(asdict(tuning), allow_nan=False))) == tuning
