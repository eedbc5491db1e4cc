"""A preview in words: for the terminal, with examples, and as Markdown, with counts alone."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from weirline.preview.findings import Cause, Doubt, ModelDiff, Preview
from weirline.preview.table_diff import Example
from weirline.progress import several

MARK = "<!-- weirline preview -->"  # by which the workflow finds its comment again
MAX_CHARACTERS = 60_000  # GitHub takes 65,536 in a comment
NAMED = 12  # of a list of names
CELLS = 5  # of an added or a removed row
CAUSES = 4  # of one changed column
GROUPS = 10  # of the reasons and causes in Markdown


@dataclass(frozen=True)
class _Style:
    code: Callable[[str], str] = str  # how a name is written
    text: Callable[[str], str] = str
    allowed: Collection[str] | None = None  # the names of tables and columns that may be shown

    def may_show(self, name: str) -> bool:
        return self.allowed is None or name in self.allowed

    def name(self, name: str) -> str:
        return self.code(name) if self.may_show(name) else "a table that the project does not name"

    def names(self, names: Iterable[str], word: Callable[[str], str] | None = None) -> str:
        """Of tables or columns. `word` gives the text for one."""
        listed = list(names)
        shown = list(filter(self.may_show, listed))
        parts = [_listed(map(word or self.code, shown))] if shown else []
        if hidden := len(listed) - len(shown):
            parts.append(f"{hidden:,} that the project's files do not name")
        return ", and ".join(parts)


def terminal(preview: Preview) -> list[str]:
    style, lines = _Style(), [_headline(preview)]
    for model in _affected(preview):
        lines += ["", f"{model.name} ({model.change}): {_rows(model)}"]
        lines += [f"  {line}" for line in _details(model, style)]
        lines += [f"    {_example(model, example)}" for example in model.examples]
    lines += ["", *_doubts(preview, style), *_rest(preview, style)]
    for title, causes in (("Failed", preview.errors), ("Broken before", preview.broken_before)):
        for cause, names in _grouped(causes).items():
            lines += ["", f"{title}: {', '.join(names)}", *(f"  {x}" for x in cause.splitlines())]
    if preview.schemas:
        lines += ["", f"Kept for a week: {', '.join(preview.schemas)}"]
    return lines


def markdown(preview: Preview) -> str:
    style = _Style(_code, _escaped, set(preview.written_names))
    head = [MARK, f"### {_headline(preview)}", ""]
    for title, causes in (("Failed", preview.errors), ("Broken before", preview.broken_before)):
        head += (f"**{title}:** {line}\n" for line in _failures(preview, causes, style))
    doubts = list(_doubts(preview, style))
    if len(doubts) > GROUPS:
        doubts[GROUPS:] = ["More are not known. `weirline preview` names them all."]
    tail = ["", *(f"{line}\n" for line in (*doubts, *_rest(preview, style)))]
    models = _affected(preview)
    table = ["| model | change | rows | |", "|---|---|---|---|"] if models else []
    room = MAX_CHARACTERS - len("\n".join([*head, *table, *tail]))
    for shown, model in enumerate(models):
        details = "<br>".join(_details(model, style))
        row = f"| {style.name(model.name)} | {model.change} | {_rows(model)} | {details} |"
        if (room := room - len(row) - 1) < 0:
            table += ["", f"And {len(models) - shown:,} more, with smaller effects."]
            break
        table.append(row)
    return "\n".join([*head, *table, *tail]).rstrip()


def _affected(preview: Preview) -> list[ModelDiff]:
    return [model for model in preview.by_effect() if model.affected]


def _unknown(preview: Preview) -> list[ModelDiff]:
    """Apart from those that fail, which are named with their causes."""
    failing = preview.errors.keys() | preview.broken_before.keys()
    return [model for model in preview.models if model.not_known and model.name not in failing]


def _headline(preview: Preview) -> str:
    models, affected = preview.models, len(_affected(preview))
    if affected or any(model.not_known for model in models):
        effect = (
            f"The change affects {affected:,} of the {several(len(models), 'model')} it reaches"
        )
    elif preview.left_out:
        effect = "The change affects no model that is selected"
    elif any(model.volatile_columns for model in models):
        effect = "The change affects no value that can be compared"
    else:
        effect = "The change leaves the data as it is" if models else "No model is changed"
    counts = {
        "not known": len(_unknown(preview)),
        "failed": len(preview.errors),
        "broken before": len(preview.broken_before.keys() - preview.errors.keys()),
    }
    return "; ".join([effect, *(f"{count:,} {what}" for what, count in counts.items() if count)])


def _rows(model: ModelDiff) -> str:
    if model.not_known:
        return "not known"
    if model.change == "removed" or model.rows_before is None:
        return several(model.rows, "row")
    counts = {"added": model.rows_added, "removed": model.rows_removed}
    parts = [
        f"{count:,} {what}"
        + (f" ({_percent(count / model.rows_before)})" if model.rows_before else "")
        for what, count in (counts | {"changed": model.rows_changed}).items()
        if count
    ]
    before, after = model.rows_before, model.rows_after or 0
    if parts:
        rows = f"{before:,} → {several(after, 'row')}, {', '.join(parts)}"
    else:
        rows = f"the same {several(after, 'row')}"
    return f"after a full refresh, {rows}" if model.needs_full_refresh else rows


def _percent(share: float) -> str:
    return "<0.1%" if share < 0.001 else f"{share:.1%}"


def _details(model: ModelDiff, style: _Style) -> Iterator[str]:
    if model.needs_full_refresh:
        yield f"It needs a full refresh.{_without_refresh(model.next_run)}"
        if lost := model.rows_lost:
            yield f"A full refresh loses {several(lost, 'row')} that its inputs no longer give."
    if model.moved_from and model.relation:
        moved = f"{style.name(model.moved_from)} to {style.name(model.relation)}"
        yield f"It moves from {moved}. dbt no longer updates the old one."
    if model.settings_changed:
        yield f"Settings changed: {_listed(map(style.code, model.settings_changed))}"
    if model.change != "removed" and model.rows_before is not None:
        if model.columns_added:
            yield f"Columns added: {style.names(model.columns_added)}"
        if model.columns_removed:
            yield f"Columns removed: {style.names(model.columns_removed)}"

    def retyped(name: str) -> str:
        return style.code(f"{name}: {' → '.join(model.types[name])}")

    if model.columns_reordered:
        yield "Its columns come in another order."
    if model.types:
        yield f"Retyped: {style.names(model.types, retyped)}"
    if model.changed_columns:
        yield f"Changed in {_with_counts(model.changed_columns, style)}"
    if model.differing_columns:
        yield f"Values differ in {_with_counts(model.differing_columns, style)}"
    elif model.is_unpaired:
        yield "The removed and added rows share each column's values, in other combinations."
    yield from _explanations(model, style)
    if model.is_unpaired and not model.key:
        yield "It has no key, so a changed row counts as one removed and one added."
    if model.has_shared_keys:
        yield "Rows that share a key cannot be paired, so they count as removed and added."
    yield from map(style.text, model.notes)


def _with_counts(columns: Mapping[str, int], style: _Style) -> str:
    def counted(name: str) -> str:
        return f"{style.code(name)} ({columns[name]:,})"

    return style.names(_most_first(columns), counted)


def _most_first(columns: Mapping[str, int]) -> list[str]:
    return sorted(columns, key=lambda name: -columns[name])


def _explanations(model: ModelDiff, style: _Style) -> Iterator[str]:
    """Columns with the same causes share a line."""
    groups: dict[str, list[str | None]] = defaultdict(list)
    for each in model.explanations:
        said = _listed((_cause(cause, style) for cause in each.causes), CAUSES)
        if each.unknown:
            # A reason may name a column that is made of data, which Markdown must not show.
            why = f" ({_listed(each.unknown, 2)})" if style.allowed is None else ""
            said += f"{', and perhaps ' if said else ''}what lineage does not follow{why}"
        groups[said].append(each.column)
    for said, columns in list(groups.items())[:GROUPS]:
        named = style.names(filter(None, columns))
        subject = " and ".join(filter(None, [named, "its rows" * (None in columns)]))
        yield f"Cause for {subject}: {said}"
    if len(groups) > GROUPS:
        yield "`--json` has the causes for the other columns."


def _cause(cause: Cause, style: _Style) -> str:
    if cause.column is None:
        return f"the rows of {style.name(cause.model)}"
    if style.may_show(cause.model) and style.may_show(cause.column):
        named = style.code(f"{cause.model}.{cause.column}")
    else:
        named = f"a column of {style.name(cause.model)}"
    return named if cause.role == "carried" else f"{named} ({cause.role})"


def _without_refresh(next_run: ModelDiff | None) -> str:
    if next_run is None:
        return ""
    if next_run.not_known:
        return f" Without one, {next_run.not_known.reason}."
    return f" Without one, the next run gives {_rows(next_run)}."


def _doubts(preview: Preview, style: _Style) -> Iterator[str]:
    def because(doubt: Doubt | None) -> str:
        assert doubt
        return doubt.reason + (f": {style.names(doubt.names)}" if doubt.names else "")

    reasons = {model.name: because(model.not_known) for model in _unknown(preview)}
    for reason, names in _grouped(reasons).items():
        yield f"Not known: {style.names(names)}, because {reason}"


def _failures(preview: Preview, causes: Mapping[str, str], style: _Style) -> Iterator[str]:
    """With no message of the database's."""
    missing = preview.missing_inputs
    lacking = {name: style.names(missing[name]) for name in causes if name in missing}
    groups = list(_grouped(lacking).items())[:GROUPS]
    for tables, names in groups:
        yield f"{_listed(map(style.code, names))}, for want of {tables}."
    told = {name for _, names in groups for name in names}
    if others := [name for name in causes if name not in told]:
        yield (
            f"{_listed(map(style.code, others))}. A database's message may quote a row, so run "
            "`weirline preview` to read it."
        )


