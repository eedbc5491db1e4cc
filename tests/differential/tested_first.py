"""With `test_first`, a green run must leave what stock dbt does, and a red one show nothing bad."""

import random
import re
import shutil
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

from tests.differential import compare, contents, sides
from tests.differential.scenarios import ALWAYS, PER_TASK, scenario
from tests.fixtures.reader import Reader

RUNS = 3
_NODE = re.compile(r"\w+\.(m\d+|fixed|shared|history)$")  # Hooks make the other relations.


def differences(ours, stock, folder, seed, tally, through=None):
    """A red run ends the scenario, since stock dbt has then published what weirline has not."""
    runs = scenario(seed, datetime.now(UTC).date(), runs=RUNS, through=through)
    draw = random.Random(seed)
    shutil.rmtree(folder, ignore_errors=True)
    project, written, story = folder / "project", {}, []
    ours.reset(test_first=True, only_changed=draw.random() < 0.2)
    stock.reset()
    with closing(Reader(ours.database.deployment.warehouse)) as reader:
        for number, run in enumerate(runs, start=1):
            _choose_faults(run, draw, is_last=number == len(runs))
            written = compare.update(project, written, run.project.files())
            second = _second_writer(ours, draw) if draw.random() < 0.3 else []
            tally["runs after a second writer"] += bool(second)
            story.append(f"Run {number}, {run}, after {second}")
            for side in (ours, stock):
                for sql in run.sql:
                    side.database.query(sql)
                for sql in second:
                    side.database.admin(sql)
            wrong, is_green = _judged(ours, stock, reader, project, replace(run, sql=[]), tally)
            if wrong:
                return [*story, *wrong]
            if not is_green:
                break
    return []


def _choose_faults(run, draw, is_last):
    """A fault that is never mended comes last, and is most often a test's."""
    run.faults = {
        name: 1 if tries == ALWAYS and not is_last else tries for name, tries in run.faults.items()
    }
    tests = [name for name in run.project.faults() if name.endswith("_holds")]
    if is_last and tests and draw.random() < 0.8:
        run.faults[draw.choice(tests)] = ALWAYS


def _second_writer(ours, draw):
    tables = ours.tables()
    names = sorted(
        name for name in tables if _NODE.match(name) and contents.VIEW not in tables[name]
    )
    ways = ["delete from {} where id = 1", "update {} set n = n + 5 where id = 2"]
    return [draw.choice(ways).format(draw.choice(names))] if names else []


def _judged(ours, stock, reader, project, run, tally):
    tables = ours.tables()
    watched = sorted(name for name in tables if _NODE.match(name) and reader.can_read(name))
    before = reader.read(watched) if watched else {}
    with reader.polling(watched):
        got, right = sides.play(ours, stock, project, run)
    now = ours.tables()
    if "cannot use test_first" in (got.error or ""):
        tally["refused"] += 1
        return [], False
    tally["green runs" if right.ok else "red runs"] += 1
    tally["reads"] += len(reader.seen)
    wrong = [f"The reader met: {error}" for error in sorted(set(reader.errors))]
    if watched and not wrong:
        kept = [name for name in watched if contents.VIEW not in tables[name] + now[name]]
        # In a group with a task for each model, a start hook writes the live table.
        kept = [name for name in kept if run.through != PER_TASK or not run.project.start]
        is_one_publish = got.tries == 1 and run.through != PER_TASK
        together = [n for n in kept if is_one_publish and _shape(tables[n]) == _shape(now[n])]
        wrong += _unpublished(reader.seen, before, reader.read(watched), kept, together)
    if right.ok:
        wrong += _unlike(got, right, now, stock.tables(), tables)
    else:
        wrong += _shown_though_bad(got, tables, now, stock.tables(), tally)
    return wrong and [*wrong, f"weirline's try {got.tries}: {got.error or 'green'}"], right.ok


def _shape(facts):
    return sorted(fact.partition(" -- ")[0] for fact in facts if fact.startswith("column "))


def _unpublished(seen, before, after, tables, together):
    for name in tables:
        if others := {state[name] for state in seen} - {before[name], after[name]}:
            yield f"The reader saw {others} in {name}, between {before[name]} and {after[name]}"
    whole = [[state[name] for name in together] for state in (before, after)]
    if any([state[name] for name in together] not in whole for state in seen):
        yield f"The reader saw only some of {together} change"


def _unlike(got, right, ours, theirs, before):
    # dbt drops the views that are bound to a table which it replaces. weirline keeps them.
    outlasting = {
        name for name in ours.keys() - theirs.keys() if contents.VIEW in before.get(name, ())
    }
    built = {id.rpartition(".")[2] for id in right.nodes}
    spared = {name for name in outlasting if name.partition(".")[2] not in built}
    got.nodes = {id: right.nodes.get(id) if s == "unchanged" else s for id, s in got.nodes.items()}
    yield from compare.outcomes(got, right)
    yield from compare.tables({name: ours[name] for name in ours.keys() - spared}, theirs)


def _shown_though_bad(got, before, now, theirs, tally):
    if got.ok:
        yield "The run is green, and stock dbt's is not"
    failed = {re.search(r"m\d+", id)[0] for id, status in got.nodes.items() if status == "fail"}
    tally["runs with failing tests"] += bool(failed)
    for name in filter(_NODE.match, now):
        node = name.partition(".")[2]
        status = next((s for id, s in got.nodes.items() if id.split(".")[2:] == [node]), None)
        is_held = status in ("error", "skipped") and contents.VIEW not in now[name]
        if status == "success" and node in failed:
            yield f"{name} failed a test, and was published"
        elif status == "success" and _rows(now[name]) != _rows(theirs.get(name, ())):
            yield f"{name} was published with other rows than stock dbt's"
        elif is_held and _rows(now[name]) != _rows(before.get(name, ())):
            yield f"{name} was held back, and has changed"


def _rows(facts):
    return {fact: facts[fact] for fact in facts if fact.startswith("{")}
