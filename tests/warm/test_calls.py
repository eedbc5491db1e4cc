import sys
from functools import partial
from pathlib import Path

import pytest

from weirline.errors import BadInput, WeirlineError
from weirline.warm import calls

HERE = Path(__file__).parent


@pytest.fixture(params=["call", "session"])
def ask(request, monkeypatch):
    monkeypatch.setenv("WEIRLINE_WARM", "0")
    monkeypatch.setenv("PYTHONPATH", str(HERE))
    if request.param == "call":
        yield lambda name, **given: calls.call("called", name, print, **given)
    else:
        with calls.session("called", Path(sys.executable), HERE, {"PYTHONPATH": "."}) as ask:
            yield ask


@pytest.mark.parametrize(
    "value", ["no line end", 'é\n@weirline {"reply": 1}', "x" * 300_000], ids=len
)
def test_a_value_goes_and_comes_back_whole(ask, value):
    assert ask("add", value=value) == [value]


@pytest.mark.parametrize(
    ("how", "kind", "text"),
    [
        ("input", BadInput, "^the cause$"),
        ("passing", WeirlineError, "^the cause$"),
        ("bug", WeirlineError, "KeyError: 'the cause'"),
        ("exit", WeirlineError, "killed"),
    ],
)
def test_a_failure_reaches_the_caller_with_its_cause(ask, how, kind, text):
    with pytest.raises(WeirlineError, match=text) as raised:
        ask("fail", how=how)
    assert raised.type is kind


def test_the_calls_of_a_session_build_on_each_other():
    with calls.session("called", Path(sys.executable), HERE, {"PYTHONPATH": "."}) as ask:
        add = partial(ask, "add")
        assert [add(value=1), add(value=2)] == [[1], [1, 2]]
