"""The record, in the bucket, of each relation that a release has built. `orphans` reads it."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass

from weirline.aws import s3
from weirline.dbt.engine import saved_progress
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.queries import Direct
from weirline.dbt.plan.project import Project
from weirline.dbt.results import Node
from weirline.deployment import Deployment
from weirline.warehouse.sql import literal

KEY = "locks/built.json"


@dataclass(frozen=True)
class Built:
    node: str
    materialized: str
    release: str
    at: float
    oid: int  # It tells the relation from one that something else has since made under its name.
    had_vars: bool  # A task's `vars` or `env` may have put it elsewhere than the sync found it.


def read(bucket: str) -> dict[str, Built]:
    """By SCHEMA.NAME."""
    return _parsed(s3.get(bucket, KEY))


def change(bucket: str, changed: Callable[[dict[str, Built]], Mapping[str, Built]]) -> None:
    while True:
        found = s3.get(bucket, KEY)
        text = json.dumps({name: asdict(each) for name, each in changed(_parsed(found)).items()})
        if s3.put_if(bucket, KEY, text.encode(), found and found[1]):
            return


def _parsed(found: tuple[bytes, str] | None) -> dict[str, Built]:
    return {name: Built(**each) for name, each in json.loads(found[0] if found else "{}").items()}


class BuiltRecord(Observer):
    def __init__(
        self, bucket: str, release: str, project: Project, warehouse: Direct, has_vars: bool
    ) -> None:
        self._bucket, self._release, self._has_vars = bucket, release, has_vars
        self._project, self._warehouse = project, warehouse
        self._database = Deployment.current().warehouse.database.lower()
        self._built: dict[str, Node] = {}

    def node_ended(self, node: Node) -> None:
        resource = self._project.resources.get(node.id)
        relation = resource.relation if resource and resource.is_built else None
        if node.status == "success" and relation and relation.database.lower() == self._database:
            self._built[relation.table] = node

    def finish(self) -> None:
        if not self._built:
            return
        oids = self._warehouse.rows(
            "select (nspname || '.' || relname)::varchar, c.oid::bigint from pg_class as c "
            "join pg_namespace as n on n.oid = relnamespace "
            f"where nspname || '.' || relname in ({', '.join(map(literal, self._built))})"
        )
        nodes = ((name, self._built[name], oid) for name, oid in oids)
        built = {
            name: Built(
                node.id,
                self._project[node.id].materialized,
                self._release,
                node.ended or time.time(),
                oid,
                self._has_vars,
            )
            for name, node, oid in nodes
        }
        with saved_progress.may_fail():  # The next run records them.
            change(self._bucket, lambda known: known | built)
