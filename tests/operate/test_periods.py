from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from weirline.errors import BadInput
from weirline.operate import periods

NOW = datetime(2026, 6, 10, 12, 7, tzinfo=UTC)


def period(text, schedule="0 0 * * *", zone="UTC", hours=24):
    dag = {
        "timezone": zone,
        "timetable_summary": schedule,
        "next_dagrun_data_interval_start": NOW.isoformat() if schedule else None,
        "next_dagrun_data_interval_end": (NOW + timedelta(hours=hours)).isoformat(),
    }
    found = periods.period(text, dag, NOW)
    return [at and f"{at.astimezone(UTC):%m-%d %R}" for at in (found.start, found.end)]


@pytest.mark.parametrize(
    "text",
    [
        *("2026-06-09", " 2026-06-09\r\n", "20260609", "2026/06/09", "2026-6-9", "Yesterday"),
        *("2026-06-09T00:00:00+00:00", "2026-06-09t13:30z", "2026-06-09 13:30:05.5 UTC"),
        "2026-06-10T01:00+02:00",
    ],
)
def test_each_spelling_of_a_day_gives_that_days_interval(text):
    assert period(text) == ["06-09 00:00", "06-10 00:00"]


@pytest.mark.parametrize(
    ("text", "schedule", "expected"),
    [
        ("2026-06-01", "0 6 * * *", ["06-01 06:00", "06-02 06:00"]),
        ("2026-06-01T05:00", "0 6 * * *", ["05-31 06:00", "06-01 06:00"]),
        ("2026-06-03", "0 0 * * 1", ["06-01 00:00", "06-08 00:00"]),
        ("2026-06-01T10:03", "*/5 * * * *", ["06-01 10:00", "06-01 10:05"]),
        ("2026-06-01T10:05:00.2", "*/5 * * * *", ["06-01 10:05", "06-01 10:10"]),
        ("today", "0 18 * * *", ["06-09 18:00", "06-10 18:00"]),
        ("2026-06-01", "1 day, 0:00:00", ["06-01 00:00", "06-02 00:00"]),
        ("2026-06-01T10:03", None, ["06-01 10:03", None]),
    ],
)
def test_the_period_is_the_scheduled_runs(text, schedule, expected):
    assert period(text, schedule) == expected


def test_a_timetable_with_no_intervals_is_given_none():
    assert period("2026-06-01", "0 6 * * *", hours=0) == ["06-01 06:00", None]


def test_a_day_is_the_dags_own_even_when_its_clocks_change():
    assert period("2026-03-29", zone="Europe/Berlin") == ["03-28 23:00", "03-29 22:00"]
    fixed = 'FixedTimezone(20700, name="+05:45")'
    assert period("2026-06-02", zone=fixed) == ["06-01 18:15", "06-02 18:15"]


@pytest.mark.parametrize("text", ["", "06/09/2026", "2026-02-30", "soon", "2026-06-11"])
def test_an_unclear_or_future_date_is_refused(text):
    with pytest.raises(BadInput, match=r"year first|future"):
        period(text)


@given(st.text("0123456789-/T:+Z ", max_size=26) | st.datetimes().map(str))
def test_any_text_gives_a_period_that_has_begun_or_a_refusal(text):
    dag = {"timezone": "Asia/Tokyo", "timetable_summary": "0 6 * * *"}
    dag |= dict.fromkeys(f"next_dagrun_data_interval_{edge}" for edge in ("start", "end"))
    try:
        assert periods.period(text, dag, NOW).start <= NOW
    except BadInput as refusal:
        assert "date" in str(refusal)


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("2026-06-01", "2026-06-03", ["06-01 06:00", "06-03 23:59"]),
        ("2026-06-01T07:00", "2026-06-01T08:00", ["06-01 06:00", "06-01 08:00"]),
        ("yesterday", "2030-01-01", ["06-09 06:00", "06-10 05:59"]),
        ("today", "today", "has ended"),
        ("2026-06-03", "2026-06-02", "is after"),
        ("2026-06-01", "soon", "--to 'soon' is not a date"),
    ],
)
def test_a_range_holds_both_of_its_days(first, last, expected):
    dag = {"timezone": "UTC", "timetable_summary": "0 6 * * *", "timetable_periodic": True}
    dag |= dict.fromkeys(f"next_dagrun_data_interval_{edge}" for edge in ("start", "end"))
    if isinstance(expected, str):
        with pytest.raises(BadInput, match=expected):
            periods.span(first, last, dag, NOW)
    else:
        assert [f"{at:%m-%d %R}" for at in periods.span(first, last, dag, NOW)] == expected
