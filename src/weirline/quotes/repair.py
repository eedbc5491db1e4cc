"""Fill holes: first from the landing, which is free, then from the history endpoint.

Each call to that endpoint lands with a note of what it asked for. That is the ledger by which
nothing is bought twice, not even a range for which the API had no data.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

from weirline.aws.lease import Lease
from weirline.config import Quotes
from weirline.errors import WeirlineError
from weirline.progress import say, several
from weirline.quotes import credits, gaps, schedule
from weirline.quotes.coinmarketcap import STORE_KEY, CallRefused, Client
from weirline.quotes.collect import checked
from weirline.quotes.gaps import HistoryCall, Holes, Span
from weirline.quotes.lanes import HISTORY, LANES, LIVE, SAVED
from weirline.sources.cron_times import ceiling
from weirline.sources.landing import Landing, date_of, digest

# Every plan reaches one calendar month back, which can be as short as 28 days.
LOOKBACK = timedelta(days=27)
# History lags, and a point asked for too soon would be noted as missing for good.
SETTLED = timedelta(minutes=15)
MAX_REPLAYED = 2_000
RECOUNT_AFTER = 100  # credits
OUTSIDE_THE_PLAN = 1006

_STAMP = "%Y%m%dT%H%M"
_BOUGHT = re.compile(r"/(?P<end>\d{8}T\d{4})-(?P<start>\d{8}T\d{4})-")
_REACH = re.compile(r"(\d{1,3}) months? of historical access")


@dataclass
class Repaired:
    rows_added: int = 0
    predicted: int = 0  # credits
    credits: int = 0
    # The quotes that are still missing, by cause.
    no_data: int = 0
    unreachable: int = 0
    unaffordable: int = 0


@dataclass(frozen=True)
class Repair:
    """A task reaches the warehouse directly; the command line, by the Data API and a DAG."""

    quotes: Quotes
    client: Client
    landing: Landing
    query: gaps.Query
    load: Callable[[Sequence[str]], int]
    now: datetime
    confirm: Callable[[int], bool] = lambda price: True

    def recent(self) -> Repaired:
        return self._fill(Span(self.now - LOOKBACK, self.now), extend=False)

    def backfill(self, span: Span) -> Repaired:
        return self._fill(span, extend=True)

    def _fill(self, span: Span, extend: bool) -> Repaired:
        span, outcome = Span(span.start, min(span.end, self.now - SETTLED)), Repaired()
        holes = gaps.find(self.query, self.quotes, span, extend=extend)
        bought, asked = self._ledger(holes)
        replayed = self._landed_during(gaps.without(holes, asked))
        outcome.rows_added = self.load(sorted({*self.landing.pending(*LANES), *bought, *replayed}))
        if outcome.rows_added:
            say(f"{several(outcome.rows_added, 'row')} came from the landing, for no credit.")
        if holes or outcome.rows_added:  # another task may have loaded those responses first
            holes = gaps.find(self.query, self.quotes, span, extend=extend)
        wanted = gaps.without(holes, asked)
        outcome.no_data = gaps.points(holes, self.quotes) - gaps.points(wanted, self.quotes)
        if wanted:
            try:
                self._buy(wanted, outcome)
            except WeirlineError:
                self._load_bought(outcome)
                raise
            self._load_bought(outcome)
        elif not holes:
            say("No quote is missing.")
        _explain(outcome)
        return outcome

    def _load_bought(self, outcome: Repaired) -> None:
        if keys := self.landing.pending(HISTORY):
            outcome.rows_added += self.load(keys)

    def _ledger(self, holes: Holes) -> tuple[list[str], Holes]:
        """The history that was bought for these times before, and what it had asked for."""
        times = gaps.union(span for spans in holes.values() for span in spans)
        keys: list[str] = []
        asked: Holes = defaultdict(list)
        if not times:
            return keys, asked
        for key in self.landing.keys(HISTORY, after=f"{HISTORY}{times[0].start:{_STAMP}}"):
            if not (named := _BOUGHT.search(key)):
                continue
            span = Span(*(datetime.strptime(named[edge], _STAMP) for edge in ("start", "end")))
            if _touches(times, span):
                keys.append(key)
                notes = self.landing.notes(key)
                if notes.get("series") == self._series:
                    for coin in notes["coins"].split(","):
                        asked[int(coin)].append(span)
        return keys, asked

    @property
    def _series(self) -> str:
        return f"{self.quotes.currency} {schedule.interval(self.quotes.schedule)}"

    def _landed_during(self, holes: Holes) -> list[str]:
        """Responses from the holes' times. Their rows are gone if a snapshot was restored."""
        times = gaps.union(span for spans in holes.values() for span in spans)
        if not times:
            return []
        slack = schedule.INTERVALS["5m"] / 2
        found = [
            key
            for lane in (LIVE, SAVED)
            for key in self.landing.between(lane, times[0].start - slack, times[-1].end)
            if _touches(times, Span(date_of(key) + slack, date_of(key) + slack * 2))
        ]
        if len(found) > MAX_REPLAYED:
            say(
                f"Only the newest {MAX_REPLAYED:,} of {len(found):,} landed responses are read. "
                "`weirline load --rebuild` reads all, for no credit."
            )
        return sorted(found, key=date_of)[-MAX_REPLAYED:]

    def _buy(self, wanted: Holes, outcome: Repaired) -> None:
        missing = gaps.points(wanted, self.quotes)
        say(f"{several(len(wanted), 'coin lacks', 'coins lack')} {several(missing, 'quote')}.")
        if not self.client.key:
            say(f"History needs a key. {STORE_KEY}")
            outcome.unreachable = missing
            return
        usage = self.client.usage()
        self.client.per_minute = max(1, usage.per_minute * 2 // 3)  # live collection needs some
        spare = credits.spare(self.quotes, usage, self.now)
        if spare:
            wanted = self._reachable(wanted, outcome)
            outcome.unreachable = missing - gaps.points(wanted, self.quotes)
        calls, full_price = self._plan(wanted, spare, outcome)
        say(
            f"Filling them costs {several(full_price, 'credit')}. "
            f"The plan has {usage.left:,} left, and "
            f"{spare:,} of those are not needed for live quotes before {usage.resets_at:%Y-%m-%d}."
        )
        if not calls or not self.confirm(outcome.predicted):
            return
        # One buyer at a time, so that the second finds in the ledger what the first bought.
        with Lease(self.landing.bucket, "locks/quotes.json", "a backfill or repair") as lease:
            lease.take(
                ["history"], on_wait=lambda *_: say("Waiting for another backfill or repair.")
            )
            left = gaps.without(wanted, self._ledger(wanted)[1])
            if taken := gaps.points(wanted, self.quotes) - gaps.points(left, self.quotes):
                say(f"Another backfill or repair has just bought {taken:,} of them.")
                calls, _ = self._plan(left, outcome.predicted, outcome)
            if calls:
                self._spend(calls, outcome, lease)

    def _plan(self, wanted: Holes, budget: int, outcome: Repaired) -> tuple[list[HistoryCall], int]:
        """The calls that `budget` can buy, and the price of all that are wanted."""
        calls, full_price, outcome.predicted = [], 0, 0
        for call in gaps.calls(wanted, self.quotes):
            full_price += call.price
            if (part := call.within(budget - outcome.predicted)).points:
                calls.append(part)
                outcome.predicted += part.price
        outcome.unaffordable = gaps.points(gaps.without(wanted, _covered(calls)), self.quotes)
        return calls, full_price

    def _spend(self, calls: list[HistoryCall], outcome: Repaired, lease: Lease) -> None:
        price = several(outcome.predicted, "credit")
        say(f"Spending up to {price} in {several(len(calls), 'call')}.")
        most = look_again = 0
        for number, call in enumerate(calls, 1):
            # Another program with this key may be spending too.
            if outcome.credits >= look_again:
                spare = credits.spare(self.quotes, self.client.usage(), self.now)
                most, look_again = outcome.credits + spare, outcome.credits + RECOUNT_AFTER
            if outcome.credits + call.price > most:
                outcome.unaffordable += call.points
                continue
            lease.renew()
            try:
                self._call(call, outcome)
            except CallRefused as refusal:
                if refusal.code == OUTSIDE_THE_PLAN:
                    outcome.unreachable += sum(rest.points for rest in calls[number - 1 :])
                    return
                if not _REACH.search(str(refusal)):
                    raise
                outcome.unreachable += call.points
            say(f"  {number:,}/{several(len(calls), 'call')}, {several(outcome.credits, 'credit')}")

    def _reachable(self, wanted: Holes, outcome: Repaired) -> Holes:
        """The API tells a plan's reach only when it refuses a call, and a refusal is free."""
        if min(spans[0].start for spans in wanted.values()) >= self.now - LOOKBACK:
            return wanted
        interval = schedule.interval(self.quotes.schedule)
        before_any_data = datetime(2010, 1, 1)
        try:
            reply = self.client.history([1], self.quotes.currency, before_any_data, 1, interval)
            outcome.credits += (reply and reply.credits) or 0
        except CallRefused as refusal:
            if reach := _REACH.search(str(refusal)):
                oldest = self.now - relativedelta(months=int(reach[1])) + timedelta(days=1)
                oldest = ceiling(oldest, schedule.INTERVALS[interval])
                say(f"The plan's history reaches back to {oldest:%Y-%m-%d %H:%M} UTC.")
                return gaps.clip(wanted, Span(oldest, self.now))
        return wanted

    def _call(self, call: HistoryCall, outcome: Repaired) -> None:
        start, end = call.span
        reply = self.client.history(
            call.coins, self.quotes.currency, start, call.count, call.interval
        )
        if reply is None:
            outcome.no_data += call.points
            return
        outcome.credits += call.price if reply.credits is None else reply.credits
        outcome.no_data += max(0, call.points - len(checked(reply, self.landing).quotes))
        key = f"{HISTORY}{end:{_STAMP}}-{start:{_STAMP}}-{digest((call.coins, self._series))}.json"
        coins = ",".join(map(str, call.coins))
        self.landing.land(key, reply.body, coins=coins, series=self._series)


def _covered(calls: list[HistoryCall]) -> Holes:
    covered: Holes = defaultdict(list)
    for call in calls:
        for coin in call.coins:
            covered[coin].append(call.span)
    return covered


def _touches(times: list[Span], span: Span) -> bool:
    place = bisect_left(times, span.end, key=lambda one: one.start)
    return place > 0 and times[place - 1].end > span.start


def _explain(outcome: Repaired) -> None:
    causes = {
        "the API has no data for them, and they will not be bought again": outcome.no_data,
        "the plan does not reach them": outcome.unreachable,
        "the credit budget is spent, and the rest is kept for live quotes": outcome.unaffordable,
    }
    for cause, count in causes.items():
        if count:
            say(f"{several(count, 'quote stays', 'quotes stay')} missing: {cause}.")
