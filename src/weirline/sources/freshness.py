"""The metric that each feed's runs publish, and the alarm that the stack sets on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import boto3
from botocore.config import Config as ClientConfig
from botocore.exceptions import BotoCoreError, ClientError

from weirline.config import Config, Feed
from weirline.progress import say, several
from weirline.sources import cron_times

NAMESPACE = "Weirline"
_HOUR, _DAY = 3600, 24 * 3600


@dataclass(frozen=True)
class Alarm:
    """It fires when the metric's minimum over `period` reaches `threshold`, or is missing."""

    name: str
    description: str
    metric: str
    dimensions: dict[str, str]  # besides Environment
    period: int
    threshold: int


def alarms(config: Config, env: str) -> Iterator[Alarm]:
    for feed in config.feeds(env):
        if period := quiet_seconds(feed.schedule):
            seconds = int(feed.fresh_within.total_seconds()) if feed.fresh_within else period
            name = f"source-{feed.name}" if feed.dimensions else feed.name
            description = (
                f"No fresh data has come from {feed.name} for {several(seconds // 60, 'minute')}. "
                "Run `weirline status`."
            )
            dimensions = dict(feed.dimensions)
            yield Alarm(f"no-fresh-{name}", description, feed.metric, dimensions, period, seconds)


def quiet_seconds(cron: str) -> int | None:
    """How long without a run means trouble. None if no alarm can look so far back."""
    longest = max(300, int(cron_times.longest_wait(cron).total_seconds()))
    if longest <= _HOUR // 3:
        return 3 * longest
    # CloudWatch looks back for more than a day only in whole hours.
    seconds = (longest // _HOUR + 2) * _HOUR
    return seconds if seconds <= 7 * _DAY else None


def publish(environment: str, feed: Feed, age: timedelta) -> None:
    """Feed the alarm. The work is done, so a failure here only warns."""
    brief = ClientConfig(connect_timeout=5, read_timeout=5, retries={"total_max_attempts": 2})
    pairs = (("Environment", environment), *feed.dimensions)
    datum: Any = {
        "MetricName": feed.metric,
        "Dimensions": [{"Name": name, "Value": value} for name, value in pairs],
        "Value": max(0, age.total_seconds()),
    }
    try:
        cloudwatch = boto3.client("cloudwatch", config=brief)
        cloudwatch.put_metric_data(Namespace=NAMESPACE, MetricData=[datum])
    except (BotoCoreError, ClientError) as error:
        say(f"The metric {feed.metric} was not published, so its alarm may fire: {error}")
