"""The profiles.yml that a job runs with. It never holds a secret."""

import os
from pathlib import Path

from dbt.clients.yaml_helper import load_yaml_text
from dbt_common.exceptions import DbtValidationError

from weirline.dbt import profiles_yml
from weirline.dbt.job import PASSWORD, Profile
from weirline.dbt.worker.folder import FILE
from weirline.deployment import VARIABLE, Deployment, Warehouse

FALLBACK = "weirline"


def install(profile: Profile, project: Path, work: Path) -> Warehouse | None:
    """Point dbt at the profile. Return the warehouse to log in to by IAM, if there is one."""
    if profile.target:
        os.environ["DBT_TARGET"] = profile.target
    if profile.folder is not None:
        if profile.folder:
            os.environ["DBT_PROFILES_DIR"] = str(project / Path(profile.folder).expanduser())
        return None
    output = profiles_yml.output(os.environ)
    # A task group's graph is drawn for this name, whichever way the group logs in.
    target = Deployment.current().env if VARIABLE in os.environ else "default"
    warehouse = None
    if "host" in profile.settings:
        output["password"] = f"{{{{ env_var('{PASSWORD}', '') }}}}"
    else:
        if profile.warehouse:
            warehouse = Warehouse.model_validate(profile.warehouse)
        else:
            warehouse = Deployment.current().warehouse
        # `Sessions` gives each connection a password that has not expired.
        output |= warehouse.model_dump(include={"host", "port", "user"})
        output |= {"dbname": warehouse.database, "password": "", "sslmode": "verify-full"}
    target = os.environ.setdefault("DBT_TARGET", target)
    name = os.environ.setdefault("DBT_PROFILE", _name(project))
    profiles_yml.write(work, name, target, output | dict(profile.settings))
    os.environ["DBT_PROFILES_DIR"] = str(work)
    return warehouse


def _name(project: Path) -> str:
    """The project's own name for its profile, which its macros may read."""
    try:
        name = load_yaml_text((project / FILE).read_text(encoding="utf-8-sig"))["profile"]
    except (DbtValidationError, UnicodeError, KeyError, TypeError):  # dbt will say what is wrong
        return FALLBACK
    return name if isinstance(name, str) and name and "{" not in name else FALLBACK
