"""What history's pages share. Each is one file of HTML that has no script and loads nothing."""

from functools import cache
from pathlib import Path

import jinja2

from weirline.history.timing import clock, duration

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


def render(template: str, title: str, subtitle: str, **shown: object) -> str:
    """`template` is a path from this folder. It begins by including `head.html`."""
    found = _templates().get_template(template)
    return found.render(title=title, subtitle=subtitle, policy=POLICY, **shown)


@cache
def _templates() -> jinja2.Environment:
    """It is kept, since compiling a template takes longer than filling it."""
    folder = jinja2.FileSystemLoader(Path(__file__).parent)
    jinja = jinja2.Environment(loader=folder, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    jinja.filters |= {"duration": duration, "clock": clock, "number": "{:,}".format}
    return jinja
