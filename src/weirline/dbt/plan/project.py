"""A parsed dbt project: its resources, and the graph that they form."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

from weirline.graphs import reach

BUILT_KINDS = ("model", "seed", "snapshot")
# Jinja with one of these words may change the warehouse as it is rendered.
SENDS_QUERIES = frozenset({"run_query", "statement", "adapter"})
# Each call of dbt has its own, which stay the same throughout it.
OF_ONE_CALL = frozenset({"invocation_id", "run_started_at"})
_PLAIN_STRATEGIES = {None, "default", "append", "delete+insert", "merge", "check", "timestamp"}
START, END = "on-run-start", "on-run-end"
POINTER = "__latest_version_pointer"  # ends the id of the view beside a model's latest version


@dataclass(frozen=True)
class Relation:
    database: str
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.database}.{self.schema}.{self.name}"

    @property
    def key(self) -> str:
        """The whole name in lower case, as Redshift keeps it."""
        return str(self).lower()

    @property
    def table(self) -> str:
        """The key without the database."""
        return f"{self.schema}.{self.name}".lower()


@dataclass(frozen=True)
class NodeHook:
    """A `pre_hook` or `post_hook`, as it was written."""

    sql: str
    in_transaction: bool = True

    @property
    def has_jinja(self) -> bool:
        return any(tag in self.sql for tag in ("{{", "{%", "{#"))


@dataclass(frozen=True)
class Batching:
    """The settings of a microbatch model."""

    begin: datetime  # in UTC, with no zone
    size: str  # "hour", "day", "month" or "year"
    lookback: int
    event_time: str = ""


@dataclass(frozen=True)
class Resource:
    """A model, test, source or anything else that has a unique id."""

    id: str
    parents: tuple[str, ...] = ()
    fqn: tuple[str, ...] = ()
    # Where it is built or read. For a test, that is where it would store its failures.
    relation: Relation | None = None
    file: str = ""  # within its package
    compiled_file: str = ""  # within dbt's target folder

    definition: str = ""  # see `fingerprints.definition`
    settings: str = ""  # a digest of its rendered config, and of the docs that dbt writes out
    code: str = ""  # kept for the project's start and end hooks alone
    words: frozenset[str] = frozenset()  # those of `manifest.NOTABLE` that it or its macros use
    is_empty: bool = False

    materialized: str = ""
    strategy: str | None = None  # an incremental model's or a snapshot's
    has_unique_key: bool = False
    full_refresh: bool | None = None  # its own setting, which outranks the command's
    batching: Batching | None = None
    is_late_binding: bool = False
    is_latest_version: bool = False
    continues_on_error: bool = False
    stores_failures: bool | None = None  # a test's own setting, which outranks the command's
    only_warns: bool = False  # a test of that severity
    has_sql_header: bool = False
    has_view_beside: bool = False  # of its latest version, or of a test's failures
    sends_directly: bool = False  # Its Jinja has the adapter send SQL, past dbt's `statement`.
    pre_hooks: tuple[NodeHook, ...] = ()
    post_hooks: tuple[NodeHook, ...] = ()
    grantees: tuple[str, ...] | None = None  # None if it has no `grants`
    expressions: tuple[str, ...] = ()  # the settings that dbt writes into its SQL, as queries

    has_freshness: bool = False
    change_marker: str | None = None

    @property
    def kind(self) -> str:
        """dbt's resource type."""
        return self.id.split(".")[0]

    @property
    def package(self) -> str:
        return self.id.split(".")[1]

    @property
    def name(self) -> str:
        """A generic test's id ends in a hash, which is left out."""
        name = self.id.split(".", 2)[2]
        return name.rpartition(".")[0] or name if self.kind == "test" else name

    @property
    def is_test(self) -> bool:
        return self.kind in ("test", "unit_test")

    @property
    def is_ephemeral(self) -> bool:
        return self.kind == "model" and self.materialized == "ephemeral"

    @property
    def is_built(self) -> bool:
        """Whether running it leaves a table or a view."""
        return self.kind in BUILT_KINDS and not self.is_ephemeral

    @property
    def stores_no_rows(self) -> bool:
        return self.kind == "model" and (self.is_ephemeral or "view" in self.materialized)

    @property
    def grows(self) -> bool:
        """Whether its build starts from what the last has left."""
        return self.materialized in ("incremental", "snapshot")

    @property
    def has_own_strategy(self) -> bool:
        """Microbatches count too, since they depend on the clock."""
        return self.grows and self.strategy not in _PLAIN_STRATEGIES

    @property
    def has_result(self) -> bool:
        """dbt walks through the others, and does nothing for them."""
        return not self.is_ephemeral and self.kind != "exposure"

    def refreshes(self, asked: bool) -> bool:
        """Whether it is rebuilt whole, if the command `asked` for a full refresh or did not."""
        return asked if self.full_refresh is None else self.full_refresh


