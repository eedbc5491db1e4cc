"""Which rows of the source differ from those in the landing, told by their hashes.

Each load lands a file of hashes. A row there says that the copy gains, or with a negative count
loses, `live` rows that have the hash `row`, and `kept` ones that the source has deleted. So the sum
of a generation's files is the copy. They are compared on disk, in bounded memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from weirline.sources.keys import bounded_database

STORED = pa.schema(
    [("row", pa.int64()), ("key", pa.int64()), ("live", pa.int64()), ("kept", pa.int64())]
)
# The hashes that land are keyed where they could betray a value. The source knows the others.
SEEN = pa.schema([("row", pa.int64()), ("key", pa.int64()), ("source_key", pa.int64())])
_NET = "select row, key, sum(live)::bigint as live, sum(kept)::bigint as kept"
_STANDS = "group by row, key having sum(live) + sum(kept) > 0"


class Seen:
    """The hashes of a source's table, as they are read."""

    def __init__(self, path: Path) -> None:
        self.path, self.rows, self.total = path, 0, 0
        self._file = pyarrow.parquet.ParquetWriter(
            path, SEEN, compression="none", use_dictionary=False, write_statistics=False
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, row: np.ndarray, key: np.ndarray, source_key: np.ndarray) -> None:
        self._file.write(pa.table([row, key, source_key], schema=SEEN))
        self.rows += len(row)
        self.total = (self.total + int(row.view(np.uint64).sum())) % 2**64


@dataclass(frozen=True)
class Delta:
    touched: np.ndarray  # the hashes whose rows the copy must lose
    fresh: np.ndarray  # those of the source's rows that it must then gain
    source_keys: np.ndarray
    deleted: np.ndarray  # those of the rows that it is to keep as deleted
    added: int
    replaced: int
    removed: int


class Hashes:
    """Those of the source beside those of the landing."""

    def __init__(self, scratch: Path, landed: Sequence[Path], seen: Path | None) -> None:
        self._database = bounded_database(scratch)
        self._database.execute("set preserve_insertion_order = false")
        nothing = self._database.from_arrow(STORED.empty_table())
        (self._read(landed) if landed else nothing).create_view("landed")
        if seen:
            self._read([seen]).create_view("seen")

    def close(self) -> None:
        self._database.close()

    def delta(self, keeps_deleted: bool, most: int, into: Path) -> Delta | None:
        """None if `most` rows are not enough. Its file of hashes is written `into` that one."""
        run = self._database.execute
        run(f"""create table changed as select row from (
                select row, 1 as live from seen union all select row, -live from landed
            ) group by row having sum(live) <> 0 limit {most + 1}""")
        if self._count("changed") > most:
            return None
        run("create table fresh as from seen semi join changed using (row)")
        if self._count("fresh") > most:
            return None
        returned = "or kept <> 0 and key in (select key from fresh)" if keeps_deleted else ""
        run(f"""create table stale as {_NET} from landed
            where row in (from changed) {returned} {_STANDS}""")
        run(f"""create table deleted as from stale
            where {keeps_deleted} and live > 0 and key not in (select key from fresh)""")
        self._write(
            """select row, key, 1::bigint as live, 0::bigint as kept from fresh
            union all select row, key, -live, -kept from stale
            union all select row, key, 0, live from deleted""",
            into,
        )
        ((added, replaced, removed),) = run("""select coalesce(sum(greatest(gained - lost, 0)), 0),
                coalesce(sum(least(gained, lost)), 0), coalesce(sum(greatest(lost - gained, 0)), 0)
            from (select sum(gained) as gained, sum(lost) as lost from (
                select key, 1 as gained, 0 as lost from fresh
                union all select key, 0, live from stale) group by key)""").fetchall()
        return Delta(
            self._column("select row from fresh union select row from stale"),
            self._column("select row from fresh"),
            self._column("select distinct source_key from fresh"),
            self._column("select row from deleted"),
            *map(int, (added, replaced, removed)),
        )

    def whole(self, keeps: str, into: Path) -> np.ndarray:
        """Write the file of a whole load, and return the hashes of the old rows that it keeps.

        `keeps` is "none", "kept" for those that were deleted before, or "all" that have gone.
        """
        gone = {
            "none": "select row, key, kept from old where false",
            # Their keys were hashed in another way, so no key can match them any more.
            "kept": "select row, row as key, kept from old where kept > 0",
            "all": "select row, key, live + kept as kept from old anti join seen using (key)",
        }[keeps]
        self._database.execute(
            f"create table deleted as with old as ({_NET} from landed {_STANDS}) {gone}"
        )
        self._write(
            """select row, key, 1::bigint as live, 0::bigint as kept from seen
            union all select row, key, 0, kept from deleted""",
            into,
        )
        return self._column("select row from deleted")

    def restate(self, into: Path) -> None:
        self._write(f"{_NET} from landed {_STANDS}", into)

    def _read(self, paths: Sequence[Path]) -> duckdb.DuckDBPyRelation:
        return self._database.read_parquet(list(map(str, paths)))

    def _write(self, query: str, into: Path) -> None:
        self._database.sql(query).to_parquet(str(into), compression="snappy")

    def _count(self, table: str) -> int:
        return int(self._database.execute(f"select count(*) from {table}").fetchall()[0][0])

    def _column(self, query: str) -> np.ndarray:
        (values,) = self._database.execute(query).fetchnumpy().values()
        return np.sort(np.asarray(values, np.int64))
