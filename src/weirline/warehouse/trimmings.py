"""What a table or a view has besides its rows and columns: grants and comments."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from weirline.warehouse.sql import identifier, literal


class Grant(NamedTuple):
    privilege: str  # with its column in brackets, if it is for one
    grantee: str
    may_pass_on: bool

    @classmethod
    def of(cls, privilege: str, kind: str, name: str, may_pass_on: bool) -> "Grant":
        """From a row of svv_relation_privileges."""
        named = identifier(name) if kind == "user" else f"{kind} {identifier(name)}"
        return cls(privilege, "public" if kind == "public" else named, may_pass_on)

    @classmethod
    def of_column(cls, privilege: str, kind: str, name: str, column: str) -> "Grant":
        """From a row of svv_column_privileges."""
        return cls.of(f"{privilege} ({identifier(column)})", kind, name, may_pass_on=False)

    def fits(self, columns: Iterable[str]) -> bool:
        """Whether it can be given on a relation with these columns."""
        _, _, column = self.privilege.partition(" (")
        return not column or column[:-1] in map(identifier, columns)

    def giving(self, on: str) -> str:
        option = " with grant option" if self.may_pass_on else ""
        return f"grant {self.privilege} on {on} to {self.grantee}{option}"

    def revoking(self, on: str) -> str:
        return f"revoke {self.privilege} on {on} from {self.grantee}"


@dataclass(frozen=True)
class Trimmings:
    grants: frozenset[Grant]
    comments: dict[str, str]  # by column, and under "" the relation's own

    def in_place_of(self, present: "Trimmings", kind: str, relation: str) -> Iterator[str]:
        """The statements that give a "table" or a "view" these, and no others."""
        yield from (grant.revoking(relation) for grant in sorted(present.grants - self.grants))
        yield from (grant.giving(relation) for grant in sorted(self.grants - present.grants))
        for column in sorted(self.comments.keys() | present.comments.keys()):
            if (text := self.comments.get(column)) != present.comments.get(column):
                what = f"column {relation}.{identifier(column)}" if column else f"{kind} {relation}"
                yield f"comment on {what} is {'null' if text is None else literal(text)}"
