"""Hold a preview against what a real build then did. Nothing of the preview's code counts rows."""

import json
from collections import Counter
from dataclasses import dataclass

from tests.differential.contents import UNREADABLE


@dataclass(frozen=True)
class State:
    """What one build of stock dbt left."""

    tables: dict  # the facts of each relation; see `contents.read`
    statuses: dict  # by the node's name

    def named(self, *statuses):
        return {name for name, status in self.statuses.items() if status in statuses}


@dataclass(frozen=True)
class Effect:
    rows_added: int
    rows_removed: int
    rows_changed: int
    columns_added: list
    columns_removed: list


def mistakes(found, before, after):
    """Each thing that the preview `found` has wrong, in words."""
    yield from _about_failures(found, before, after)
    unbuilt = after.named("error", "skipped")
    reported = {model.relation: model for model in found.models if model.change != "removed"}
    # dbt no longer looks after these, and drops a view among them along with what it reads.
    given_up = {model.relation for model in found.models if model.change == "removed"}
    given_up |= {model.moved_from for model in found.models}
    for table in sorted((before.tables.keys() | after.tables.keys()) - given_up - reported.keys()):
        is_same = _data(before.tables.get(table)) == _data(after.tables.get(table))
        if not is_same and node_of(table) not in unbuilt:
            yield f"{table} changed, and was not reported"
    for table, model in reported.items():
        if model.name not in unbuilt:
            old = before.tables.get(model.moved_from or table)
            yield from _about_a_table(model, old, after.tables.get(table))


def needless_refreshes(found, after, refreshed):
    for model in found.models:
        rebuilt = model.name not in refreshed.named("error", "skipped")
        is_same = after.tables.get(model.relation) == refreshed.tables.get(model.relation)
        if model.needs_full_refresh and rebuilt and is_same:
            yield f"{model.name} was said to need a full refresh, which changed nothing"


def node_of(table):
    return table.partition(".")[2].removesuffix("_moved")


def _about_failures(found, before, after):
    failed, unbuilt_before = after.named("error", "fail"), before.named("error", "fail", "skipped")
    for name in sorted(failed - unbuilt_before - found.errors.keys()):
        yield f"{name} now fails, and was not reported"
    for name in sorted(found.errors.keys() - failed - after.named("skipped")):
        yield f"{name} was said to fail, and did not: {found.errors[name]}"
    for name in sorted(found.broken_before.keys() - unbuilt_before):
        yield f"{name} was said to be broken before, and was not: {found.broken_before[name]}"


def _about_a_table(model, old, new):
    said = model.next_run or model
    if model.not_known or said.not_known:
        return
    if new is None:
        yield f"{model.relation} was reported, and is not there"
        return
    real = _effect(old, new, said.key)
    counts = said.rows_added, said.rows_removed, said.rows_changed
    claimed = Effect(*counts, sorted(said.columns_added), sorted(said.columns_removed))
    if claimed != real:
        yield f"{model.relation}: the preview said {claimed}, and the build made {real}"
    if old and _grants(old) != _grants(new) and not model.settings_changed:
        yield f"The grants of {model.relation} changed, and no setting was named"


def _effect(old, new, key):
    """Rows that both have cancel out. Of the rest, two with one key are a changed row."""
    if old is None or UNREADABLE in old:
        return Effect(len(_rows(new)), 0, 0, sorted(_columns(new)), [])
    shared = sorted(_columns(old) & _columns(new))
    was, now = (
        Counter(tuple((name, row[name]) for name in shared) for row in _rows(facts))
        for facts in (old, new)
    )
    gone, come = (
        Counter(tuple(cell for cell in row if not key or cell[0] in key) for row in rows.elements())
        for rows in (was - now, now - was)
    )
    changed = (gone & come).total()
    columns = sorted(_columns(new) - _columns(old)), sorted(_columns(old) - _columns(new))
    return Effect(come.total() - changed, gone.total() - changed, changed, *columns)


def _data(facts):
    """All but its comments and its kind."""
    return facts and (Counter(map(str, _rows(facts))), _columns(facts), _grants(facts))


def _rows(facts):
    return [json.loads(fact) for fact in facts.elements() if fact.startswith("{")]


def _columns(facts):
    return {fact.split()[2] for fact in facts if fact.startswith("column ")}


def _grants(facts):
    return {fact for fact in facts if fact.startswith("grant ")}
