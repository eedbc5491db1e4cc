"""One node's turn: decide on it, and if it is built, learn what may be remembered of that."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from weirline.dbt.engine import receipts
from weirline.dbt.engine.only_changed.catalog import Catalog
from weirline.dbt.engine.only_changed.table_hashes import Contents, Tables
from weirline.dbt.overlay.orders import CHECK_INPUTS, INPUTS_ARE_READ, Order
from weirline.dbt.plan import changes, reads
from weirline.dbt.plan.changes import Memo, OwnTable, Unsure
from weirline.dbt.plan.project import Project, Resource
from weirline.dbt.plan.reads import Reads
from weirline.dbt.plan.statements import Trail
from weirline.warehouse.sql import first_word


class Turn:
    def __init__(self, project: Project, node: Resource, rendered: Mapping[str, Any]) -> None:
        """`rendered` is what the node told of itself: its SQL, and the flags that apply to it."""
        self._project, self.node, self._rendered = project, node, rendered
        self.table = node.relation.table if node.is_built and node.relation else None
        self.trail = Trail()
        self.wrote_as_rendered = False
        self.writes_only_its_table = False
        self.inputs: dict[str, Contents] = {}
        self.own = OwnTable()
        self._memo: Memo | None = None  # Any doubt about the build takes this away.
        self._before: OwnTable | None = None
        self._transaction: int | None = None
        self._has_read = False
        self._began = 0.0

    def why_built(self, tables: Tables, recipe: str, last: Memo | None) -> str | None:
        """None if the node can be left as it is."""
        node, rendered = self.node, self._rendered
        if self.wrote_as_rendered:  # perhaps in a transaction, which no other session can see into
            raise Unsure("its Jinja has changed the warehouse")
        if rendered["stores_failures"]:
            raise Unsure("it stores its failures")
        of_hooks = self._hooks_read()
        self.writes_only_its_table = True
        if last and last.recipe == recipe:
            words = map(frozenset, (last.steps, last.aliases, last.calls))
            read = Reads(frozenset(last.tables), *words)
        else:
            queries = [*([] if node.kind == "seed" else [rendered["sql"]]), *node.expressions]
            read = reads.together([of_hooks, *map(reads.of_query, queries)])
        named = tables.catalog.resolve(reads.together([read, self._declared()]))
        self.inputs = tables.inputs(named - {self.table})
        digests = {name: each.digest for name, each in self.inputs.items()}
        names = sorted(read.tables), sorted(read.steps)
        self._memo = Memo(
            recipe, *names, digests, None, 0, aliases=sorted(read.aliases), calls=sorted(read.calls)
        )

        why = changes.why_rendering_differs(last, recipe, rendered["full_refresh"])
        if last and not why:
            why = changes.why_inputs_differ(last, digests)
        depends_on_itself = self.table in named or node.grows
        if not why or depends_on_itself or changes.is_watched(node):
            self.own = self._look_at_own(tables)
        # A hook may ask whether the table exists, so a build that made it proves nothing.
        if depends_on_itself or (changes.is_watched(node) and not self.own.contents):
            self._before = self.own
        self._began = time.monotonic()
        return changes.why_own_table_differs(last, self.own) if last and not why else why

    def order(self) -> Order:
        """For a build that may be remembered."""
        order: Order = {"measure": self.table is not None}
        if checks := self._checks():
            queries = [each.check for each in checks]
            order |= {"checks": queries, "before": [CHECK_INPUTS], "after": [INPUTS_ARE_READ]}
        return order

    def inputs_found(self, rows: Sequence[Sequence[str]]) -> None:
        """What the build's own transaction saw of its inputs, just before it read them."""
        if [list(each.expected) for each in self._checks()] == rows and self.trail.in_transaction:
            self._transaction = self.trail.transactions_ended

    def inputs_read(self) -> None:
        self._has_read = self._transaction == self.trail.transactions_ended

    def sent(self, sql: str, catalog: Catalog) -> None:
        """A statement that a hook's or a strategy's Jinja has made. Raise unless it is confined."""
        literal = {hook.sql.strip() for hook in (*self.node.pre_hooks, *self.node.post_hooks)}
        own_sql = self._rendered["sql"]  # A seed has none.
        is_the_model = own_sql and first_word(sql) == "create" and own_sql.strip() in sql
        is_a_receipt = receipts.TABLE in sql.partition("values")[0]
        if sql.strip() in literal or is_the_model or is_a_receipt:
            return
        read = reads.of_hook(sql, self.table or "").without(self.table or "")
        catalog.check_calls(read)
        others = (name for name in read.tables if name[1] or name[2] not in read.steps)
        if not all(re.search(r"__dbt_tmp\d*$", name[2]) for name in others):
            raise Unsure("the Jinja of a hook of its reads other tables")

    def doubt(self) -> None:
        self._memo = None

    def built(self, tables: Tables) -> None:
        self.own = self._look_at_own(tables)

    def memo(self) -> Memo | None:
        """Of a build that has passed, if all of it is known."""
        inputs_held = self._has_read or not self._checks()
        was_measured = self.own.contents or not self.table
        if not (self._memo and inputs_held and was_measured):
            return None
        is_same = self._before is None or self._before.contents == self.own.contents
        return replace(
            self._memo,
            own=self.own.contents,
            access=self.own.access,
            seconds=round(time.monotonic() - self._began, 3),
            settled=is_same and not (self._before and self._rendered["full_refresh"]),
        )

    def _checks(self) -> list[Contents]:
        """A view reads nothing as it is made, unless a hook does."""
        if self.node.materialized == "view" and not (self.node.pre_hooks or self.node.post_hooks):
            return []
        return [each for each in self.inputs.values() if each.check]

    def _look_at_own(self, tables: Tables) -> OwnTable:
        if self.table is None:
            return OwnTable()
        return tables.own(self.table, is_view=self.node.materialized == "view")

    def _hooks_read(self) -> Reads:
        """Of the hooks that have no Jinja. The others are judged as they are sent."""
        node, own, found = self.node, self.table or "", []
        for hook in (*node.pre_hooks, *node.post_hooks):
            if hook.has_jinja:
                continue
            read = reads.of_hook(hook.sql, own)
            if read.without(own).tables and not hook.in_transaction:
                raise Unsure("a hook of its reads other tables outside its transaction")
            # After the build, its own table holds nothing that the build before has left.
            found.append(read if hook in node.pre_hooks else read.without(own))
        return reads.together(found)

    def _declared(self) -> Reads:
        """Every `ref` and `source` is an input, whatever the SQL seems to say."""
        parents = (self._project[id] for id in self._project.named_parents(self.node.id))
        places = (parent.relation for parent in parents if parent.relation)
        return Reads(
            frozenset((p.database.lower(), p.schema.lower(), p.name.lower()) for p in places)
        )
