"""A table or a view, with what it would lose if it were made again: grants, comments, policies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from weirline.sources.cannot_change import CannotChange, unless_rejected
from weirline.warehouse.sql import identifier, literal
from weirline.warehouse.trimmings import Grant, Trimmings

_CASE_SETTING = "enable_case_sensitive_super_attribute"


@dataclass(frozen=True)
class Relation:
    run: Callable[[str], Any]
    kind: str  # "table" or "view"
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"

    @property
    def title(self) -> str:
        return f"{self.schema}.{self.name}"

    def oid(self) -> int:
        return int(self._from_catalog("c.oid::bigint"))

    def trimmings(self) -> Trimmings:
        comments = self.run(
            "select a.attname::varchar, d.description from pg_description as d "
            "left join pg_attribute as a on a.attrelid = d.objoid and a.attnum = d.objsubid "
            f"where d.objoid = {self.oid()} and d.classoid = 'pg_class'::regclass"
        ).fetchall()
        return Trimmings(self._grants(), {column or "": text for column, text in comments})

    def restore(self, before: Trimmings) -> None:
        """Give it these grants and no others, whatever the default privileges gave it."""
        for statement in before.in_place_of(self.trimmings(), self.kind, str(self)):
            self.run(statement)

    def check_no_policy(self, column: str) -> None:
        """A policy would be lost, and could hide or mask the very values that are being moved.

        Only a superuser or a security admin can list masking policies. But Redshift refuses anyone
        a relation that has a policy, of either kind, while this setting is not at its default.
        """
        is_on = self.run(f"show {_CASE_SETTING}").fetchone()[0] in ("on", "true")
        self.run(f"set {_CASE_SETTING} to {'false' if is_on else 'true'}")
        what = f"{self.title} is under row-level security or masking, or cannot be read"
        with unless_rejected(column, what, "Have the column changed by hand, and load again."):
            self.run(f"select * from {self} limit 0")
        self.run(f"reset {_CASE_SETTING}")

    def check_can_be_made_again(self, column: str, why: str, way_out: str) -> None:
        """`why` ends with this relation's name. The new one will be ours, and in no datashare."""
        if not self._from_catalog("pg_get_userbyid(c.relowner)::varchar = current_user::varchar"):
            raise CannotChange(column, f"{why}. That {self.kind} is another user's. {way_out}")
        shares = self.run(
            "select btrim(share_name) from svv_datashare_objects "
            f"where share_type = 'OUTBOUND' and object_name = {literal(self.title)}"
        ).fetchall()
        if shares:
            lost = f"That {self.kind} would leave the datashare {shares[0][0]}"
            raise CannotChange(column, f"{why}. {lost}. {way_out}")

    def _grants(self) -> frozenset[Grant]:
        mine = (
            f"where namespace_name = {literal(self.schema)} "
            f"and relation_name = {literal(self.name)}"
        )
        columns = "privilege_type, identity_type, identity_name"
        whole = self.run(f"select {columns}, admin_option from svv_relation_privileges {mine}")
        parts = self.run(f"select {columns}, column_name from svv_column_privileges {mine}")
        grants = {Grant.of(*row) for row in whole.fetchall()}
        grants |= {Grant.of_column(*row) for row in parts.fetchall()}
        owner = identifier(self._from_catalog("pg_get_userbyid(c.relowner)::varchar"))
        return frozenset(grant for grant in grants if grant.grantee != owner)

    def _from_catalog(self, expression: str) -> Any:
        return self.run(
            f"select {expression} from pg_class as c "
            "join pg_namespace as n on n.oid = c.relnamespace "
            f"where n.nspname = {literal(self.schema)} and c.relname = {literal(self.name)}"
        ).fetchone()[0]
