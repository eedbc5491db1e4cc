"""What calls cost in CoinMarketCap's credits, and what a plan has room for."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from weirline.config import Quotes
from weirline.errors import WeirlineError
from weirline.quotes.response import Response
from weirline.sources.cron_times import ceiling, runs

FREE_PLAN = 15_000
POINTS_PER_CREDIT = 100
# Live collection also pays for the odd manual run, and for a response that came cut off.
RESERVE = 1.02

_MONTH = datetime(2024, 1, 1), datetime(2024, 2, 1)  # 31 days
_SCHEDULES = (
    *(f"*/{minutes} * * * *" for minutes in (2, 5, 10, 15, 20, 30)),
    "0 * * * *",
    *(f"0 */{hours} * * *" for hours in (2, 3, 4, 6, 8, 12)),
    "0 0 * * *",
)


@dataclass(frozen=True)
class Usage:
    """A key's plan, as /v1/key/info gives it."""

    limit: int
    used: int
    left: int
    used_today: int | None
    left_today: int | None  # only some plans have a daily limit
    resets_at: datetime
    per_minute: int

    @classmethod
    def of(cls, response: Response) -> Self:
        try:
            plan, usage = response.data["plan"], response.data["usage"]
            month, day = usage["current_month"], usage.get("current_day") or {}
            reset = datetime.fromisoformat(plan["credit_limit_monthly_reset_timestamp"])
            today = [day.get(f"credits_{name}") for name in ("used", "left")]
            used_today, left_today = (None if count is None else int(count) for count in today)
            return cls(
                limit=int(plan["credit_limit_monthly"]),
                used=int(month["credits_used"]),
                left=int(month["credits_left"]),
                used_today=used_today,
                left_today=left_today,
                resets_at=reset.astimezone(UTC).replace(tzinfo=None),
                per_minute=max(1, int(plan["rate_limit_minute"])),
            )
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise WeirlineError(
                f"CoinMarketCap's /v1/key/info did not give the plan's limits ({error!r})."
            ) from None


@dataclass(frozen=True)
class Budget:
    """Whether a schedule fits a plan for a month of 31 days."""

    needed: int
    limit: int
    schedule: str | None  # the most frequent one that fits, if this one does not

    @property
    def fits(self) -> bool:
        return self.needed <= self.limit

    @property
    def detail(self) -> str:
        needs = f"The schedule needs {self.needed:,} of the plan's {self.limit:,} credits a month."
        if self.fits:
            return needs
        if self.schedule:
            return f'{needs} Set schedule = "{self.schedule}", or list fewer coins.'
        return f"{needs} Even a daily run would not fit: list fewer coins, or take a larger plan."


def price(points: int) -> int:
    """The credits for one call that returns this many quotes, latest or historical."""
    return math.ceil(points / POINTS_PER_CREDIT)


def budget(quotes: Quotes, monthly_limit: int = FREE_PLAN) -> Budget:
    def needs(cron: str) -> int:
        return runs(cron, *_MONTH) * price(len(quotes.coins))

    needed = needs(quotes.schedule)
    fitting = (cron for cron in _SCHEDULES if needs(cron) <= monthly_limit)
    return Budget(needed, monthly_limit, next(fitting, None) if needed > monthly_limit else None)


def spare(quotes: Quotes, usage: Usage, now: datetime) -> int:
    """The credits that live collection will not need before the plan resets."""

    def beyond_live(left: int, until: datetime) -> int:
        live = runs(quotes.schedule, now, until) * price(len(quotes.coins))
        return max(0, left - math.ceil(live * RESERVE))

    month = beyond_live(usage.left, usage.resets_at)
    if usage.left_today is None:
        return month
    return min(month, beyond_live(usage.left_today, ceiling(now, timedelta(days=1))))
