"""Ask, on a worker, which versions `weirline restore` could still put back.

History cannot tell. `forget` and age drop versions, and a run without `test_first` leaves none.
"""

from collections.abc import Mapping
from contextlib import closing

from weirline.dbt.engine.logins import Logins
from weirline.dbt.engine.publishing import catalog
from weirline.dbt.engine.publishing.versions import Versions
from weirline.dbt.engine.queries import Direct
from weirline.dbt.plan.candidates import Name
from weirline.deployment import Warehouse


def restorable(warehouse: Warehouse, runs: Mapping[str, str]) -> list[str]:
    """`runs` has a run for each SCHEMA.TABLE. Return the tables that can go back to theirs."""
    if not runs:
        return []
    names = {table: Name(*table.split(".", 1)) for table in runs}
    with closing(Direct(Logins(warehouse))) as direct, direct.session() as session:
        if Name("weirline", "versions") not in catalog.kinds(session, ["weirline"]):
            return []
        known = Versions(session, names.values())

        def is_kept(name: Name, run: str) -> bool:
            number = known.live_after(name, run)
            return any(each.number == number and each.checksum for each in known.of(name))

        return [table for table, run in runs.items() if is_kept(names[table], run)]
