"""Commands that check an environment, keep its secrets and price it."""

import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from weirline.cli.common import emit, env_option, json_option, printable
from weirline.errors import BadInput, WeirlineError
from weirline.progress import say, several

if TYPE_CHECKING:
    from weirline.operate.checks import Check


@click.command()
@env_option
@json_option
def doctor(env: str, as_json: bool) -> None:
    """Check the account, the requirements, the project and the API key, before a deploy."""
    _report(_doctor(env), as_json)


@click.command()
@click.option(
    "--wait",
    type=click.IntRange(0),
    default=0,
    metavar="SECONDS",
    help="Check again until all is well, for at most this long.",
)
@env_option
@json_option
def status(wait: int, env: str, as_json: bool) -> None:
    """Prove that a deployed environment works."""
    deadline = time.monotonic() + wait
    while (left := deadline - time.monotonic()) > 0:
        checks = list(_status(env))
        if not (failed := [check.check for check in checks if not check.ok]):
            return _report(checks, as_json)
        say(f"Waiting for: {', '.join(failed)}")
        time.sleep(min(left, 30))
    return _report(_status(env), as_json)


@click.command(context_settings={"allow_extra_args": True})
@click.argument("name")
@click.option("--connection", is_flag=True, help="Store an Airflow connection, as a URI or JSON.")
@env_option
def secret(name: str, connection: bool, env: str) -> None:
    """Store an Airflow Variable, such as API_KEY or SLACK_WEBHOOK, in Secrets Manager.

    The value is asked for, or read from standard input.
    """
    from weirline.cli.target import aim
    from weirline.operate import account_checks
    from weirline.operate import secret as secrets

    if click.get_current_context().args:
        raise BadInput("A value on the command line stays in the shell's history. Leave it out.")
    name = secrets.name_of(name)
    _, config = aim(env)
    settings = config.environment(env)
    if settings.account:
        account_checks.place(settings, env)
    if sys.stdin.isatty():
        data = click.prompt(name, hide_input=True, err=True).encode()
    else:
        data = sys.stdin.buffer.read(secrets.MAX_BYTES + 1)
    location = secrets.location(config.secrets_prefix(env), name, connection)
    secrets.store(location, secrets.value_of(name, data), settings.kms_key)
    say(f"Stored {location}. The next task reads it.")


def _doctor(env: str) -> Iterator["Check"]:
    from weirline import config
    from weirline.cli.target import aim
    from weirline.operate import database_checks, doctor
    from weirline.quotes import health

    root = config.find_root()
    project = config.load(root)
    settings = project.environment(env)
    if env == config.LOCAL:
        from weirline.local import state

        yield _laptop_programs()
        if reachable := state.running(root) is not None:
            aim(env)
    else:
        aim(env)
        reachable = False
        for check in doctor.of_account(root, settings, env):
            reachable |= check.ok and check.check == doctor.PLACE
            yield check
    yield from doctor.of_files(root, project, env)
    yield from health.doctor(project, env, reachable)
    yield from doctor.of_secrets(project, env, reachable)
    if reachable and project.databases_in(env):
        yield from database_checks.checks(project, env, _can_try_logins(env))


def _can_try_logins(env: str) -> bool:
    from weirline.cli.target import attach
    from weirline.operate import database_checks

    try:
        attach(env)
        database_checks.wait_until_published()
    except WeirlineError:
        return False
    return True


def _laptop_programs() -> "Check":
    from weirline.local import tools
    from weirline.operate.checks import Check

    missing = [tool.title for tool in (tools.POSTGRES, tools.NODE) if not tools.find(tool)]
    lack = f"This machine lacks {' and '.join(missing)}, which `weirline up` installs."
    return Check("programs", not missing, lack if missing else "PostgreSQL and Node.js are here.")


def _status(env: str) -> Iterator["Check"]:
    from weirline import config
    from weirline.cli.target import attach
    from weirline.deployment import Deployment
    from weirline.operate import status
    from weirline.operate.checks import attempt
    from weirline.quotes import health

    project = config.load(config.find_root())
    project.environment(env)
    found = attempt("stack", lambda: attach(env).deployment.env)
    if not found.ok:
        yield found
        return
    deployment = Deployment.current()
    yield from status.checks(project, deployment, health.status(project, deployment))


def _report(checks: Iterable["Check"], as_json: bool) -> None:
    """Print each check as it ends, and fail if any did."""
    from weirline.operate.checks import Notice

    done = []
    for check in checks:
        done.append(check)
        if not as_json:
            mark = click.style("ok  ", fg="green") if check.ok else click.style("FAIL", fg="red")
            mark = click.style("LOOK", fg="yellow") if isinstance(check, Notice) else mark
            detail = ("\n" + " " * 26).join(map(printable, check.detail.expandtabs().splitlines()))
            click.echo(f"{mark}  {check.check:18}  {detail}")
    if as_json:
        emit(list(map(asdict, done)), as_json, "")
    if failed := [check.check for check in done if not check.ok]:
        raise WeirlineError(
            f"{len(failed)} of {several(len(done), 'check')} failed: {', '.join(failed)}."
        )
