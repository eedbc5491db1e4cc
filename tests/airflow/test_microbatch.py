# ruff: noqa: F811
import re
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowException, AirflowFailException
from hypothesis import given
from hypothesis import strategies as st

from tests.airflow.test_operators import Task
from tests.dbt_project.project import Project, quote
from tests.fixtures.dbt import project, worker  # noqa: F401
from weirline import dates
from weirline.airflow import DbtRebuildOperator
from weirline.airflow.microbatch import SIZES, periods
from weirline.errors import BadInput

EVENTS = "{{ config(event_time='at') }} select * from public.events"
DAILY = """
{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='at',
          batch_size='day', begin='2024-02-26') }}
select at, 12 / divisor as amount from {{ ref('events') }}
"""


class Rebuild(Task):
    """Each `execute` is a further try, with the state that Airflow keeps between tries."""

    def __init__(self, project, state=None, **arguments):
        super().__init__(DbtRebuildOperator, project, **arguments)
        self.state = {} if state is None else state
        store = SimpleNamespace(get=self.state.get, set=self.state.__setitem__)
        self.context["task_state_store"] = store

    def batches(self):
        self.lines.clear()
        self.execute()
        return re.findall(r"START batch (\S+)", self.log)


@pytest.fixture
def events(project, warehouse):
    warehouse.query("create table public.events (at timestamp, divisor int)")
    warehouse.query(
        "insert into public.events values"
        " ('2024-02-26 00:00', 1), ('2024-02-27 23:59', 2), ('2024-02-28', 0), ('2024-02-29', 4)"
    )
    project.models(events=EVENTS.replace("config(", "config(materialized='view', "), daily=DAILY)
    project.run("run", select=("events",)).check()


def amounts(warehouse):
    return [amount for (amount,) in warehouse.query("select amount from dbt.daily order by at")]


def test_a_failed_rebuild_names_its_period_and_the_next_try_goes_on_from_there(
    project, warehouse, events
):
    warehouse.query("create table dbt.daily as select 'another shape'::varchar as amount")
    task = Rebuild(project, select="daily", full_refresh=True)
    with pytest.raises(AirflowException, match=r"(?s)Period 3 of 4, from 2024-02-28.*by zero"):
        task.execute()
    assert amounts(warehouse) == [12, 6]
    failed = dict(task.state)

    warehouse.query("update public.events set divisor = 3 where divisor = 0")
    assert task.batches() == ["2024-02-28", "2024-02-29"]
    assert amounts(warehouse) == [12, 6, 4, 3]

    # After a success, or with other arguments, nothing is taken as done.
    assert len(task.batches()) == 4
    other = Rebuild(project, failed, select="daily", start="2024-02-27", end="{{ ds }}")
    assert other.batches() == ["2024-02-27", "2024-02-28", "2024-02-29"]
    assert amounts(warehouse) == [12, 6, 4, 3]


def test_what_cannot_be_rebuilt_by_period_is_refused_and_not_retried(project, events):
    for arguments, cause in (
        ({"select": "+daily"}, "the selection has events"),
        ({"select": "dayly"}, "dayly"),
        ({"select": "daily", "period": "week"}, "period must be one of"),
        ({"select": "daily", "start": "1 March"}, "is not a date"),
        ({"select": "daily", "end": "2020-01-01"}, "not before end"),
    ):
        with pytest.raises(AirflowFailException, match=cause):
            Rebuild(project, **arguments).execute()


def test_the_candles_are_rebuilt_by_month_and_quotes_not_yet_seen_still_arrive(project, warehouse):
    marts, month = Project(warehouse), 31 * 24 * 60
    marts.load(quote(-month, 10), quote(0, 20))
    marts.marts()
    warehouse.query("update dbt.fct_candle_hourly set high = 99")
    marts.load(quote(5 - month, 11))
    marts.load(quote(5, 21))
    marts.dbt("run", "quote")

    Rebuild(
        marts,
        select="config.incremental_strategy:microbatch",
        vars={"by_period": True},
        start="2026-03-05",
        end="2026-03-06",
    ).execute()
    assert marts.rows("fct_candle_hourly", "low, high") == [(10, 99), (20, 20)]

    marts.marts()
    assert marts.rows("fct_candle_daily", "low, high") == [(10, 11), (20, 21)]


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2100, 1, 1)),
    st.timedeltas(timedelta(microseconds=1), timedelta(days=100)),
    st.sampled_from(SIZES),
)
def test_periods_cover_the_span_with_no_hole_and_none_to_spare(start, length, size):
    spans = periods(start, start + length, size)
    assert spans[0][0] <= start < spans[0][1]
    assert spans[-1][0] < start + length <= spans[-1][1]
    assert [end for _, end in spans[:-1]] == [begin for begin, _ in spans[1:]]
    named = {"hour": "%Y%m%d%H", "day": "%Y%m%d", "month": "%Y%m", "year": "%Y"}[size]
    tick = timedelta(microseconds=1)
    for begin, end in spans[:3]:
        assert f"{begin - tick:{named}}" < f"{begin:{named}}" == f"{end - tick:{named}}"


def test_times_become_utc_and_too_many_periods_are_refused():
    midnight = datetime(2026, 3, 1)
    for given_as in (date(2026, 3, 1), " 2026-03-01T05:45+05:45", midnight.replace(tzinfo=UTC)):
        assert dates.parse(given_as, "start").utc == midnight
    with pytest.raises(BadInput, match="more than 20,000 periods"):
        periods(datetime(1, 1, 1), midnight, "hour")
