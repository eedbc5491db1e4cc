"""Generated teams: ordinary weeks send nothing, and one fault after them sends one message."""

import math
import os
import random

import pytest

from tests.history.monitors.world import COLUMNS, MONDAY, World
from weirline.history.monitors.clock import DAY, HOUR, MINUTE, WEEK, is_weekend
from weirline.history.monitors.layout import Schedule

SEEDS = range(int(os.environ.get("WEIRLINE_SEEDS", 40)))
FAULTS = {
    "halved": "raw.orders: an unusual number of rows",
    "doubled": "raw.orders: an unusual number of rows",
    "nothing": "raw.orders: an unusual number of rows",
    "emptied": "raw.orders: empty values",
    "gone": "raw.orders: a changed column",
    "retyped": "raw.orders: a changed column",
    "filtered": "dbt.orders: an unusual number of rows",
    "load paused": "raw.orders: stale",
    "build paused": "dbt.stg: stale",
}
CRONS = {30 * MINUTE: "*/30 * * * *", HOUR: "0 * * * *", 6 * HOUR: "0 */6 * * *", DAY: "0 0 * * *"}


class Team:
    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.step = draw.choice(list(CRONS))
        self.trigger = draw.choice(["scheduled", "asset_triggered"])
        timed = Schedule(crons=[(CRONS[self.step], "UTC")])
        dags = {"load": timed, "build": timed if self.trigger == "scheduled" else Schedule()}
        self.world = World(MONDAY + draw.randrange(7) * DAY, dags=dags)
        self.began, self.size = self.world.now, draw.choice([500, 20_000, 3_000_000])
        self.noise, self.growth = draw.uniform(0, 0.06), draw.uniform(-0.01, 0.03)
        self.night, self.weekend = draw.choice([0, 0.3, 1]), draw.choice([1, 1, 0.6, 0.2])
        self.empty, self.is_file = draw.choice([0, 0.02, 0.5]), draw.random() < 0.5

    def rows(self):
        now = self.world.now
        hour = self.night * math.sin(now % DAY / DAY * math.tau)
        growth = self.growth * (now - self.began) / DAY
        week = self.weekend if is_weekend(now) else 1
        return round(self.size * week * math.exp(hour + growth + self.draw.gauss(0, self.noise)))

    def turn(self, fault=None, event=None):
        world, draw = self.world, self.draw
        world.wait(self.step)
        world.now += draw.randrange(240)
        rows = round(self.rows() * {"halved": 0.5, "doubled": 2, "nothing": 0}.get(fault, 1))
        spread = math.sqrt(rows * self.empty * (1 - self.empty))
        empty = rows if fault == "emptied" else max(0, round(draw.gauss(rows * self.empty, spread)))
        types = {"gone": {"id": "number"}, "retyped": COLUMNS | {"id": "text"}}.get(fault, COLUMNS)
        if event == "backfill":
            world.load(rows * 50, intent="backfill", kind="backfill")
        if fault != "load paused":
            world.load(rows, types=types, empty={"email": empty}, declared=self.is_file)
        if event == "edit":
            world.definition += "'"
        waits = fault == "load paused" and self.trigger != "scheduled"
        if fault != "build paused" and not waits:
            intent = event if event == "full refresh" else None
            world.build(self.trigger, 0.5 if fault == "filtered" else 1, intent)
        world.look()


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinary_weeks_send_nothing_and_a_fault_sends_one_message(seed):
    team = Team(seed)
    world, turns = team.world, 3 * WEEK // team.step
    events = {team.draw.randrange(turns - 8): e for e in ("backfill", "edit", "full refresh")}
    for turn in range(turns):
        team.turn(event=events.get(turn))
    assert world.subjects == []
    fault = team.draw.choice(list(FAULTS))
    for _ in range(4):
        team.turn(fault)
    assert world.subjects == [FAULTS[fault]], fault
