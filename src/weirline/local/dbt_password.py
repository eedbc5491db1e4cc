"""A lasting password for Airflow's user, with which a person's own dbt reads what Airflow reads."""

import secrets
from pathlib import Path

from weirline.deployment import Warehouse
from weirline.local import state
from weirline.warehouse import data_api
from weirline.warehouse.sql import identifier, literal


def ensure(root: Path, warehouse: Warehouse) -> str:
    """Each call gives the same one, so that earlier profiles go on working."""
    record = root / state.FOLDER / "dbt-password.json"
    if not (password := state.read(record).get("password")):
        password = f"Dbt1{secrets.token_hex(16)}"  # Redshift wants both cases, and a digit.
        state.write(record, {"password": password})
    change = f"alter user {identifier(warehouse.user)} password {literal(password)}"
    list(data_api.stream(warehouse, warehouse.admin_secret_arn, change))
    return str(password)
