"""Prove that an edit of a model changes nothing in a parse but the model's own code.

Parsing renders a model for the calls that it makes, and throws the text away. So two versions
parse alike if their Jinja is the same, and they differ only in text that no Jinja can read.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dbt.contracts.files import FileHash
from dbt.parser.read_files import normalize_file_contents
from dbt_common.clients.jinja import get_environment
from dbt_common.clients.system import load_file_contents
from dbt_extractor import ExtractionError, py_extract_from_source
from jinja2 import TemplateSyntaxError, nodes

from weirline.dbt.plan.manifest import Code


def proved(file: Path, before: str) -> Code | None:
    """The file's code as dbt would read it, or None if the project must be parsed whole."""
    try:
        text = load_file_contents(str(file), strip=True)
        if not text or not parse_alike(before, text):
            return None
    except (OSError, UnicodeError, TemplateSyntaxError):  # dbt will say what is wrong.
        return None
    return Code(text, FileHash.from_contents(normalize_file_contents(text)).checksum)


def parse_alike(before: str, after: str) -> bool:
    old, new = (list(_jinja(get_environment().parse(text).body)) for text in (before, after))
    return old == new and _extracted(before) == _extracted(after)


def _jinja(body: list[Any]) -> Iterator[object]:
    """All but the text that is printed straight out. A `set` block or a macro counts whole."""
    for node in body:
        if isinstance(node, nodes.Output):
            # A node's repr tells 1 from 1.0 and from true, which its equality does not.
            yield from (repr(part) for part in node.nodes if type(part) is not nodes.TemplateData)
        elif isinstance(node, nodes.If):
            branches = node.body, node.elif_, node.else_
            yield "if", repr(node.test), [list(_jinja(branch)) for branch in branches]
        elif isinstance(node, nodes.For) and not node.recursive:
            head = node.target, node.iter, node.test
            yield "for", repr(head), list(_jinja(node.body)), list(_jinja(node.else_))
        else:
            yield repr(node)


def _extracted(text: str) -> object:
    """dbt renders no model that its static parser can read, and that has a grammar of its own."""
    try:
        return py_extract_from_source(text)
    except ExtractionError:
        return None
