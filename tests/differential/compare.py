"""Play a scenario on both sides, and say where they first differ."""

import shutil
from datetime import UTC, datetime

from tests.differential import sides
from tests.differential.scenarios import scenario
from tests.fixtures.dbt import write

# A task that never runs says nothing of its nodes.
HELD_BACK = (None, "skipped")


def differences(ours, stock, folder, seed, **options):
    """Nothing if they agree. The project and weirline's log are left in `folder`."""
    today = datetime.now(UTC).date()
    found = play(ours, stock, folder, scenario(seed, today, **options))
    if found and datetime.now(UTC).date() != today:  # the two sides had different batches to build
        return differences(ours, stock, folder, seed, **options)
    return found


def play(ours, stock, folder, runs):
    shutil.rmtree(folder, ignore_errors=True)
    project, written, story = folder / "project", {}, []
    ours.reset()
    stock.reset()
    for number, run in enumerate(runs, start=1):
        written = update(project, written, run.project.files())
        story.append(f"Run {number}, {run}")
        got, right = sides.play(ours, stock, project, run)
        if wrong := [*outcomes(got, right), *tables(ours.tables(), stock.tables())]:
            return [*story, *wrong, f"weirline's try {got.tries}: {got.error or 'green'}"]
    return []


def update(project, before, files):
    """Touch only what has changed, as an edit does."""
    for name in before.keys() - files.keys():
        (project / name).unlink()
    write(project, {name: text for name, text in files.items() if before.get(name) != text})
    if "packages.yml" in files and not before:  # what `dbt deps` makes of a local package
        (project / "dbt_packages").mkdir()
        (project / "dbt_packages/common").symlink_to(project.parent / "common")
    return files


def outcomes(got, right):
    if got.ok != right.ok:
        yield f"verdict: weirline's is {got.ok}, dbt's is {right.ok}"
    for name in sorted(got.nodes.keys() | right.nodes.keys()):
        pair = got.nodes.get(name), right.nodes.get(name)
        allowed = [HELD_BACK] * got.held_back
        # After a start hook has failed, dbt lists no unit test among the nodes that it skipped.
        allowed += [("skipped", None)] * (name.startswith("unit_test.") and not right.ok)
        if pair[0] != pair[1] and pair not in allowed:
            yield f"{name}: {pair[0]} in weirline, {pair[1]} in dbt"


def tables(got, right):
    for name in sorted(got.keys() | right.keys()):
        if name not in got or name not in right:
            yield f"{name}: only in {'weirline' if name in got else 'dbt'}"
        elif got[name] != right[name]:
            extra, missing = dict(got[name] - right[name]), dict(right[name] - got[name])
            yield f"{name}: weirline adds {extra} and lacks {missing}"
