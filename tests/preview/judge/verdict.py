"""Hold a preview against what a real build then did. Nothing of the preview's code counts rows."""

import json
from collections import Counter
from dataclasses import dataclass

from tests.differential.contents import UNREADABLE
from weirline.preview.findings import IN_FULL_REFRESH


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


def mistakes_in_a_refresh(found, refreshed):
    """For a project that nothing had broken, and whose next run has passed."""
    failed, unbuilt = refreshed.named("error", "fail"), refreshed.named("skipped")
    for name in sorted(failed - found.errors.keys() - found.broken_before.keys()):
        yield f"{name} fails in a full refresh, and was not reported"
    for name in sorted(found.errors.keys() - failed - unbuilt):
        yield f"{name} was said to fail in a full refresh, and did not"


def node_of(table):
    return table.partition(".")[2].removesuffix("_moved")


def _about_failures(found, before, after):
    failed, unbuilt_before = after.named("error", "fail"), before.named("error", "fail", "skipped")
    for name in sorted(failed - unbuilt_before - found.errors.keys()):
        if not _is_test_of(name, found.errors):
            yield f"{name} now fails, and was not reported"
    for name in sorted(_in_next_run(found.errors) - failed - after.named("skipped")):
        yield f"{name} was said to fail, and did not: {found.errors[name]}"
    for name in sorted(_in_next_run(found.broken_before) - unbuilt_before):
        yield f"{name} was said to be broken before, and was not: {found.broken_before[name]}"


def _is_test_of(name, models):
    """dbt passes a late-binding view that no one can read, and so goes on to fail its tests."""
    return any(name == f"unique_{model}_id" for model in models)


def _in_next_run(causes):
    return {name for name, cause in causes.items() if not cause.startswith(IN_FULL_REFRESH)}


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
    if old and UNREADABLE not in old and _is_reordered(old, new) != said.columns_reordered:
        yield f"{model.relation}: the preview is wrong about the order of its columns"
    if old and _grants(old) != _grants(new) and not model.settings_changed:
        yield f"The grants of {model.relation} changed, and no setting was named"


def _effect(old, new, key):
    """Rows that both have cancel out. Of the rest, the only two with one key are a changed row."""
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
    changed = sum(gone[each] == come[each] == 1 for each in gone)
    if key == ["dbt_scd_id"]:  # It is made from the clock, so `contents` leaves out its value.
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


def _is_reordered(old, new):
    def in_order(facts):
        places = (fact.split() for fact in facts if fact.startswith("column "))
        names = [name for _, _, name, *_ in sorted(places, key=lambda words: int(words[1][:-1]))]
        return [name for name in names if name in _columns(old) & _columns(new)]

    return in_order(old) != in_order(new)


def _grants(facts):
    return {fact for fact in facts if fact.startswith("grant ")}
