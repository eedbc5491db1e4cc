import json
import signal
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from bench import (
    changing,
    editing,
    figures,
    importing,
    loading,
    loading_files,
    previewing,
    publishing,
    replicating,
    rig,
    runs,
)
from weirline.errors import WeirlineError
from weirline.progress import say

Rows = dict[str, runs.Results]


def _case(name: str, run: Callable[..., runs.Results], rounds: int, **given: object) -> dict:
    """A case, and with `first` its first run as another."""

    def rows(running: rig.Rig, seed: int, rounds: int) -> Rows:
        results = run(running, seed, rounds, **given)
        firsts = {
            side: replace(series, samples=[series.samples[0], series.first])
            for side, series in results.items()
            if series.first
        }
        return {name: results} | ({f"first-{name}": firsts} if firsts else {})

    return dict.fromkeys([name, f"first-{name}"] if given.get("first") else [name], (rows, rounds))


# What gives each case's figures, and how many steady rounds it takes for a stable median.
CASES = {
    **_case("pipeline", runs.pipeline, 5, first=True),
    **_case("one-model", runs.one_task, 5, models=1, tests=0, first=True),
    **_case("one-task-100", runs.one_task, 3, models=100, tests=100),
    **_case("tasks-10", runs.task_per_model, 3, models=10, tests=20, first=True),
    **_case("tasks-100", runs.task_per_model, 2, models=100, tests=100),
    **_case("group-100", runs.growth, 1, models=100),
    **_case("group-1000", runs.growth, 1, models=1000),
    **_case("edit-show", editing.case, 5, verb="show", models=300, tests=600),
    **_case("edit-build", editing.case, 5, verb="build", models=300, tests=600),
    **_case("edit-show-2000", editing.case, 3, verb="show", models=2000, tests=2000),
    **_case("edit-jinja", editing.case, 5, verb="show", models=300, tests=600, jinja=True),
    **_case("edit-jinja-2000", editing.case, 3, verb="show", models=2000, tests=2000, jinja=True),
    **_case("import-1000", importing.case, 5),
    **dict.fromkeys(changing.CHANGED, (changing.cases, 2)),
    **_case("test-first-all", publishing.changed_all, 2),
    **_case("test-first-delta", publishing.large_increment, 1),
    **_case("load", loading.case, 3),
    **_case("load-files", loading_files.case, 2),
    **dict.fromkeys(replicating.CASES, (replicating.cases, 2)),
    **dict.fromkeys((f"{name}-10m" for name in replicating.CASES), (replicating.large, 1)),
    **_case("preview-500", previewing.case, 3),
    **_case("tasks-100-celery", runs.task_per_model, 1, models=100, tests=100, workers=2),
}


@click.command()
@click.option("--seed", default=1, show_default=True, help="Draws the projects and the quotes.")
@click.option("--case", "chosen", multiple=True, type=click.Choice(CASES), help="Default: all.")
@click.option(
    "--rounds", type=click.IntRange(1), help="Steady runs of each side, after a cold one."
)
@click.option("--json", "as_json", is_flag=True, help="Print the ratios as one JSON value.")
@click.option("--chart", type=click.Path(path_type=Path, resolve_path=True), help="Write an SVG.")
def main(
    seed: int, chosen: tuple[str, ...], rounds: int | None, as_json: bool, chart: Path | None
) -> None:
    """Run weirline beside its peers, in turn, and compare their times."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    found = {}
    try:
        with rig.started() as running:
            for name in chosen or CASES:
                if name not in found:  # some are measured together
                    say(name)
                    measure, usual = CASES[name]
                    for row, results in measure(running, seed, rounds or usual).items():
                        found[row] = figures.summary(results)
    except (rig.Failed, WeirlineError) as error:
        raise click.ClickException(str(error)) from None
    finally:
        if found:
            click.echo(figures.table(found), err=as_json)
    if chart:
        chart.write_text(figures.chart(found))
    if as_json:
        wanted = ("peer", "wall_ratio", "cpu_ratio")
        click.echo(json.dumps({name: {k: found[name].get(k) for k in wanted} for name in found}))


if __name__ == "__main__":
    main()
