"""`weirline dbt --schema` builds nothing outside that schema and those that start with it."""

from typing import Any

from dbt.adapters.factory import get_adapter

from weirline.dbt.job import is_own
from weirline.dbt.worker.observer import Observer


class OwnSchema(Observer):
    """A project's `generate_schema_name`, or a snapshot's `target_schema`, may name a live one."""

    def __init__(self, name: str) -> None:
        self._name = name

    def before_selection(self, task: Any) -> None:
        relation = get_adapter(task.config).Relation
        for node in (*task.manifest.nodes.values(), *task.manifest.functions.values()):
            if not is_own(node.schema, self._name):
                node.schema = f"{self._name}_{node.schema}"
                if node.relation_name:
                    node.relation_name = str(relation.create_from(task.config, node))
