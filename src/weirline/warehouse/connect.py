"""Connections to the warehouse, and the errors of Redshift's that are worth a retry."""

import re

import redshift_connector

from weirline.deployment import Warehouse
from weirline.errors import WeirlineError
from weirline.warehouse.login import Login, credentials

DEADLOCK = "40P01"
_DROPPED = re.compile(r"(?i)dropped by concurrent transaction|relation with OID \d+")


def connect(warehouse: Warehouse, login: Login | None = None) -> redshift_connector.Connection:
    """Log in by IAM, over TLS, checking the server's certificate and name."""
    login = login or credentials(warehouse)
    try:
        return redshift_connector.connect(
            host=warehouse.host,
            port=warehouse.port,
            database=warehouse.database,
            user=login.user,
            password=login.password,
            sslmode="verify-full",
            application_name="weirline",
            # Notice a dead peer in two minutes. The system's default takes two hours.
            tcp_keepalive_idle=60,
            tcp_keepalive_interval=15,
            tcp_keepalive_count=4,
        )
    except (redshift_connector.Error, OSError) as error:
        raise WeirlineError(
            f"Could not log in to {warehouse.host}:{warehouse.port} as {login.user}: "
            f"{message(error)}\nCheck that the warehouse is available and admits this network."
        ) from None


def message(error: BaseException) -> str:
    """The server's own words, which the driver wraps in a dictionary of protocol fields."""
    fields = _fields(error)
    parts = [fields[key] for key in "MD" if key in fields] or error.args
    return ": ".join(map(str, parts))


def is_conflict(error: BaseException) -> bool:
    """Whether Redshift aborted the transaction for another's sake: error 1023, or a deadlock."""
    fields = _fields(error)
    return fields.get("M") == "1023" or fields.get("C") == DEADLOCK


def was_dropped(error: BaseException) -> bool:
    """Whether the table that a statement waited for is gone. Redshift has no code for that."""
    return bool(_DROPPED.search(message(error)))


def _fields(error: BaseException) -> dict[str, str]:
    first = error.args[0] if error.args else None
    return first if isinstance(first, dict) else {}
