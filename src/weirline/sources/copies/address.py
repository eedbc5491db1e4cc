"""Where a source database is, and its login: an Airflow connection in Secrets Manager."""

import json
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3

from weirline.errors import BadInput

POSTGRES, MYSQL = "PostgreSQL", "MySQL"
_KINDS = {"postgres": POSTGRES, "postgresql": POSTGRES, "mysql": MYSQL, "mariadb": MYSQL}
_PORTS = {POSTGRES: 5432, MYSQL: 3306}
_SSL_MODES = ("require", "verify-ca", "verify-full", "disable")
_EXAMPLE = "postgres://USER:PASSWORD@HOST/DATABASE, or the same with mysql://"


@dataclass(frozen=True)
class Address:
    kind: str
    host: str
    port: int
    database: str
    user: str
    password: str = field(repr=False)
    sslmode: str = "require"
    sslrootcert: str | None = None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}/{self.database}"


def stored(secrets_prefix: str, name: str) -> Address:
    secrets = boto3.client("secretsmanager")
    try:
        secret = secrets.get_secret_value(SecretId=f"{secrets_prefix}/connections/{name}")
    except secrets.exceptions.ResourceNotFoundException:
        raise BadInput(
            f"There is no connection {name}. Store {_EXAMPLE}, with "
            f"`weirline secret {name} --connection`."
        ) from None
    return parse(name, secret["SecretString"])


def parse(name: str, text: str) -> Address:
    """A message never repeats the text, which holds a password."""
    text = text.strip().strip("\"'")
    try:
        parts = _of_json(text) if text.startswith("{") else _of_url(text)
        kind = _KINDS[parts["conn_type"].lower().partition("+")[0]]
        extra = parts.get("extra") or {}
        extra = json.loads(extra) if isinstance(extra, str) else extra
        address = Address(
            kind,
            parts["host"],
            int(parts.get("port") or _PORTS[kind]),
            parts["schema"],
            parts["login"],
            parts.get("password") or "",
            extra.get("sslmode", "require").lower(),
            extra.get("sslrootcert"),
        )
        if not (address.host and address.database and address.user):
            raise ValueError
    except (ValueError, KeyError, TypeError, AttributeError):
        raise BadInput(
            f"The connection {name} is no address of a database. Write {_EXAMPLE}. In a "
            "password, write # as %23, / as %2F, ? as %3F and % as %25."
        ) from None
    if address.sslmode not in _SSL_MODES:
        raise BadInput(f"The sslmode of the connection {name} is none of {', '.join(_SSL_MODES)}.")
    return address


def _of_json(text: str) -> dict[str, Any]:
    return dict(json.loads(text))


def _of_url(text: str) -> dict[str, Any]:
    url = urlsplit(text)
    if "@" in url.path + url.query + url.fragment:  # A sign in the password has ended the host.
        raise ValueError
    return {
        "conn_type": url.scheme,
        "host": url.hostname,
        "port": url.port,
        "schema": unquote(url.path.strip("/")),
        "login": unquote(url.username or ""),
        "password": unquote(url.password or ""),
        "extra": dict(parse_qsl(url.query)),
    }
