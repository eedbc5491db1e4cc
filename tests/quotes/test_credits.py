from datetime import datetime, timedelta

import pytest
from croniter import croniter_range

from tests.quotes.bodies import envelope
from weirline.config import Quotes
from weirline.errors import WeirlineError
from weirline.quotes import credits, response, schedule
from weirline.quotes.credits import Usage
from weirline.sources.cron_times import times

NOW = datetime(2026, 3, 31)


def coins(count, **settings):
    return Quotes(coins=tuple(range(1, count + 1)), **settings)


def usage(left, left_today=None, days=1):
    return Usage(15_000, 0, left, None, left_today, NOW + timedelta(days=days), 50)


def test_a_hundred_coins_every_five_minutes_fit_the_free_plan():
    budget = credits.budget(coins(100))
    assert (budget.needed, budget.fits, budget.schedule) == (8_928, True, None)


@pytest.mark.parametrize(("count", "fitting"), [(101, "*/10 * * * *"), (5_000, "0 */3 * * *")])
def test_a_schedule_that_overspends_is_given_one_that_fits(count, fitting):
    budget = credits.budget(coins(count))
    assert not budget.fits and fitting in budget.detail
    assert credits.budget(coins(count, schedule=budget.schedule)).fits


def test_it_says_when_no_schedule_fits():
    assert "fewer coins" in credits.budget(coins(5_000), monthly_limit=100).detail


def test_spare_credits_leave_live_collection_its_share_of_the_month_and_the_day():
    assert credits.spare(coins(1), usage(1_000), NOW) == 1_000 - 294  # 288 runs and 2%
    assert credits.spare(coins(101), usage(500), NOW) == 0
    afternoon = NOW + timedelta(hours=12)
    assert credits.spare(coins(1), usage(9_000, 200, days=2), afternoon) == 200 - 147


def test_key_info_of_another_shape_is_an_error_with_no_traceback():
    with pytest.raises(WeirlineError, match="plan's limits"):
        Usage.of(response.read(envelope([])))


@pytest.mark.parametrize("cron", ["*/7 * * * *", "@hourly", "30 9-17 * * mon-fri", "0 0 1,15 * 3"])
def test_firings_agree_with_croniter(cron):
    start, end = datetime(2026, 3, 1, 0, 0, 1), datetime(2026, 3, 20, 9, 29, 59)
    assert times(cron, start, end) == list(croniter_range(start, end, cron))


@pytest.mark.parametrize(
    ("cron", "interval"), [("* * * * *", "5m"), ("*/20 * * * *", "15m"), ("@daily", "24h")]
)
def test_history_is_bought_at_the_schedules_own_spacing(cron, interval):
    assert schedule.interval(cron) == interval