def _rest(preview: Preview, style: _Style) -> Iterator[str]:
    yield from preview.notes
    noted = {m.name: " ".join(m.notes) for m in preview.models if m.notes and not m.affected}
    for note, names in _grouped(noted).items():
        yield f"{style.names(names)}: {style.text(note)}"
    equal = [model for model in preview.models if not (model.affected or model.not_known)]
    if same := [model.name for model in equal if not model.volatile_columns]:
        yield f"The same as before: {style.names(same)}"
    noisy = [model for model in preview.models if model.volatile_columns]
    if columns := [f"{style.name(m.name)} ({style.names(m.volatile_columns)})" for m in noisy]:
        yield f"Cells that differ in any two builds are not compared, in {_listed(columns)}"
    if preview.left_out:
        left_out = _listed(map(style.code, preview.left_out))
        yield f"Reached by the change, and not selected: {left_out}"
    if preview.exposures:
        yield f"Exposures affected: {_listed(map(style.code, preview.exposures))}"
    if preview.tests_warned:
        yield f"Tests that warn: {_listed(map(style.code, preview.tests_warned))}"
    if preview.tests_passed:
        yield f"Tests passed: {preview.tests_passed:,}"


def _example(model: ModelDiff, example: Example) -> str:
    def value(text: str | None) -> str:
        return "null" if text is None else repr(text)

    if example.old and example.new:
        old, new = example.old, example.new
        key = ", ".join(f"{name}={value(new[name])}" for name in model.key)
        changed = (f"{n}: {value(old[n])} → {value(new[n])}" for n in new if old[n] != new[n])
        return f"~ {key}  {_listed(changed, 4)}"
    row = example.new or example.old or {}
    names = dict.fromkeys([*model.key, *_most_first(model.differing_columns), *row])
    shown = max(CELLS, len(model.key) + min(len(model.differing_columns), CELLS))
    cells = _listed((f"{name}={value(row[name])}" for name in names), shown)
    return f"{'-' if example.new is None else '+'} {cells}"


def _grouped(texts: Mapping[str, str]) -> dict[str, list[str]]:
    """The names that have each text."""
    groups = defaultdict(list)
    for name, text in texts.items():
        groups[text].append(name)
    return groups


def _listed(texts: Iterable[str], most: int = NAMED) -> str:
    listed = list(texts)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def _code(text: str) -> str:
    return f"<code>{_escaped(text[:200])}</code>"


def _escaped(text: str) -> str:
    """Entities are text wherever they stand: in a table's cell, and where a link might begin."""
    return re.sub(r"[^\w ,.()→-]|_", lambda found: f"&#{ord(found[0])};", text)
