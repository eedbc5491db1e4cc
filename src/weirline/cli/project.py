"""`init`, `upgrade` and `graph`."""

from pathlib import Path

import click

from weirline.cli.common import emit, json_option
from weirline.cli.laptop import local_option
from weirline.progress import several

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--dbt-project",
    type=_FOLDER,
    help="Start from a copy of this dbt project, and not from the quotes pipeline.",
)
@local_option
def init(folder: Path, dbt_project: Path | None) -> None:
    """Make a new project in DIR."""
    import shlex

    from weirline.project.init import init as write_project

    dag_id = write_project(folder, dbt_project)
    then = f"weirline up && weirline run {dag_id}" if dag_id else "weirline demo"
    click.echo(f"Made a project in {folder}. Next:\n  cd {shlex.quote(str(folder))} && {then}")


@click.command()
@click.option("--env", expose_value=False, help="Ignored: all environments share these files.")
@json_option
def upgrade(as_json: bool) -> None:
    """Bring the stack's files up to this version. Never dbt/, dags/ or weirline.toml."""
    from dataclasses import asdict

    from weirline import __version__, config, versions
    from weirline.project.upgrade import upgrade as upgrade_project

    changes = upgrade_project(root := config.find_root())
    lines = [f"{change.action:<9}  {change.file}" for change in changes]
    for change in changes:
        if change.aside:
            lines += [f"\nYour {change.file} is now {change.aside}. Your edits:"]
        elif change.difference:
            lines += [f"\nYour {change.file} is kept. Take what you want of the new one:"]
        lines += filter(None, [change.difference])
    if problem := versions.edits_problem(root):
        lines += [f"\n{problem}"]
    then = "Next, `weirline up` or `cdk deploy`." if changes else "Nothing has changed."
    lines += [f"The project is of weirline {__version__}. {then}"]
    emit({"version": __version__, "changes": list(map(asdict, changes))}, as_json, "\n".join(lines))


@click.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--target", envvar="DBT_TARGET", default="default", help="dbt's `target.name`.")
@click.option("--vars", "variables", default="{}", metavar="YAML", help="dbt's vars.")
@local_option
@json_option
def graph(folder: Path, target: str, variables: str, as_json: bool) -> None:
    """Write the file from which DbtTaskGroup(dir=DIR) draws its tasks, on any Airflow 3."""
    from weirline.dbt import graph_file
    from weirline.dbt.probe import asking
    from weirline.releases.contents import project_name

    project_name(folder)
    with asking.in_this_shell(target) as dbt:
        found = dbt("whole_graph", folder=folder.resolve(), task={"vars": variables, "env": {}})
    path, nodes = graph_file.write(folder, found), len(found["nodes"])
    emit(
        {"path": str(path), "nodes": nodes},
        as_json,
        f"Wrote {path}, with {several(nodes, 'node')}.",
    )
