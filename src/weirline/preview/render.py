"""A preview in words: for the terminal, with examples, and as Markdown, with counts alone."""

import re
from collections.abc import Callable, Iterable, Iterator

from weirline.preview.findings import ModelDiff, Preview
from weirline.preview.table_diff import Example

MARK = "<!-- weirline preview -->"  # by which the workflow finds its comment again
MAX_CHARACTERS = 60_000  # GitHub takes 65,536 in a comment
NAMED = 12  # of a list of names

Show = Callable[[str], str]  # how a name is written


def terminal(preview: Preview) -> list[str]:
    lines = [_headline(preview)]
    for model in preview.by_effect():
        if not model.same:
            lines += ["", f"{model.name} ({model.change}): {_rows(model)}"]
            lines += [f"  {line}" for line in _details(model, str)]
            lines += [f"    {_example(model, example)}" for example in model.examples]
    lines += ["", *_rest(preview, str)]
    for name, message in preview.errors.items():
        lines += ["", f"{name} failed:", *(f"  {line}" for line in message.splitlines())]
    if preview.schemas:
        lines += ["", f"Kept for a week: {', '.join(preview.schemas)}"]
    return lines


def markdown(preview: Preview) -> str:
    head = [MARK, f"### {_headline(preview)}", ""]
    if preview.errors:
        head += [
            f"**Failed:** {_names(preview.errors, _code)}. A database's message may quote a "
            "row, so run `weirline preview` to read it.",
            "",
        ]
    tail = ["", *(f"{line}\n" for line in _rest(preview, _code))]
    models = [model for model in preview.by_effect() if not model.same]
    table = ["| model | change | rows | |", "|---|---|---|---|"] if models else []
    room = MAX_CHARACTERS - len("\n".join([*head, *table, *tail]))
    for shown, model in enumerate(models):
        details = "<br>".join(_details(model, _code))
        row = f"| {_code(model.name)} | {model.change} | {_rows(model)} | {details} |"
        if (room := room - len(row) - 1) < 0:
            table += ["", f"And {len(models) - shown:,} more, with smaller effects."]
            break
        table.append(row)
    return "\n".join([*head, *table, *tail]).rstrip()


def _headline(preview: Preview) -> str:
    differing = sum(not model.same for model in preview.models)
    if not preview.models:
        effect = "No model is changed"
    elif not differing:
        effect = "The change leaves the data as it is"
    else:
        effect = (
            f"The change affects {differing:,} of the {len(preview.models):,} models it reaches"
        )
    return effect + ("" if preview.ok else f", and {len(preview.errors):,} failed")


def _rows(model: ModelDiff) -> str:
    if model.rows_added is None:
        return "not compared"
    if model.change in ("added", "removed"):
        return f"{model.rows:,} rows"
    counts = {"added": model.rows_added, "removed": model.rows_removed}
    parts = [
        f"{count:,} {what}"
        + (f" ({_percent(count / model.rows_before)})" if model.rows_before else "")
        for what, count in (counts | {"changed": model.rows_changed}).items()
        if count
    ]
    before, after = model.rows_before or 0, model.rows_after or 0
    return (
        f"{before:,} → {after:,} rows, {', '.join(parts)}" if parts else f"the same {after:,} rows"
    )


def _percent(share: float) -> str:
    return "<0.1%" if share < 0.001 else f"{share:.1%}"


def _details(model: ModelDiff, show: Show) -> Iterator[str]:
    if model.change not in ("added", "removed"):
        if model.columns_added:
            yield f"Columns added: {_names(model.columns_added, show)}"
        if model.columns_removed:
            yield f"Columns removed: {_names(model.columns_removed, show)}"
    if model.types:
        retyped = (f"{name}: {old} → {new}" for name, (old, new) in model.types.items())
        yield f"Retyped: {_names(retyped, show)}"
    if model.changed_columns:
        most = sorted(model.changed_columns.items(), key=lambda pair: -pair[1])
        yield "Changed in " + _names((f"{show(name)} ({count:,})" for name, count in most), str)
    if model.rows_added and model.rows_removed and not model.key:
        yield "It has no key, so a changed row counts as one removed and one added."
    if model.needs_full_refresh:
        yield "It needs a full refresh."
    yield from (note if show is str else _escaped(note) for note in model.notes)


def _rest(preview: Preview, show: Show) -> Iterator[str]:
    yield from preview.notes
    if same := [model.name for model in preview.models if model.same]:
        yield f"The same as before: {_names(same, show)}"
    volatile = [f"{m.name}.{column}" for m in preview.models for column in m.volatile_columns]
    if volatile:
        yield f"Not compared, since they differ in any two builds: {_names(volatile, show)}"
    if preview.exposures:
        yield f"Exposures affected: {_names(preview.exposures, show)}"
    if preview.tests_passed:
        yield f"Tests passed: {preview.tests_passed:,}"


def _example(model: ModelDiff, example: Example) -> str:
    def value(text: str | None) -> str:
        return "null" if text is None else repr(text)

    if example.old and example.new:
        old, new = example.old, example.new
        key = ", ".join(f"{name}={value(new[name])}" for name in model.key)
        changed = (f"{n}: {value(old[n])} → {value(new[n])}" for n in new if old[n] != new[n])
        return f"~ {key}  {_names(changed, str, 4)}"
    row = example.new or example.old or {}
    names = [*model.key, *(name for name in row if name not in model.key)]
    cells = _names((f"{name}={value(row[name])}" for name in names), str, 5)
    return f"{'-' if example.new is None else '+'} {cells}"


def _names(names: Iterable[str], show: Show, most: int = NAMED) -> str:
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(show, listed[:most])) + more


def _code(text: str) -> str:
    return f"<code>{_escaped(text[:200])}</code>"


def _escaped(text: str) -> str:
    """Entities are text wherever they stand: in a table's cell, and where a link might begin."""
    return re.sub(r"[^\w ,.()→-]|_", lambda found: f"&#{ord(found[0])};", text)