@dataclass(frozen=True)
class Project:
    name: str
    resources: Mapping[str, Resource]
    files: str = ""  # a digest of all the files that dbt read
    dbt_version: str = ""
    selectors: Mapping[str, Any] = field(default_factory=dict)  # those of selectors.yml
    # The code of the project's and its packages' macros, by the name that calls them.
    macros: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # A macro of the project's that dbt's materializations call in place of one of dbt's own.
    replaced_macro: str | None = None
    disabled: frozenset[str] = frozenset()  # the ids of the nodes that are switched off

    def __getitem__(self, id: str) -> Resource:
        return self.resources[id]

    @cached_property
    def children(self) -> Mapping[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for resource in self.resources.values():
            for parent in resource.parents:
                found[parent].append(resource.id)
        return found

    @property
    def places(self) -> dict[str, Relation]:
        """Where each node is built, or would store its failures."""
        nodes = (each for each in self.resources.values() if each.kind != "source")
        return {node.id: node.relation for node in nodes if node.relation}

    def tables(self, ids: Iterable[str]) -> set[str]:
        """The relations that these nodes build, as SCHEMA.NAME."""
        built = (self[id] for id in ids if self[id].is_built)
        return {node.relation.table for node in built if node.relation}

    def hooks(self, kind: str) -> list[Resource]:
        """The hooks of the kind START or END, of the project and its packages."""
        operations = (each for each in self.resources.values() if each.kind == "operation")
        return [hook for hook in operations if f"-{kind}-" in hook.id]

    def with_macros(self, code: str) -> str:
        """Some Jinja, followed by each of the project's macros that it may call."""

        def called_by(text: str) -> Iterable[str]:
            return (macro for word in words(text) for macro in self.macros.get(word, ()))

        return " ".join(sorted(reach([code], called_by)))

    def descendants(self, ids: Iterable[str]) -> set[str]:
        children = {child for id in ids for child in self.children[id]}
        return reach(children, self.children.__getitem__)

    def in_order(self, ids: Iterable[str]) -> list[str]:
        """Each after its ancestors."""
        wanted = set(ids)
        parents = {id: self[id].parents for id in sorted(wanted | self.ancestors(wanted))}
        return [id for id in TopologicalSorter(parents).static_order() if id in wanted]

    def ancestors(self, ids: Iterable[str]) -> set[str]:
        parents = {parent for id in ids for parent in self[id].parents}
        return reach(parents, lambda id: self[id].parents)

    def inputs(self, ids: Iterable[str]) -> set[str]:
        """What these nodes select from, and all that lies behind its views and ephemeral models."""
        parents = {parent for id in ids for parent in self[id].parents}
        return reach(parents, lambda id: self[id].parents if self[id].stores_no_rows else ())

    def named_parents(self, id: str) -> set[str]:
        """A node's parents, with each ephemeral model replaced by its own."""

        def behind_it(id: str) -> Iterable[str]:
            return self[id].parents if self[id].is_ephemeral else ()

        behind = reach(self[id].parents, behind_it)
        return {parent for parent in behind if not self[parent].is_ephemeral}

    def held_back_by(self, failed: Iterable[str]) -> set[str]:
        """What may not run once these have failed. A test holds back what is built on its model."""
        stopped = set(failed)
        for test in [id for id in stopped if self[id].kind == "test"]:
            readers = (child for parent in self[test].parents for child in self.children[parent])
            stopped.update(id for id in readers if self[id].kind != "test")
        stopped.update(self[id].parents[0] for id in list(stopped) if self[id].kind == "unit_test")
        return stopped | self.descendants(stopped)


def words(code: str) -> set[str]:
    return set(map(called_as, re.findall(r"\w+", code)))


def called_as(macro: str) -> str:
    """`redshift__x` and `default__x` are both called as `x`."""
    return macro.split("__")[-1]
