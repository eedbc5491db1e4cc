"""An Airflow connection as a dbt profile. Its fields mean what they do to RedshiftSQLHook."""

from typing import Any

from airflow.sdk import Connection

from weirline.dbt.job import PASSWORD, Profile
from weirline.errors import BadInput

# The extras that go to dbt-redshift.
SETTINGS = ("schema", "sslmode", "role", "query_group")
NUMBERS = ("threads", "connect_timeout", "retries")


def from_connection(conn_id: str, target: str | None) -> tuple[Profile, dict[str, str]]:
    """The profile, and the variables that it needs."""
    connection = Connection.get(conn_id)
    extra = connection.extra_dejson
    settings = {name: extra[name] for name in SETTINGS if name in extra}
    settings |= {name: _number(conn_id, name, extra[name]) for name in NUMBERS if name in extra}
    if not _on(extra.get("ssl", True)):
        settings["sslmode"] = "disable"
    host, port = connection.host, connection.port or 5439
    database = connection.schema or extra.get("database") or extra.get("dbname")
    iam = _on(extra.get("iam"))
    needed = {"host": host, "schema (the database's name)": database}
    if not iam:
        needed |= {"login": connection.login, "password": connection.password}
    if missing := [name for name, value in needed.items() if not value]:
        raise BadInput(
            f"The connection {conn_id} has no {', '.join(missing)}. "
            + ("" if iam else 'To log in by IAM, with no password, set the extra {"iam": true}.')
        )
    if iam:
        warehouse = {"host": host, "port": port, "database": database}
        warehouse |= _identity(host or "", extra) | {"user": connection.login or ""}
        return Profile(target=target, warehouse=warehouse, settings=settings), {}
    settings |= {"host": host, "port": port, "dbname": database, "user": connection.login}
    return Profile(target=target, settings=settings), {PASSWORD: connection.password or ""}


def _identity(host: str, extra: dict[str, Any]) -> dict[str, str]:
    workgroup = extra.get("serverless_work_group")
    first = host.split(".")[0]  # an endpoint's name starts with its workgroup or cluster
    if workgroup or _on(extra.get("is_serverless")) or ".redshift-serverless." in host:
        return {"kind": "serverless", "identifier": workgroup or first}
    return {"kind": "cluster", "identifier": extra.get("cluster_identifier") or first}


def _number(conn_id: str, name: str, value: object) -> int:
    if not str(value).strip().isdecimal():
        raise BadInput(f"The connection {conn_id} needs a whole number for {name}, not {value!r}.")
    return int(str(value))


def _on(value: object) -> bool:
    """A connection given as a URI has text for its extras."""
    return str(value).strip().lower() in ("true", "1", "yes")
