"""Find and rename things in the team's Jinja, and leave its comments and its SQL alone."""

import re
from collections.abc import Iterator
from itertools import pairwise

import jinja2

_DEFINITION = re.compile(r"(?s)\{#.*?#\}|(\{%-?\s*(macro|materialization)\s+)(\w+)")


def defined(text: str, kind: str) -> set[str]:
    """The names that a file gives to a `kind` of thing: "macro" or "materialization"."""
    return {name for _, each, name in _DEFINITION.findall(text) if each == kind}


def with_macro_renamed(text: str, old: str, new: str) -> str:
    return _DEFINITION.sub(
        lambda found: found[1] + new if found.group(2, 3) == ("macro", old) else found[0], text
    )


def with_config_renamed(text: str, old: str, new: str) -> str:
    """The setting may be a keyword of `config()`, or a key in the dictionary that it is given."""
    if old not in text:
        return text
    try:
        pieces = [piece for _, _, piece in jinja2.Environment().lex(text)]
    except jinja2.TemplateError:  # dbt will explain.
        return text
    for at in _names_of_settings(pieces):
        if pieces[at].strip("'\"") == old:
            pieces[at] = pieces[at].replace(old, new)
    return "".join(pieces)


def _names_of_settings(pieces: list[str]) -> Iterator[int]:
    places = [at for at, piece in enumerate(pieces) if piece.strip()]
    brackets: list[str] = []  # those that are open, each with the word before it
    for before, at in pairwise(places):
        is_keyword = pieces[at] == "=" and brackets[-1:] == ["config("]
        is_key = pieces[at] == ":" and brackets[-2:] == ["config(", "({"]
        if is_keyword or is_key:
            yield before
        elif pieces[at] in ("(", "[", "{"):
            brackets.append(pieces[before] + pieces[at])
        elif pieces[at] in (")", "]", "}") and brackets:
            brackets.pop()
