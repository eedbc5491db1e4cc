"""The grants by which readers see what dbt builds, and no raw table.

dbt and the loader are one user, so no default for that user could tell their tables apart. Readers
therefore start with nothing. A schema that dbt has to itself is shared whole, by a default there,
so that a table is readable from the moment that it replaces another. In any other schema, dbt's
relations are shared one by one, each after it is built. A load hides its table before it commits.

All that is shared in these ways is granted to the user of `weirline sql` too, who gains nothing by
it. That grant is a mark. It tells these grants from one that `setup_sql` gave, which a load leaves
alone. The mark names a user since the records that Airflow's user can read may not list roles.

Readers also get USAGE on the schemas of raw tables. That reads no local table by itself, and
Redshift asks it of whoever reads a late-binding view. On an external schema it reads every table.

The deploy runs this as the admin, and dbt and the loader as Airflow's user.
"""

import random
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from weirline.warehouse.sql import identifier, literal

if TYPE_CHECKING:
    from weirline.deployment import Warehouse

# Runs one statement, and gives the values of its first column.
Run = Callable[[str], set[str]]
# Loads and Airflow's stock operators fill these by default, so they are never shared whole.
RAW_SCHEMAS = frozenset({"public", "raw_data", "weirline"})
CANDIDATES = "weirline_candidates_"  # begins the schemas that hold what is not yet published
RETRIES = 4
_RELATIONS = (
    "from pg_class as c join pg_namespace as n on n.oid = relnamespace where relkind in ('r', 'v')"
)


def role(prefix: str, kind: str) -> str:
    """As a GRANT names it. cdk/handlers/access.py lists the kinds."""
    return "role " + identifier(f"{prefix}_{kind}")


def schema_opener(prefix: str) -> str:
    """The procedure by which `weirline sql` reaches a schema that a DAG's own SQL has made."""
    return f"weirline.{identifier(f'{prefix}_open_schemas')}()"


def despite_conflicts(grant: Callable[[], object]) -> None:
    """Two tasks may make the same grant at once. One is refused, and then finds it made."""
    for _ in range(RETRIES):
        with suppress(Exception):
            grant()
            return
        time.sleep(random.random())
    grant()


@dataclass(frozen=True)
class Sharing:
    run: Run
    prefix: str
    airflow_user: str
    connect_user: str  # only a user's rights can be asked for, so this one stands for all readers
    sql_user: str

    @classmethod
    def of(cls, warehouse: "Warehouse", run: Run) -> Self | None:
        """None for a warehouse whose users no deploy has made."""
        prefix, connect, sql = warehouse.role_prefix, warehouse.connect_user, warehouse.sql_user
        return (
            cls(run, prefix, warehouse.user, connect, sql) if prefix and connect and sql else None
        )

    @property
    def readers(self) -> str:
        return role(self.prefix, "reader")

    def local_schemas(self, condition: str = "true") -> set[str]:
        """Those that readers could be given: not Redshift's own, external or of candidates."""
        found = self.run(
            "select nspname from pg_namespace "
            f"where nspname !~ '^(pg_|information_schema$|{CANDIDATES})|[A-Z]' and {condition}"
        )
        return found and found - self.run("select schemaname from svv_external_schemas")

    def airflow_may(self, privilege: str) -> str:
        """A condition for `local_schemas`."""
        return f"has_schema_privilege({literal(self.airflow_user)}, nspname, '{privilege}')"

    def open_schemas(self, schemas: Collection[str]) -> None:
        if schemas:
            listed = ", ".join(map(identifier, sorted(schemas)))
            roles = f"{self.readers}, {role(self.prefix, 'limited')}"
            self.run(f"grant usage on schema {listed} to {roles}")

    def open_new_schemas(self) -> None:
        """Those that Airflow's user has made since the deploy."""
        closed = f"not has_schema_privilege({literal(self.connect_user)}, nspname, 'usage')"
        self.open_schemas(self.local_schemas(f"{self._airflow_is('nspowner')} and {closed}"))

    def shared_schemas(self) -> set[str]:
        """Those that are shared whole."""
        return self.run(
            "select nspname from pg_default_acl join pg_namespace as n on n.oid = defaclnamespace "
            f"where defaclobjtype = 'r' and {self._marked('defaclacl')}"
        )

    def share_schema(self, schema: str) -> None:
        """What Airflow's user makes there from now on."""
        self.run(f"{self._defaults_in(schema)} grant select on tables to {self._grantees}")

    def stop_sharing_schema(self, schema: str) -> None:
        """What is there already keeps its grants."""
        self.run(f"{self._defaults_in(schema)} revoke select on tables from {self._grantees}")

    def share(self, schema: str, names: Collection[str]) -> None:
        """Those of these relations that exist."""
        if hidden := self.relations(schema, self._unshared).intersection(names):
            self.run(f"grant select on {qualified(schema, hidden)} to {self._grantees}")

    def hide(self, schema: str, names: Collection[str]) -> None:
        """Take back what `share` or `share_schema` gave these relations."""
        if shown := self.relations(schema, self._marked("relacl")).intersection(names):
            self.run(f"revoke select on {qualified(schema, shown)} from {self._grantees}")

    def unshared(self, schemas: Collection[str]) -> set[str]:
        """The relations there that `share` would act on, as SCHEMA.NAME."""
        return self.run(
            f"select nspname || '.' || relname {_RELATIONS} "
            f"and nspname in ({', '.join(map(literal, sorted(schemas)))}) "
            f"and {self._airflow_is('relowner')} and {self._unshared}"
        )

    def loaded_tables(self) -> set[str]:
        """Those that a load has ever filled, as SCHEMA.NAME."""
        ledger = "select 'x' from pg_tables where schemaname = 'weirline' and tablename = 'loads'"
        return self.run(ledger) and self.run("select table_name from weirline.loads")

    def relations(self, schema: str, condition: str = "true", *, own: bool = True) -> set[str]:
        """The tables and views of Airflow's user, or else those of all other users."""
        return self.run(
            f"select relname {_RELATIONS} and nspname = {literal(schema)} "
            f"and {'' if own else 'not '}{self._airflow_is('relowner')} and {condition}"
        )

    @property
    def _grantees(self) -> str:
        return f"{self.readers}, {identifier(self.sql_user)}"

    @property
    def _unshared(self) -> str:
        readable = f"has_table_privilege({literal(self.connect_user)}, c.oid, 'select')"
        return f"not ({self._marked('relacl')} and {readable})"

    def _marked(self, grants: str) -> str:
        entries = f"' ' || coalesce(array_to_string({grants}, ' '), '')"
        return f"strpos({entries}, {literal(f' {self.sql_user}=r')}) > 0"

    def _defaults_in(self, schema: str) -> str:
        user = identifier(self.airflow_user)
        return f"alter default privileges for user {user} in schema {identifier(schema)}"

    def _airflow_is(self, owner: str) -> str:
        return f"pg_get_userbyid({owner}) = {literal(self.airflow_user)}"


def qualified(schema: str, names: Iterable[str]) -> str:
    return ", ".join(f"{identifier(schema)}.{identifier(name)}" for name in sorted(names))
