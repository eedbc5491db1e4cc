"""Holes in the coins' series, and the cheapest calls to the history endpoint that fill them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from weirline.config import Quotes
from weirline.quotes import credits, schedule
from weirline.quotes.coinmarketcap import POINTS_PER_CALL
from weirline.quotes.quote_table import EXISTS, TABLE
from weirline.quotes.schedule import GAP
from weirline.sources.cron_times import ceiling, longest_wait, times

CLEARANCE = timedelta(minutes=1)
# A call's ids are kept in its S3 object's metadata, which holds 2 KB.
COINS_PER_CALL = 100

Query = Callable[[str], Sequence[Mapping[str, Any]]]


class Span(NamedTuple):
    """From `start` up to, but not including, `end`."""

    start: datetime
    end: datetime


Holes = dict[int, list[Span]]  # by coin, in order, on whole multiples of the history interval


@dataclass(frozen=True)
class HistoryCall:
    coins: tuple[int, ...]
    span: Span
    interval: str

    @property
    def count(self) -> int:
        return (self.span.end - self.span.start) // schedule.INTERVALS[self.interval]

    @property
    def points(self) -> int:
        return self.count * len(self.coins)

    @property
    def price(self) -> int:
        return credits.price(self.points)

    def within(self, budget: int) -> "HistoryCall":
        """The newest part that `budget` credits can buy, which may be empty."""
        count = min(self.count, budget * credits.POINTS_PER_CREDIT // len(self.coins))
        start = self.span.end - count * schedule.INTERVALS[self.interval]
        return replace(self, span=Span(start, self.span.end))


def find(query: Query, quotes: Quotes, span: Span, *, extend: bool) -> Holes:
    """Where neighbouring quotes are too far apart, and a run was due between them.

    With `extend`, all of `span` should be covered. Without, a series starts at its first quote,
    and a coin that has no quote in the span is taken to be dead.
    """
    step, grid = schedule.step(quotes.schedule), _grid(quotes)
    start, end = ceiling(span.start, grid), ceiling(span.end, grid)
    mine = f"from {TABLE} where currency = '{quotes.currency}'"  # the config allows A-Z and 0-9
    exists = query(EXISTS)
    series = "over (partition by coin_id order by last_updated)"
    apart = f"interval '{(step * GAP).total_seconds():.0f} seconds'"
    edges = f"""
        select coin_id, earlier, last_updated, later from (
            select coin_id, last_updated,
                lag(last_updated) {series} as earlier, lead(last_updated) {series} as later
            {mine} and last_updated between '{start - step}' and '{end + step}'
        ) as neighbours
        where earlier is null or later is null or last_updated > earlier + {apart}
    """
    between: Holes = defaultdict(list)
    first, last = {}, {}
    for row in query(edges) if exists else []:
        coin, at = int(row["coin_id"]), _datetime(row["last_updated"])
        if row["earlier"] is None:
            first[coin] = at
        else:
            between[coin].append(Span(_datetime(row["earlier"]), at))
        if row["later"] is None:
            last[coin] = at
    begun = set(quotes.coins) if extend else set()
    if not extend and any(at > start + step for at in first.values()):
        older = query(f"select distinct coin_id {mine} and last_updated < '{start}'")
        begun = {int(row["coin_id"]) for row in older} & first.keys()
    due = times(quotes.schedule, start - step, end + step)
    rests = [
        Span(ceiling(a + step / 2, grid), ceiling(b, grid))
        for a, b in pairwise([start - 2 * step, *due, end + step])
        if b - a > step * GAP and longest_wait(quotes.schedule) > step * GAP
    ]
    holes: Holes = {}
    for coin in quotes.coins:
        if coin in begun:
            between[coin].append(Span(start - step, first.get(coin, end + step)))
        if coin in last:
            between[coin].append(Span(last[coin], end + step))
        wide = (gap for gap in sorted(between[coin]) if gap.end - gap.start > step * GAP)
        if rests:
            wide = (gap for gap in wide if _any_between(due, gap, step / 2))
        holes[coin] = [
            Span(*(ceiling(at, grid) for at in (after + CLEARANCE, before - CLEARANCE)))
            for after, before in wide
        ]
    return clip(without(holes, dict.fromkeys(holes, rests)), Span(start, end))


def _any_between(due: list[datetime], gap: Span, drift: timedelta) -> bool:
    return bisect_left(due, gap.start + drift) < bisect_left(due, gap.end - drift)


def clip(holes: Holes, span: Span) -> Holes:
    def inside(spans: list[Span]) -> list[Span]:
        cut = (Span(max(start, span.start), min(end, span.end)) for start, end in spans)
        return [one for one in cut if one.start < one.end]

    return {coin: kept for coin, spans in holes.items() if (kept := inside(spans))}


def without(holes: Holes, asked: Holes) -> Holes:
    left: Holes = defaultdict(list)
    for coin, spans in holes.items():
        taken, place = union(asked.get(coin, [])), 0
        for start, end in spans:
            while place < len(taken) and taken[place].start < end:
                if start < taken[place].start:
                    left[coin].append(Span(start, taken[place].start))
                start = max(start, taken[place].end)
                if start >= end:
                    break
                place += 1
            if start < end:
                left[coin].append(Span(start, end))
    return dict(left)


def union(spans: Iterable[Span]) -> list[Span]:
    """The same times as spans that are in order and do not touch."""
    joined: list[Span] = []
    for span in sorted(set(spans)):
        if joined and span.start <= joined[-1].end:
            joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end))
        else:
            joined.append(span)
    return joined


def points(holes: Holes, quotes: Quotes) -> int:
    grid = _grid(quotes)
    return sum((end - start) // grid for spans in holes.values() for start, end in spans)


def calls(holes: Holes, quotes: Quotes) -> list[HistoryCall]:
    """Calls that cover the holes, newest first. Each is rounded up to a credit, so they share."""
    interval = schedule.interval(quotes.schedule)
    sharing: dict[Span, list[int]] = defaultdict(list)
    for coin, spans in sorted(holes.items()):
        for span in spans:
            sharing[span].append(coin)
    chains: dict[tuple[int, ...], list[HistoryCall]] = defaultdict(list)
    for span, coins in sorted(sharing.items()):
        for start in range(0, len(coins), COINS_PER_CALL):
            call = HistoryCall(tuple(coins[start : start + COINS_PER_CALL]), span, interval)
            chain = chains[call.coins]
            # Two small holes near each other can cost one credit together, and two apart.
            both = replace(call, span=Span(chain[-1].span.start, span.end)) if chain else None
            if both and both.price < chain[-1].price + call.price:
                chain[-1] = both
            else:
                chain.append(call)
    pieces = [piece for chain in chains.values() for call in chain for piece in _split(call)]
    return sorted(pieces, key=lambda call: call.span.end, reverse=True)


def _split(call: HistoryCall) -> Iterator[HistoryCall]:
    whole_credits = POINTS_PER_CALL // len(call.coins) // credits.POINTS_PER_CREDIT
    cuts = [*range(0, call.count, whole_credits * credits.POINTS_PER_CREDIT), call.count]
    times = (call.span.start + cut * schedule.INTERVALS[call.interval] for cut in cuts)
    return (replace(call, span=Span(*pair)) for pair in pairwise(times))


def _grid(quotes: Quotes) -> timedelta:
    return schedule.INTERVALS[schedule.interval(quotes.schedule)]


def _datetime(value: object) -> datetime:
    """The driver gives a datetime, and the Data API its text."""
    return datetime.fromisoformat(str(value))
