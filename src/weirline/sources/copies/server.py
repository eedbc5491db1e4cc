"""What a copy asks of a source database. It only reads, on one connection."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from weirline.errors import BadInput, WeirlineError
from weirline.sources.copies.address import Address
from weirline.sources.types import Type

LOGIN_SECONDS = 15
LOCK_SECONDS = 20  # to wait for a table that a migration holds
IDLE_SECONDS = 600  # after which the source ends the transaction of a worker that has vanished
MAX_JSON_BYTES = 3_000_000
# A batch has these two columns of integers, and then one of text for each that was asked for.
ROW_HASH, KEY_HASH = "row", "key"

Take = Callable[[pa.Table], None]


class Interrupted(WeirlineError):
    """The snapshot is lost, and another may do."""


class OutOfTime(BadInput):
    pass


class TableFailed(BadInput):
    """The snapshot is good for the other tables."""


@dataclass(frozen=True)
class SourceColumn:
    name: str
    type: Type  # in Redshift
    whole: str  # SQL for its value
    cut: str  # the same, but no longer than it takes to tell that Redshift cannot hold it
    is_checked: bool = False  # The source holds only JSON that is valid and repeats no name.
    is_long: bool = False  # MySQL must hash it by itself.
    number: int | None = None  # PostgreSQL's, which it keeps under a new name


@dataclass
class SourceTable:
    schema: str
    name: str
    is_view: bool = False  # A pattern with * leaves these out, and the parts of a table too.
    is_in_snapshot: bool = True
    oid: int | None = None  # PostgreSQL's
    # These are known once it has been opened.
    columns: list[SourceColumn] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    is_seen_whole: bool = True  # MySQL lists only the columns that the user may read.

    @property
    def title(self) -> str:
        return f"{self.schema}.{self.name}"


@dataclass(frozen=True)
class Query:
    table: SourceTable
    values: Sequence[str]  # SQL for all that is read of a row
    key: Sequence[SourceColumn]

    @property
    def is_numbered(self) -> bool:
        """Its key is one integer, which serves as the key's hash and can be found by its index."""
        return len(self.key) == 1 and self.key[0].type.is_integer


class Server(ABC):
    """Making one logs in. Closing it ends the snapshot."""

    default_schema: str

    def __init__(self, address: Address, deadline: float) -> None:
        """`deadline` is by `time.monotonic`."""
        self.address, self._deadline = address, deadline

    @abstractmethod
    def tables(self) -> list[SourceTable]: ...

    @abstractmethod
    def hold(self, tables: Sequence[SourceTable]) -> None:
        """Keep them from being altered. A snapshot that began earlier could not be trusted."""

    @abstractmethod
    def open(self, table: SourceTable) -> None:
        """Fill in its columns and key."""

    @abstractmethod
    def check_unaltered(self) -> None:
        """Raise if a table that could not be held was replaced, and so would look empty."""

    @abstractmethod
    def read(
        self, query: Query, take: Take, *, values: bool, keys: Collection[int] | None = None
    ) -> None:
        """Pass on the rows in batches: their hashes, and perhaps their `values`.

        With `keys`, only the rows that have those hashes of their key.
        """

    @abstractmethod
    def probe(self, query: Query) -> None:
        """Raise if it could not be read."""

    @abstractmethod
    def close(self) -> None: ...

    def seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise OutOfTime(
                f"Reading {self.address} took longer than the source's `time_limit`, so nothing "
                "was loaded. Raise that, or copy fewer `tables`."
            )
        return left

    def refusal_of_login(self, why: str) -> WeirlineError:
        address, why = self.address, " ".join(why.split())
        if "SSL" in why or "TLS" in why:
            advice = "For a server with no TLS, end the connection with ?sslmode=disable."
        elif "time" in why.lower() or "refused" in why:
            advice = (
                "On AWS, set the source's `security_group` for a database in the VPC. Any other "
                "must admit the stack's output OutboundAddresses."
            )
        else:
            advice = "Store another with `weirline secret NAME --connection`."
        return WeirlineError(f"Could not log in to {address} as {address.user}: {why}\n{advice}")


def value_names(query: Query) -> list[str]:
    return [str(place) for place in range(len(query.values))]
