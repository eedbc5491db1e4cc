"""A week of the starter's DAGs on their schedules, with the simulator's quotes and some mishaps."""

import random

import pytest

from tests.history.monitors.world import MONDAY, World
from weirline.history.change import Change
from weirline.history.monitors.clock import DAY, HOUR, MINUTE, WEEK
from weirline.history.monitors.layout import Node, Schedule
from weirline.history.record import NodeRun
from weirline.quotes import arrived, market
from weirline.quotes.parse import parse
from weirline.quotes.response import read

MARTS = ["fct_candle_hourly", "fct_candle_daily", "int_coin_latest", "dim_coin", "fct_gap"]
NODES = {
    "source.p.cmc.quote": Node("public.quote"),
    "model.p.quote": Node("dbt.quote", "incremental", ["source.p.cmc.quote"]),
    **{f"model.p.{n}": Node(f"dbt.{n}", "incremental", ["model.p.quote"]) for n in MARTS},
    "model.p.average": Node("dbt.average", "incremental", ["model.p.quote"]),
}
DAGS = {
    dag: Schedule([(cron, "UTC")], makes=makes)
    for dag, cron, makes in [
        ("price", "*/5 * * * *", ["load.public.quote", "model.p.quote"]),
        ("marts", "1 * * * *", [f"model.p.{name}" for name in MARTS]),
        ("repair", "0 3 * * *", ["model.p.quote"]),
        ("average", "0 0 * * *", ["model.p.average"]),
    ]
}


class Starter(World):
    def __init__(self, coins, start):
        super().__init__(start, NODES, DAGS)
        self.coins, self.periods = coins, {"hourly": set(), "daily": set()}
        self.touched = {"hourly": set(), "daily": set()}
        body = market.body(market.latest(list(range(1, coins + 1)), "USD", start))
        self.arrived = arrived.of(parse(read(body)).quotes)

    def quotes(self, dag, rows, **more):
        size = self.sizes["raw"] = self.sizes.get("raw", 0) + rows
        self.waiting += rows
        change = Change("public.quote", written=rows, added=rows, arrived=self.arrived, **more)
        self.ran(dag, [NodeRun("load.public.quote", "q", "success", rows=size, change=change)])
        self.touched["hourly"].add(self.now // HOUR)
        self.touched["daily"].add(self.now // DAY)

    def staged(self):
        new, self.waiting = self.waiting, 0
        return self.model("quote", self.sizes["raw"], written=new)

    def marts(self):
        nodes = [self.staged()]
        for period, touched in self.touched.items():
            self.periods[period] |= touched
            rows, written = (self.coins * len(each) for each in (self.periods[period], touched))
            nodes.append(self.model(f"fct_candle_{period}", rows, written=written))
            touched.clear()
        nodes.append(self.model("int_coin_latest", self.coins, written=self.coins))
        nodes.append(self.model("dim_coin", self.coins, is_whole=True))
        self.ran("marts", [*nodes, self.model("fct_gap", 0, is_whole=True)])


@pytest.mark.parametrize(("coins", "seed"), [(1, 1), (100, 2), (100, 3), (2000, 4)])
def test_a_week_sends_nothing(coins, seed):
    draw = random.Random(seed)
    start = MONDAY + draw.randrange(WEEK)
    starter = Starter(coins, start)
    while starter.now < start + WEEK:
        starter.wait(5 * MINUTE)
        tick, luck = starter.now, draw.random()
        starter.now += draw.randrange(60)
        if luck > 0.005:  # A run is sometimes missed, and a few coins have no new price.
            starter.quotes("price", coins - draw.randrange(coins // 20 + 1))
            if tick % HOUR == 0 and luck < 0.3:  # The marts reach the new quotes first.
                starter.marts()
            starter.ran("price", [starter.staged()], task="dbt")
        if tick % HOUR == 0 and not 0.005 < luck < 0.3 and starter.sizes:
            starter.marts()
        if tick % DAY == 3 * HOUR:
            starter.quotes("repair", coins * draw.randrange(4), intent="backfill")
            starter.ran("repair", [starter.staged()])
        if tick % DAY == 0:
            days = (tick - start) // DAY + 1
            starter.ran("average", [starter.model("average", coins * days, written=coins)])
        if tick % (10 * MINUTE) == 0:
            starter.look()
    assert starter.subjects == []
    starter.wait(5 * MINUTE)
    starter.now += HOUR
    assert starter.look() == [("public.quote", "stale")]
