"""What the charts show, read through the Data API. Only the list of series grows with the data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from weirline import config
from weirline.deployment import Deployment
from weirline.quotes import schedule
from weirline.warehouse import data_api
from weirline.warehouse.sql import identifier, literal

PRICE_SPAN = timedelta(days=1)
CANDLE_SPANS = {"hourly": timedelta(hours=72), "daily": timedelta(days=366)}
LISTED_GAPS = 20

Key = tuple[int, str]
Point = tuple[datetime, float]


@dataclass(frozen=True)
class Series:
    """One coin in one currency, as of its newest quote."""

    coin_id: int
    currency: str
    symbol: str
    name: str
    price: float
    change: float | None  # percent, in 24 hours
    newest: datetime
    quotes: int
    simulated: int

    @property
    def key(self) -> Key:
        return self.coin_id, self.currency


@dataclass(frozen=True)
class Candle:
    start: datetime
    open: float
    high: float
    low: float
    close: float


@dataclass(frozen=True)
class Gap:
    key: Key
    start: datetime
    end: datetime
    missing: int


@dataclass(frozen=True)
class Gaps:
    count: int
    missing: Mapping[Key, int]  # quotes, for each series that lacks any
    newest: Sequence[Gap]


def built() -> set[str]:
    """The names of the models that exist so far."""
    rows = _query(
        "select table_name::varchar as name from information_schema.tables"
        f" where table_schema = {literal(_schema())}"
    )
    return {row["name"] for row in rows}


def series() -> list[Series]:
    """Every series, the largest by market value first."""
    rows = _query(
        f"""
        with totals as (
            select
                coin_id,
                currency,
                max(last_updated) as newest,
                count(*) as quotes,
                sum(case when source = 'simulated' then 1 else 0 end) as simulated
            from {_model("quote")}
            group by coin_id, currency
        )
        select totals.*, latest.symbol, latest.name, latest.price, latest.percent_change_24h
        from totals
        inner join {_model("quote")} as latest
            on totals.coin_id = latest.coin_id
            and totals.currency = latest.currency
            and totals.newest = latest.last_updated
        order by latest.market_cap desc nulls last, totals.coin_id, totals.currency
        """
    )
    return [
        Series(
            *_key(row),
            symbol=row["symbol"] or "",
            name=row["name"] or f"Coin {row['coin_id']}",
            price=row["price"],
            change=row["percent_change_24h"],
            newest=datetime.fromisoformat(row["newest"]),
            quotes=row["quotes"],
            simulated=row["simulated"],
        )
        for row in rows
    ]


def prices(chosen: Sequence[Series]) -> dict[Key, list[Point]]:
    found = defaultdict(list)
    for row in _recent(_model("quote"), "last_updated", "price", chosen, PRICE_SPAN):
        found[_key(row)].append((datetime.fromisoformat(row["quoted_at"]), row["price"]))
    return dict(found)


def candles(chosen: Sequence[Series], grain: str) -> dict[Key, list[Candle]]:
    found = defaultdict(list)
    columns = '"open", high, low, "close"'
    table = _model(f"fct_candle_{grain}")
    for row in _recent(table, "period_start", columns, chosen, CANDLE_SPANS[grain]):
        start = datetime.fromisoformat(row["quoted_at"])
        found[_key(row)].append(Candle(start, row["open"], row["high"], row["low"], row["close"]))
    return dict(found)


def gaps(cron: str) -> Gaps:
    """From the quotes that the charts show. The model fct_gap may be an hour behind them."""
    totals = _query(
        "select coin_id, currency, count(*) as gaps, sum(missing_quotes)::bigint as missing"
        f" from {_gaps(cron)} group by coin_id, currency"
    )
    newest = _query(
        f"select * from {_gaps(cron)} order by gap_end desc, coin_id, currency limit {LISTED_GAPS}"
    )
    return Gaps(
        sum(row["gaps"] for row in totals),
        {_key(row): row["missing"] for row in totals},
        [
            Gap(
                _key(row),
                datetime.fromisoformat(row["gap_start"]),
                datetime.fromisoformat(row["gap_end"]),
                row["missing_quotes"],
            )
            for row in newest
        ],
    )


def gap_ends(chosen: Sequence[Series], cron: str) -> set[tuple[Key, datetime]]:
    ids = ", ".join(f"{each.coin_id:d}" for each in chosen)
    gaps = _gaps(cron, f"coin_id in ({ids})")
    rows = _recent(gaps, "gap_end", "gap_start", chosen, PRICE_SPAN)
    return {(_key(row), datetime.fromisoformat(row["quoted_at"])) for row in rows}


def _gaps(cron: str, where: str = "true") -> str:
    """As fct_gap counts them: in the time during which runs are due."""
    step, rests = schedule.weekly(cron)
    seconds = f"datediff(second, timestamp '{schedule.MONDAY}', last_updated)"
    week = int(schedule.WEEK.total_seconds())
    due = seconds + "".join(
        f" - {seconds} / {week} * {end - start}"
        f" - least(greatest({seconds} % {week} - {start}, 0), {end - start})"
        for start, end in rests
    )
    series = "over (partition by coin_id, currency order by last_updated)"
    return f"""(
        select *, round(1.0 * apart / {step})::bigint - 1 as missing_quotes from (
            select coin_id, currency, lag(last_updated) {series} as gap_start,
                last_updated as gap_end, due - lag(due) {series} as apart
            from (select *, {due} as due from {_model("quote")} where {where}) as quotes
        ) as neighbours
        where apart > {schedule.GAP * step}
    ) as gaps"""


def _model(name: str) -> str:
    return f"{identifier(_schema())}.{name}"


def _schema() -> str:
    return config.load(config.find_root()).dbt.schema_name


def _recent(
    table: str, time: str, columns: str, chosen: Sequence[Series], span: timedelta
) -> list[dict[str, Any]]:
    """Each series' rows of the `span` before its own newest quote, in order of time."""
    if not chosen:
        return []
    conditions = " or ".join(
        f"(coin_id = {each.coin_id:d} and currency = :currency{index}"
        f" and {time} > timestamp '{each.newest - span}')"
        for index, each in enumerate(chosen)
    )
    return _query(
        f"select coin_id, currency, {time} as quoted_at, {columns} from {table}"
        f" where {conditions} order by {time}",
        {f"currency{index}": each.currency for index, each in enumerate(chosen)},
    )


def _key(row: Mapping[str, Any]) -> Key:
    return row["coin_id"], row["currency"]


def _query(sql: str, parameters: Mapping[str, str] | None = None) -> list[dict[str, Any]]:
    return data_api.query(Deployment.current().warehouse, sql, parameters)
