"""What the log keeps of a load that copies a source's table."""

from pydantic import BaseModel


class CopiedColumn(BaseModel):
    name: str
    source: str  # its name there
    type: tuple[str, int, int]
    is_hashed: bool = False
    number: int | None = None  # in PostgreSQL


class Shape(BaseModel):
    """Two loads can be compared row by row only if they agree in all of this."""

    table: str  # in the source, as SCHEMA.NAME
    oid: int | None  # in PostgreSQL
    columns: list[CopiedColumn]
    key: list[str]
    identity: str  # how a row's key is hashed. It is empty if there is no key.
    keeps_deleted: bool
    hidden: list[str]  # such as "exclude password" and "hash email"
    hidden_numbers: dict[int, str]  # their names, by PostgreSQL's numbers


class Copied(BaseModel):
    shape: Shape
    # Of the whole table in the source.
    rows: int
    total: int  # the sum of the rows' hashes

    # Keys in the landing. A load that only notes a checksum has none.
    hashes: str | None = None  # see differences.py
    parts: list[str] = []  # the rows to add
    touched: list[str] = []  # the hashes whose rows are deleted first
    size: int = 0  # how many rows it adds or deletes

    # These are of a whole load.
    dropped: list[str] = []  # the columns that earlier loads had
    earlier: list[str] = []  # the folders of the loads before it, which are kept for `undo`
    is_restated: bool = False  # It has what those make together, so the warehouse has it already.

    @property
    def keys(self) -> list[str]:
        return [*filter(None, [self.hashes]), *self.parts, *self.touched]
