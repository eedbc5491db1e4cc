"""Edits to tables and views: `state:modified+` on our side, and a full build on stock dbt's."""

import copy
import json
import random
import shutil
from dataclasses import replace
from datetime import UTC, datetime

from tests.differential import compare, scenarios, sides

# With `dir`, a task group takes `state:` only from a named selector.
_SELECTORS = {"selectors": [{"name": "edited", "definition": "state:modified+"}]}


def differences(ours, stock, folder, seed, steps, tally, through=None):
    """Nothing if the models agree after every green run. `tally` counts the runs by their end."""
    draw, today = random.Random(seed), datetime.now(UTC).date()
    kinds = ("table", "view", "late")
    (run,) = scenarios.scenario(seed, today, runs=1, through=through, kinds=kinds)
    # Only files change here: the selection is not meant to see the clock, or hooks of the run.
    run.project = replace(
        run.project, clock=None, start=None, end=None, grants_at_end=False, peeks=False
    )
    run = replace(run, selector="edited", faults={})
    shutil.rmtree(folder, ignore_errors=True)
    ours.reset()
    stock.reset()
    written, past, story = {}, [], []
    for number in range(1, steps + 1):
        story.append(f"Step {number}, {run}")
        files = run.project.files() | {"selectors.yml": json.dumps(_SELECTORS)}
        written = compare.update(folder / "project", written, files)
        got, right = sides.play(ours, stock, folder / "project", run)
        tally["compared" if right.ok else "not compared, as the full build failed"] += 1
        if right.ok and not got.ok:
            return [*story, f"verdict: the full build passes, and weirline fails: {got.error}"]
        if right.ok and (wrong := list(_unequal(right, ours.tables(), stock.tables()))):
            return [*story, *wrong]
        past.append(run.project)
        run = _next(run, past, draw)
    return []


def _next(run, past, draw):
    run = replace(copy.deepcopy(run), sql=[], faults={})
    if len(past) > 1 and draw.random() < 0.3:
        run.project, run.change = copy.deepcopy(draw.choice(past[:-1])), "roll back"
    else:
        edits = draw.sample(scenarios.EDITS, draw.choice([1, 1, 2]))
        for edit in edits:
            edit(run, draw)
        run.change = ", ".join(edit.__name__ for edit in edits)
    if draw.random() < 0.25:
        run.faults = {draw.choice(run.project.faults()): draw.choice([1, scenarios.ALWAYS])}
    return run


def _unequal(full_build, ours, theirs):
    """What a removed model has left is nobody's to keep up to date."""
    names = {id.rpartition(".")[2] for id in full_build.nodes if id.startswith("model.")}
    built = [
        {name: facts for name, facts in side.items() if name.partition(".")[2] in names}
        for side in (ours, theirs)
    ]
    return compare.tables(*built)
