"""Find the secrets in a task's arguments, and take them out of text. This must import quickly."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus

from weirline.dbt.command import as_yaml

MASK = "*****"
# An error may quote one line of a long secret, such as a private key. A line that is shorter than
# this would be found in text that holds no secret.
SHORTEST_LINE = 8

IsSensitive = Callable[[str], bool]

_FOR_HTML = {ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&'"}
_NAMED_IN_YAML = {
    character: f"\\{name}"
    for character, name in zip("\0\a\b\v\f\x1b\x85\xa0\u2028\u2029", "0abvfeN_LP", strict=True)
}


class Secrets:
    """Known secrets, in every spelling."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._longest_first: list[str] = []
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str | None) -> None:
        if secret and secret.strip():
            known = {*self._longest_first, *spellings(secret)}
            self._longest_first = sorted(known, key=len, reverse=True)

    def scrub(self, text: str) -> str:
        for secret in self._longest_first:
            text = text.replace(secret, MASK)
        return text

    def scrub_any_case(self, text: str) -> str:
        """For a message. The warehouse quotes a name in lower case."""
        lower = text.lower()
        for secret in (each for each in self._longest_first if each.lower() in lower):
            text = re.sub(re.escape(secret), MASK, text, flags=re.IGNORECASE)
        return text

    def scrub_all(self, value: Any) -> Any:
        """A copy of anything that JSON can hold."""
        if isinstance(value, dict):
            return {self.scrub_all(key): self.scrub_all(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.scrub_all, value))
        if type(value) in (int, float) and str(value) in self._longest_first:
            return MASK
        if isinstance(value, str) and any(secret in value for secret in self._longest_first):
            return self.scrub(value)
        return value

    def scrub_json(self, text: str) -> str:
        """Like `scrub`, but JSON stays valid where a secret is a number or a word of its own."""
        with suppress(ValueError):
            if self._longest_first and isinstance(parsed := json.loads(text), dict | list):
                scrubbed = self.scrub_all(parsed)
                return text if scrubbed == parsed else json.dumps(scrubbed)
        return self.scrub(text)


def spellings(secret: str) -> set[str]:
    """The secret as it may be written, escaped up to twice, as in JSON within an SQL string."""
    once = _escaped(secret)
    twice = {spelling for text in once for spelling in _escaped(text)}
    raw = secret.encode(errors="replace")
    lines = {line.strip() for line in secret.splitlines()}
    in_url = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return twice | in_url | {line for line in lines if len(line) >= SHORTEST_LINE}


def _escaped(text: str) -> set[str]:
    """The text itself, and as it stands within quotes in SQL, JSON, YAML, Python or a shell."""
    doubled = text.replace("\\", "\\\\")
    in_sql = {each.replace("'", mark) for each in (text, doubled) for mark in ("'", "''", "\\'")}
    in_json = json.dumps(text)[1:-1]
    return {
        *in_sql,
        text.replace('"', '""'),
        text.replace("'", "'\"'\"'"),
        text.replace("'", "'\\''"),
        in_json,
        in_json.translate(_FOR_HTML),  # Jinja's filter `tojson` writes this.
        json.dumps(text, ensure_ascii=False)[1:-1],
        as_yaml(text)[1:-1],
        re.sub(r"[^ -~]", _as_pyyaml_writes, doubled.replace('"', '\\"')),
        repr(text)[1:-1],
    }


def _as_pyyaml_writes(match: re.Match[str]) -> str:
    escape = match[0].encode("unicode_escape").decode()
    return _NAMED_IN_YAML.get(match[0], escape[:2] + escape[2:].upper())


def texts(value: object, is_sensitive: IsSensitive) -> Iterator[tuple[str, bool]]:
    """Each text and number in `value`, and whether it lies beneath a sensitive name.

    Text that is itself YAML or JSON is searched too.
    """
    return _Search(is_sensitive).in_value(value, secret=False)


class _Search:
    def __init__(self, is_sensitive: IsSensitive) -> None:
        self._is_sensitive = is_sensitive

    def in_value(self, value: object, secret: bool) -> Iterator[tuple[str, bool]]:
        if isinstance(value, Mapping):
            for name, item in value.items():
                yield from self.in_value(item, secret or self._is_sensitive(str(name)))
        elif isinstance(value, list | tuple | set | frozenset):
            for item in value:
                yield from self.in_value(item, secret)
        elif value is not None and not isinstance(value, bool):
            yield str(value), secret
            if isinstance(value, str) and (":" in value or value.startswith("[")):
                yield from self._in_document(value, secret)

    def _in_document(self, text: str, secret: bool) -> Iterator[tuple[str, bool]]:
        # Importing YAML takes time, so text that could hide nothing is not parsed.
        if not (secret or self._is_sensitive(text) or "\\" in text or "''" in text):
            return
        import yaml

        with suppress(ValueError):  # YAML refuses some JSON, such as that indented with tabs.
            if isinstance(parsed := json.loads(text), dict | list):
                yield from self.in_value(parsed, secret)
        try:
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.YAMLError:
            # Nothing says where a value ends in broken text, so the rest of the text is secret.
            names = re.finditer(r"""([\w-]+)["']?\s*:\s*""", text)
            if first := next((name for name in names if self._is_sensitive(name[1])), None):
                yield text[first.end() :], True
            return
        if isinstance(root, yaml.CollectionNode):
            yield from self._in_node(root, text, secret, set())

    def _in_node(
        self, node: Any, text: str, secret: bool, seen: set[tuple[int, bool]]
    ) -> Iterator[tuple[str, bool]]:
        """Unlike loaded values, YAML's nodes say how each value was written."""
        if (id(node), secret) in seen:  # An alias repeats a node, even within that node.
            return
        seen.add((id(node), secret))
        if node.id == "mapping":
            for name, item in node.value:
                beneath = secret or self._is_sensitive(str(name.value))
                yield from self._in_node(item, text, beneath, seen)
        elif node.id == "sequence":
            for item in node.value:
                yield from self._in_node(item, text, secret, seen)
        elif not node.tag.endswith((":bool", ":null")):
            written = text[node.start_mark.index : node.end_mark.index]
            yield written[1:-1] if node.style in ("'", '"') else written, secret
            yield from self.in_value(node.value, secret)
            if node.tag.endswith((":int", ":float")):  # dbt gets 1_000 as 1000.
                import yaml

                with suppress(yaml.YAMLError, ValueError):
                    yield str(yaml.safe_load(written)), secret
