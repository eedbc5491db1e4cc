"""`restore`, `undo`, `forget` and `orphans`."""

import sys
from datetime import UTC, datetime

import click

from weirline.cli.common import emit, env_option, json_option, printable, table
from weirline.progress import say, several

yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("--run", "run_id", metavar="ID", help="Put back what that DAG run left.")
@yes_option
@env_option
@json_option
def restore(
    models: tuple[str, ...], run_id: str | None, yes: bool, env: str, as_json: bool
) -> None:
    """Put back what test_first published before the last change. MODEL is any dbt selection."""
    from weirline.cli.target import attach
    from weirline.operate import repairs

    if not all(map(str.strip, models)):
        raise click.UsageError("Name the models, as in `weirline restore orders+`.")
    attach(env, same_version=True)
    what = f"what {run_id} left" if run_id else "what was published before the last change"
    _confirm(f"Readers of {' '.join(models)} will get {what}.", yes)
    done = repairs.ask("restore", select=list(models), run=run_id)
    if outdated := done[0]["outdated"]:
        say(f"Out of date until the next run: {', '.join(outdated)}")
    if has_read := done[0]["has_read"]:
        say(
            f"These keep what they have read, so restore or refresh them too: {', '.join(has_read)}"
        )
    rows = [{key: each[key] for key in ("node", "run", "rows")} for each in done]
    emit(rows, as_json, table(rows))


@click.command()
@click.argument("name", metavar="SCHEMA.TABLE")
@click.option("--load", "number", type=int, metavar="N", help="Withdraw this one, not the last.")
@click.option("--text", multiple=True, metavar="COL", help="Leave this column as text.")
@yes_option
@env_option
@json_option
def undo(
    name: str, number: int | None, text: tuple[str, ...], yes: bool, env: str, as_json: bool
) -> None:
    """Withdraw one load. The table becomes what the other loads would have made of it."""
    from weirline.cli.target import attach
    from weirline.config import sources
    from weirline.operate import after_undo, repairs
    from weirline.sources.landing import Landing
    from weirline.sources.log import Log

    name = sources.table_name(name)
    log = Log(Landing(attach(env, same_version=True).deployment.bucket), name)
    number, entry = repairs.load_to_undo(log, number)
    files = ", ".join(file.name for file in entry.files[:3]) + ", …" * (len(entry.files) > 3)
    _confirm(
        f"This withdraws load {number} of {name}, of {entry.at:%F %R} UTC ({files or 'no file'}). "
        "The table is made again from its other loads, so changes made by hand are lost.",
        yes,
    )
    clean_runs = after_undo.clean_runs(log, entry)
    done = repairs.ask("undo", table=name, load=number, text=list(text), clean_runs=clean_runs)
    for note in (*done["notes"], *after_undo.notes(log, entry, done["restorable"])):
        say(printable(note))
    said = f"Load {number} is withdrawn, and {name} has {several(done['rows'], 'row')}."
    emit({"load": number, "rows": done["rows"]}, as_json, said)


@click.command()
@click.argument("name", metavar="SCHEMA.TABLE")
@click.option(
    "--where", multiple=True, metavar="COLUMN=VALUE", help="A row must match all of these."
)
@yes_option
@env_option
@json_option
def forget(name: str, where: tuple[str, ...], yes: bool, env: str, as_json: bool) -> None:
    """Erase rows from a loaded table and from all that weirline keeps of it, and keep them out.

    With no --where it erases no row, and deletes what is kept of earlier states.
    """
    from weirline.cli.target import attach
    from weirline.config import sources
    from weirline.operate import erasure
    from weirline.sources.landing import Landing
    from weirline.sources.log import Log

    name, matches = sources.table_name(name), erasure.conditions(where)
    log = Log(Landing(attach(env, same_version=True).deployment.bucket), name)
    erasure.check_loaded(log)
    what = f"drops the kept versions of the models that were built from {name}"
    if where:
        what = f"erases the rows of {name} with that {' and '.join(matches)} for good, and {what}"
    _confirm(f"This {what}.", yes)
    done = erasure.forget(log, matches)
    if where and not done["rows"]:
        say("No row of the table matched. Letter case counts. Any that comes is kept out.")
    for note in erasure.out_of_reach(log) if where else ():
        say(note)
    rows, files = several(done["rows"], "row"), several(done["files"], "file")
    emit(done, as_json, f"Erased {rows} from {name}, and cleaned {files}.")


@click.command()
@click.option("--drop", is_flag=True, help="Drop those that nothing needs.")
@yes_option
@env_option
@json_option
def orphans(drop: bool, yes: bool, env: str, as_json: bool) -> None:
    """List the tables and views that this project once built, and no longer has."""
    from weirline.cli.target import attach
    from weirline.operate import repairs
    from weirline.releases.orphans import find

    found = find(attach(env, same_version=drop).deployment.bucket)
    stays = {each.table: each.kept_for for each in found}
    if free := [name for name, why in stays.items() if drop and not why]:
        _confirm(f"This drops {', '.join(free)}, unless a view reads them.", yes)
        stays |= dict.fromkeys(free, "it is in use again") | repairs.ask("drop", tables=free)
    rows: list[dict[str, object]] = [
        {
            "relation": each.table,
            "last_built": datetime.fromtimestamp(each.built.at, UTC).isoformat(timespec="seconds"),
            **({"dropped": not stays[each.table]} if drop else {}),
            "kept_because": stays[each.table],
        }
        for each in found
    ]
    emit(rows, as_json, table(rows) if rows else "There are no orphans.")


def _confirm(what: str, yes: bool) -> None:
    say(printable(what))
    if not yes and sys.stdin.isatty():
        click.confirm("Go on?", abort=True, err=True)
