"""Whether a DAG run was asked for to fill in the past, as far as its id and its date show."""

import re
from datetime import UTC, datetime

# `weirline run` puts the time in the id, and dates the run then unless it is given --date.
_BY_HAND = re.compile(r"cli__(\d{8}T\d{6})_")


def is_backfill(run_id: str, logical_date: datetime | None) -> bool:
    if logical_date and (by_hand := _BY_HAND.match(run_id)):
        return by_hand[1] != f"{logical_date.astimezone(UTC):%Y%m%dT%H%M%S}"
    return run_id.startswith("backfill__")
