"""`doctor` and `status` of the sources that are databases, which only Airflow may reach."""

from collections.abc import Iterator
from functools import partial

from weirline.config import Config
from weirline.errors import WeirlineError
from weirline.operate import dags, runs
from weirline.operate.checks import Check, attempt
from weirline.sources.copies import address

DAG, TASK = "weirline-login", "login"
SECONDS = 300


def checks(config: Config, env: str, is_deployed: bool) -> Iterator[Check]:
    prefix, sources = config.secrets_prefix(env), config.databases_in(env)
    tried: dict[str, tuple[bool, str]] = {}

    def login(name: str) -> str:
        place = address.stored(prefix, sources[name].connection)
        if not is_deployed:
            return f"Its connection is to {place}. The login is tried once it is deployed."
        if not tried:
            tried.update(runs.run(DAG, timeout=SECONDS).check().result(TASK))
        is_ok, said = tried.get(name, (False, "Airflow does not have it yet. Run `weirline sync`."))
        if not is_ok:
            raise WeirlineError(said)
        return said

    for name in sources:
        yield attempt(f"source {name}", partial(login, name))


def wait_until_published() -> None:
    """Raise if no sync has given Airflow the DAG."""
    dags.current(DAG)
