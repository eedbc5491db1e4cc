import datetime

import yaml
from hypothesis import given
from hypothesis import strategies as st

from weirline.dbt.command import Command, as_yaml

DATES = st.dates() | st.datetimes(timezones=st.none() | st.just(datetime.UTC))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | DATES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_any_value_reaches_dbts_yaml_parser_as_it_was(value):
    assert yaml.load(as_yaml(value), yaml.CSafeLoader) == value


def test_a_command_gets_only_the_flags_that_it_takes():
    shared = {"select": ("a b", "c"), "full_refresh": True, "vars": {"x": 1}}
    assert Command("deps", **shared).argv() == ["deps", "--vars", '{"x": 1}']
    assert "--full-refresh" not in Command("snapshot", **shared).argv()
    assert Command("source freshness", select=("a b", "c"), flags=("-x",)).argv() == [
        *("source", "freshness", "--select", "a b", "--select", "c", "-x")
    ]
