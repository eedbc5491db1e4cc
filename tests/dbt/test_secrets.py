import json
import shlex
from urllib.parse import quote_plus

import pytest
import yaml
from jinja2.utils import htmlsafe_json_dumps

from weirline.dbt.command import as_yaml
from weirline.dbt.secrets import Secrets, texts

AWKWARD = "Head'\"\\é😀<&\x07\tTail"
WRITERS = {
    "sql": lambda text: text.replace("\\", "\\\\").replace("'", "''"),
    "json": json.dumps,
    "jinja": lambda text: str(htmlsafe_json_dumps(text)),
    "yaml": lambda text: yaml.safe_dump(text, width=1000),
    "our yaml": as_yaml,
    "python": repr,
    "shell": shlex.quote,
}


@pytest.mark.parametrize("outer", WRITERS)
def test_a_secret_is_found_though_it_was_escaped_twice(outer):
    secrets = Secrets([AWKWARD])
    for inner in (str, *WRITERS.values()):
        scrubbed = secrets.scrub(WRITERS[outer](inner(AWKWARD)))
        assert "Head" not in scrubbed and "Tail" not in scrubbed, scrubbed


def test_a_secret_is_found_in_an_address_by_one_line_and_behind_another():
    secrets = Secrets(["hunter2", "hunter2-and-more", "a b/c+d", "first line\nsecond line\nx"])
    text = f"hunter2-and-more ?p={quote_plus('a b/c+d')} LINE 2: second line x"
    assert secrets.scrub(text) == "***** ?p=***** LINE 2: ***** x"


def test_json_stays_valid_when_a_secret_is_a_number_or_one_of_its_words():
    text = json.dumps({"pin": 123456, "other": 91234567, "on": False, "sql": "is 123456"})
    assert json.loads(Secrets(["123456", "false"]).scrub_json(text)) == {
        "pin": "*****",
        "other": 91234567,
        "on": False,
        "sql": "is *****",
    }


@pytest.mark.parametrize(
    ("value", "hidden"),
    [
        ({"a": [{"b": {"password": "x"}}], "c": "shown"}, {"x"}),
        ({"password": {"a": ["x", 1], "b": None, "c": True}}, {"x", "1"}),
        ('{"a": {"password": "\\u0078"}, "c": "shown"}', {"x", "\\u0078"}),
        ('{\n\t"password": "x",\n\t"c": "shown"}', {"x"}),
        ("a: &p x\npassword: *p\nc: shown", {"x", "&p x"}),
        ("password: &loop [x, *loop]", {"x"}),
        ("password: 1_000", {"1_000", "1000"}),
        ("password: >-\n  x\n  y", {"x y", ">-\n  x\n  y"}),
        ({"a": json.dumps({"b": json.dumps({"password": "x"})})}, {"x"}),
        ("{c: shown, password: 'x", {"'x"}),
        ("where password is null", set()),
    ],
)
def test_all_beneath_a_sensitive_name_is_secret_and_nothing_else(value, hidden):
    found = {text for text, secret in texts(value, lambda name: "password" in name) if secret}
    assert {text for text in found if "shown" not in text} == hidden


def test_a_secret_in_json_within_sql_is_found_in_a_json_file():
    secret = "Zq7\"Kd'9-tail"
    sql = json.dumps({"password": secret}).replace("'", "''")
    assert "tail" not in Secrets([secret]).scrub_json(json.dumps({"compiled_code": sql}))
