"""Tell what the edit broke from what was broken before."""

import re
from collections.abc import Container, Mapping

import click

from weirline.preview.findings import IN_FULL_REFRESH, Preview
from weirline.preview.trials import Trial
from weirline.preview.versions import Result, dotted, table


def note(
    preview: Preview,
    trial: Trial,
    before: Mapping[str, Result],
    after: Mapping[str, Result],
    excused: Container[str] = (),
) -> None:
    """`before` are results of the live release's nodes, and `after` of the working folder's.

    The `excused` nodes lacked something that a run would have given them.
    """
    when = IN_FULL_REFRESH if trial.is_full else ""
    project, layer = trial.new.version.project, trial.new.layer
    # These fail in a preview, which says nothing about a run. They are reported as not known.
    unable = {id for id in layer.unable & after.keys() if not project[id].is_test}
    for id, result in sorted(after.items()):
        if not result.failed or id in unable or id in excused:
            continue
        # The first cause is kept, since the next run comes before a full refresh.
        name, earlier = project[id].name, before.get(id)
        if earlier and earlier.failed:
            preview.broken_before.setdefault(name, when + cause(earlier))
        if not (earlier and earlier.failed and _is_no_worse(earlier, result)):
            preview.errors.setdefault(name, when + cause(result))
        sources = (project[each] for each in project.named_parents(id))
        read = (table(each) for each in sources if each.kind == "source")
        missing = sorted(dotted(each) for each in read if not layer.holds(each))
        if missing := [each for each in missing if each.partition(".")[0] in result.message]:
            preview.missing_inputs[name] = missing


def cause(result: Result) -> str:
    """dbt's message, without the lines that name the node, and a file that will be gone."""
    lines = [line.strip() for line in click.unstyle(result.message).splitlines()]
    if len(lines) > 1 and " Error in " in lines[0]:
        del lines[0]
    kept = (line for line in lines if line and not line.startswith("compiled code at "))
    return "\n".join(kept).removeprefix("The query failed: ") or result.status


def _is_no_worse(earlier: Result, result: Result) -> bool:
    if earlier.status == result.status == "fail":
        if result.message.startswith("Got "):  # A data test has found rows.
            return result.failures <= earlier.failures
        return cause(earlier) == cause(result)
    return _gist(earlier) == _gist(result)


def _gist(result: Result) -> str:
    """Numbers tell where in the SQL a fault is, or when dbt made a temporary table."""
    return re.sub(r"\b\d+\b|(?<=__dbt_tmp)\w+", "", cause(result))
