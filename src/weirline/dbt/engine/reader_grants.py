"""Let the deployment's readers see what this job builds. warehouse/sharing.py has the rules."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial

from weirline.dbt.engine.events import Event
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.queries import Direct, QueryFailed
from weirline.dbt.overlay.orders import Order
from weirline.dbt.plan.built_relations import BuiltRelations
from weirline.dbt.plan.project import POINTER, START, Project, Relation
from weirline.dbt.results import UNCHANGED, Node
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.warehouse.sharing import Sharing, despite_conflicts
from weirline.warehouse.sql import identifier

_NOT_CLONED = "No-op"  # the message of a clone that passes without making anything


class ReaderGrants(Observer):
    def __init__(self, project: Project, sharing: Sharing, sees_roles: bool) -> None:
        """dbt revokes whatever a node's `grants` leave out. It `sees_roles` only under a flag."""
        self._project, self._sharing = project, sharing
        self._database = Deployment.current().warehouse.database.lower()
        roles = [f"role:{sharing.prefix}_{kind}" for kind in ("reader", "airflow")]
        self._readers = [sharing.sql_user, *roles * sees_roles]
        self._built = BuiltRelations.of(project.resources.values(), self._database)
        self._relations: dict[str, Relation] = {}  # those that this call's nodes build
        self._pointers: dict[str, str] = {}
        self._whole: set[str] = set()  # the schemas that are shared whole
        self._unshared: set[str] = set()  # the relations that were so when the call began
        self._left_to_defaults: dict[str, set[str]] = defaultdict(set)  # names, by schema

    @classmethod
    def of(cls, project: Project, warehouse: Direct, sees_roles: bool) -> "ReaderGrants | None":
        def first_column(sql: str) -> set[str]:
            return {row[0] for row in warehouse.rows(sql)}

        sharing = Sharing.of(Deployment.current().warehouse, first_column)
        return cls(project, sharing, sees_roles) if sharing else None

    def orders(self, nodes: Collection[str]) -> Mapping[str, Order]:
        built = (self._project[id] for id in nodes if self._project[id].is_built)
        self._relations = {
            node.id: node.relation
            for node in built
            if node.relation and node.relation.database.lower() == self._database
        }
        self._grant(self._begin)
        granting = (id for id in self._relations if self._project[id].grantees is not None)
        return {id: {"readers": self._readers} for id in granting}

    def hear(self, event: Event) -> None:
        if event.name == "weirline.pointer" and event.node:
            self._pointers[event.node.removesuffix(POINTER)] = event.data.lower()

    def node_ended(self, node: Node) -> None:
        relation = self._relations.get(node.id)
        if not relation or node.status == "skipped" or node.message == _NOT_CLONED:
            return
        schema, name = relation.schema.lower(), relation.name.lower()
        names = {name, self._pointers.get(node.id, name)}
        was_shared = self._unshared.isdisjoint(f"{schema}.{each}" for each in names)
        # A materialization of the project's own takes no order, so its `grants` may revoke ours.
        keeps_grants = self._project[node.id].grantees is None
        if not node.passed:
            if was_shared and schema not in self._whole:
                self._grant(partial(self._share_unless_loaded, schema, name))
        elif was_shared and keeps_grants and schema in self._whole:
            self._left_to_defaults[schema] |= names
        elif not (was_shared and node.status == UNCHANGED):
            self._grant(partial(self._sharing.share, schema, names))

    def finish(self) -> None:
        if self._left_to_defaults or self._project.hooks(START):
            self._grant(self._finish)

    def _begin(self) -> None:
        """A schema is shared before anything is built in it, so it is made here and not by dbt."""
        sharing = self._sharing
        schemas = {relation.schema.lower() for relation in self._relations.values()}
        self._whole = self._keep_failures_apart()
        if schemas - self._whole:
            for schema in sorted(schemas - sharing.local_schemas()):
                with suppress(QueryFailed):  # dbt will try too, and say what is wrong.
                    sharing.run(f"create schema {identifier(schema)}")
        sharing.open_new_schemas()
        if new := self._built.own_schemas - self._whole:
            for schema in sorted(new & sharing.local_schemas(sharing.airflow_may("create"))):
                sharing.share_schema(schema)
                self._whole.add(schema)
        self._unshared = sharing.unshared(schemas) if schemas else set()

    def _finish(self) -> None:
        """A hook may have made a schema anew, or another project stopped sharing one whole."""
        if self._project.hooks(START):
            self._sharing.open_new_schemas()
        for schema in self._left_to_defaults.keys() - self._keep_failures_apart():
            self._sharing.share(schema, self._left_to_defaults[schema])

    def _keep_failures_apart(self) -> set[str]:
        """Return the schemas that are still shared whole."""
        whole, failures = self._sharing.shared_schemas(), self._built.failures
        for schema in sorted(whole & failures.keys()):
            # The default is the sign of work to do, so it goes last.
            self._sharing.hide(schema, failures[schema])
            self._sharing.stop_sharing_schema(schema)
        return whole - failures.keys()

    def _share_unless_loaded(self, schema: str, name: str) -> None:
        """A node can fail after it has replaced its relation, or because a load has the name."""
        if f"{schema}.{name}" not in self._sharing.loaded_tables():
            self._sharing.share(schema, [name])

    def _grant(self, step: Callable[[], None]) -> None:
        try:
            despite_conflicts(step)
        except QueryFailed as error:
            raise WeirlineError(f"The readers' grants could not be given: {error}") from None
