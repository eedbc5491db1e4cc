"""Where a project builds, and which of those schemas may hold raw rows too."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from weirline.dbt.plan.project import Resource
from weirline.warehouse.sharing import RAW_SCHEMAS


@dataclass(frozen=True)
class BuiltRelations:
    schemas: frozenset[str]  # of the models, seeds and snapshots
    source_schemas: frozenset[str]
    # By schema, where each test would store its failures. Any job may ask all tests to store them.
    failures: dict[str, set[str]]

    @classmethod
    def of(cls, resources: Iterable[Resource], database: str) -> Self:
        """Names are in lower case, as Redshift keeps them."""
        schemas, source_schemas, failures = set(), set(), defaultdict(set)
        for node in resources:
            if not node.relation or node.relation.database.lower() != database.lower():
                continue
            schema = node.relation.schema.lower()
            if node.is_built:
                schemas.add(schema)
            elif node.kind == "source":
                source_schemas.add(schema)
            elif node.kind == "test":
                failures[schema].add(node.relation.name.lower())
        return cls(frozenset(schemas), frozenset(source_schemas), dict(failures))

    @property
    def own_schemas(self) -> frozenset[str]:
        """Those that the project has to itself."""
        return self.schemas.difference(RAW_SCHEMAS, self.source_schemas, self.failures)
