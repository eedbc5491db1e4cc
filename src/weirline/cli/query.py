"""`weirline sql` and `weirline connect`."""

import json
import math
import re
import shlex
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING

import click

from weirline.cli.common import emit, env_option, json_option, table_lines
from weirline.errors import WeirlineError
from weirline.progress import say

if TYPE_CHECKING:
    from weirline.cli.target import Target

_READS = re.compile(r"(?i)(?>(?:\s|\(|--.*\n|/\*(?s:.*?)\*/)*)(select|with|explain|show)\b")


@click.command()
@click.argument("query")
@click.option(
    "--admin", is_flag=True, help="Run as the warehouse's admin, who may change anything."
)
@env_option
@json_option
def sql(query: str, admin: bool, env: str, as_json: bool) -> None:
    """Query the warehouse as its read-only user. A QUERY of - is read from standard input."""
    from weirline.cli.target import attach
    from weirline.warehouse import advice, data_api

    if query == "-":
        query = click.get_text_stream("stdin", encoding="utf-8-sig", errors="replace").read()
    warehouse = attach(env).deployment.warehouse
    try:
        secret = warehouse.admin_secret_arn if admin else warehouse.reader_secret_arn
        rows = data_api.stream(warehouse, _deployed(secret), query)
    except WeirlineError as error:
        if admin or not re.search("permission denied|must be (owner|superuser)", str(error)):
            raise
        mend = advice.on_denial(str(error)) if _READS.match(query) else ""
        raise WeirlineError(
            f"{error}{mend}\nThis ran as the read-only user. With --admin it runs as the admin."
        ) from None
    pieces = _json_list(rows) if as_json else (f"{line}\n" for line in table_lines(rows))
    while text := "".join(islice(pieces, 1000)):
        click.echo(text, nl=False)


@click.command()
@click.option("--profile", is_flag=True, help="Print a profiles.yml, for an editor or plain dbt.")
@click.option("--schema", metavar="NAME", help="Where that profile builds.  [dev_ and your name]")
@env_option
@json_option
def connect(profile: bool, schema: str | None, env: str, as_json: bool) -> None:
    """Print a login, password included, that reads what dbt builds: for psql or a BI tool.

    For psql: eval "$(weirline connect)" && psql
    """
    import boto3

    from weirline.cli.target import attach
    from weirline.config import LOCAL

    if schema is not None and not profile:
        raise click.UsageError("--schema is for --profile.")
    if profile:
        return _print_profile(attach(env), schema, as_json)
    warehouse = attach(env).deployment.warehouse
    arn = _deployed(warehouse.connect_secret_arn)
    secret = boto3.client("secretsmanager").get_secret_value(SecretId=arn)
    login = json.loads(secret["SecretString"])
    fields = warehouse.model_dump(include={"host", "port", "database"})
    fields |= {"user": login["username"], "password": login["password"], "sslmode": "require"}
    lines = (f"export PG{key.upper()}={shlex.quote(str(value))}" for key, value in fields.items())
    emit(fields, as_json, "\n".join(lines))
    if env != LOCAL:
        say("The warehouse is private: only warehouse.reader_networks can reach it.")
    return None


def _print_profile(target: "Target", schema: str | None, as_json: bool) -> None:
    import yaml

    from weirline.config import LOCAL
    from weirline.operate import own_profile

    env, login = target.deployment.env, None
    if env == LOCAL:
        from weirline.local import analyst

        login = analyst.login(target.root, target.deployment.warehouse)
    made = own_profile.make(target.root, target.config, target.deployment, schema, login)
    emit(made, as_json, yaml.safe_dump(made, sort_keys=False).rstrip())
    if variables := target.config.dbt.env | target.config.environment(env).dbt.env:
        pairs = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        say(f"A profile cannot set the project's variables. Give dbt these: {pairs}")
    if env != LOCAL:
        say("It logs in as your own IAM identity, so you need a route to the warehouse and grants.")


def _deployed(secret_arn: str | None) -> str:
    if secret_arn:
        return secret_arn
    raise WeirlineError("This deployment names no such login yet. Deploy it again.")


def _json_list(rows: Iterator[Mapping[str, object]]) -> Iterator[str]:
    yield "["
    for number, row in enumerate(rows):
        pairs = ", ".join(f"{json.dumps(name)}: {_json(value)}" for name, value in row.items())
        yield f"{', ' if number else ''}{{{pairs}}}"
    yield "]\n"


def _json(value: object) -> str:
    """JSON in which a decimal is a number with all its digits, which json.dumps cannot write."""
    if isinstance(value, float | Decimal) and not math.isfinite(value):
        return json.dumps(str(Decimal(value)))  # JSON has no NaN or Infinity
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value, default=str)
