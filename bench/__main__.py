import json
import signal
from functools import partial
from pathlib import Path

import click

from bench import changing, figures, importing, loading, loading_files, previewing, rig, runs
from weirline.errors import WeirlineError
from weirline.progress import say

# Each case, and how many steady rounds it takes for a stable median.
CASES = {
    "pipeline": (runs.pipeline, 5),
    "one-model": (partial(runs.one_task, models=1, tests=0), 5),
    "one-task-100": (partial(runs.one_task, models=100, tests=100), 3),
    "tasks-10": (partial(runs.task_per_model, models=10, tests=20), 3),
    "tasks-100": (partial(runs.task_per_model, models=100, tests=100), 2),
    "import-1000": (importing.case, 5),
    "load": (loading.case, 3),
    "load-files": (loading_files.case, 2),
    "changed-none": (partial(changing.case, changed=0), 2),
    "changed-source": (partial(changing.case, changed=1), 2),
    "changed-all": (partial(changing.case, changed=changing.SOURCES), 2),
    "preview-500": (previewing.case, 3),
    "tasks-100-celery": (partial(runs.task_per_model, models=100, tests=100, workers=2), 1),
}
for _name in ("one-model", "tasks-10", "pipeline"):
    CASES[f"first-{_name}"] = partial(runs.first, CASES[_name][0]), 1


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
                say(name)
                case, usual = CASES[name]
                found[name] = figures.summary(case(running, seed, rounds or usual))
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
