"""The table public.quote, and one row of it."""

from datetime import datetime
from typing import Literal, NamedTuple

SCHEMA = "public"
NAME = "quote"
TABLE = f"{SCHEMA}.{NAME}"
EXISTS = (
    "select 1 as one from information_schema.tables "
    f"where table_schema = '{SCHEMA}' and table_name = '{NAME}'"
)
TEXT_BYTES = 256
CURRENCY_BYTES = 64

Source = Literal["live", "history", "simulated"]
Key = tuple[int, str, datetime]


class Quote(NamedTuple):
    """One price of one coin. A tuple, since a load holds a hundred thousand of them."""

    coin_id: int
    symbol: str | None
    name: str | None
    currency: str
    price: float
    last_updated: datetime  # naive, in UTC
    source: Source = "live"
    # `source` cannot tell simulated history from a simulated live quote, and the marts must.
    is_history: bool = False
    volume_24h: float | None = None
    volume_change_24h: float | None = None
    cex_volume_24h: float | None = None
    dex_volume_24h: float | None = None
    percent_change_1h: float | None = None
    percent_change_24h: float | None = None
    percent_change_7d: float | None = None
    percent_change_30d: float | None = None
    percent_change_60d: float | None = None
    percent_change_90d: float | None = None
    market_cap: float | None = None
    market_cap_dominance: float | None = None
    fully_diluted_market_cap: float | None = None
    minted_market_cap: float | None = None
    tvl: float | None = None
    tvl_ratio: float | None = None
    circulating_supply: float | None = None
    total_supply: float | None = None
    max_supply: float | None = None
    self_reported_circulating_supply: float | None = None
    self_reported_market_cap: float | None = None
    cmc_rank: int | None = None
    num_market_pairs: int | None = None

    @property
    def key(self) -> Key:
        return self.coin_id, self.currency, self.last_updated


COUNTS = ("cmc_rank", "num_market_pairs")
MEASURES = Quote._fields[Quote._fields.index("volume_24h") : -len(COUNTS)]

# Types are spelt as information_schema spells them, so that a table can be compared with this.
COLUMNS = {
    "coin_id": "bigint",
    "symbol": f"character varying({TEXT_BYTES})",
    "name": f"character varying({TEXT_BYTES})",
    "currency": f"character varying({CURRENCY_BYTES})",
    "price": "double precision",
    "last_updated": "timestamp without time zone",
    "source": "character varying(16)",
    "is_history": "boolean",
    **dict.fromkeys(MEASURES, "double precision"),
    **dict.fromkeys(COUNTS, "bigint"),
    "load_id": "bigint",
    "inserted_at": "timestamp without time zone",
}
_RULES = {
    **dict.fromkeys(("coin_id", "currency", "price", "last_updated"), " not null"),
    **dict.fromkeys(("source", "load_id", "inserted_at"), " not null"),
    "is_history": " default false not null",
}

DDL = (
    f"create table if not exists {TABLE} (\n"
    + ",\n".join(f'  "{name}" {kind}{_RULES.get(name, "")}' for name, kind in COLUMNS.items())
    + "\n) compound sortkey (last_updated, load_id)"
)
