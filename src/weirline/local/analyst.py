"""The laptop's login for building in a schema of one's own. It reads all, and writes no live table.

On AWS that is a person's IAM identity. Here the warehouse must hold the same line, since no check
of names can tell what a hook or a naming macro of the team's will write.
"""

import secrets
from pathlib import Path
from typing import Any

from weirline.deployment import Warehouse
from weirline.local import state
from weirline.warehouse import data_api
from weirline.warehouse.sql import identifier, literal

# The stand-in lets a role's user log in without TLS, if it has a lasting password.
USER = "IAMR:Analyst"


def login(root: Path, warehouse: Warehouse) -> dict[str, Any]:
    """Settings of dbt-redshift. The password never changes, so earlier profiles go on working."""
    record = root / state.FOLDER / "dbt-password.json"
    known = state.read(record)
    # Redshift wants both cases, and a digit.
    password = known.get("password") or f"Dbt1{secrets.token_hex(16)}"
    # A warehouse that was wiped, or that of `up --live`, has another admin's secret.
    if known.get("set_up") != warehouse.admin_secret_arn:
        _set_up(warehouse, password)
        state.write(record, {"password": password, "set_up": warehouse.admin_secret_arn})
    place = {"host": warehouse.host, "port": warehouse.port, "dbname": warehouse.database}
    return place | {"user": USER, "password": password, "sslmode": "disable"}


def _set_up(warehouse: Warehouse, password: str) -> None:
    def run(statement: str) -> list[object]:
        return list(data_api.stream(warehouse, warehouse.admin_secret_arn, statement))

    user, reader = identifier(USER), identifier(str(warehouse.sql_user))
    exists = run(f"select 1 from pg_user where usename = {literal(USER)}")
    run(f"{'alter' if exists else 'create'} user {user} password {literal(password)}")
    run(f"grant create, temp on database {identifier(warehouse.database)} to {user}")
    # This role is PostgreSQL's own, and so is the grant by which `weirline sql` enters a draft.
    run(f"grant pg_read_all_data to {user}")
    for right in ("usage on schemas", "select on tables"):
        run(f"alter default privileges for user {user} grant {right} to {reader}")
