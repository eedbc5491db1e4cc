"""Keep the DAGs and the loads running, aim faults at them, let the stack recover, and check it."""

import random
import threading
import time
from collections import Counter

from tests.chaos import application, checks, loads
from tests.chaos.arena import GROUP, PIPELINE, wait_for
from tests.chaos.faults import FAULTS, OF_A_DATABASE, OF_TEST_FIRST
from tests.chaos.outside import persistently
from weirline.progress import say

WORK = (PIPELINE, GROUP, *loads.TABLES)
PATIENCE = 420  # seconds for a run to end after the last fault
MISSES = 40  # faults in a row with nothing to hit


class Traffic:
    """One run of each kind at a time. Each is checked before the next can mend what it left."""

    def __init__(self, arena):
        self.arena, self.active = arena, {}
        self.ends, self.false_green = Counter(), []
        self.work = (*WORK, application.DAG_ID) if arena.application else WORK

    def start(self, work=None):
        for dag_id in set(work or self.work) - self.active.keys():
            self.active[dag_id] = self.arena.trigger(dag_id)

    def collect(self):
        """Check the runs that have ended. True when none is left."""
        for dag_id, run_id in list(self.active.items()):
            if (state := self.arena.state_of(dag_id, run_id)) in ("success", "failed"):
                green = state == "success"
                self.false_green += persistently(checks.undone, self.arena, dag_id, run_id, green)
                self.ends[state] += 1
                del self.active[dag_id]
        time.sleep(0.25)
        return not self.active

    def round(self, patience, work=None):
        """Run each once, and say whether all passed."""
        before = self.ends["success"]
        self.start(work)
        wait_for(self.collect, patience)
        return self.ends["success"] == before + len(work or self.work)


def storm(arena, seed, count, names=tuple(FAULTS), patience=PATIENCE):
    """Return the number of faults that hit, and what each check found."""
    traffic = Traffic(arena)
    assert traffic.round(patience), "the DAGs fail before any fault"
    names = [name for name in names if arena.own_disk or name != "fill the disk"]
    if arena.mending:
        arena.mending.start()
        names += 2 * list(OF_TEST_FIRST)
    names += 2 * list(OF_A_DATABASE) if arena.application else []
    hit = []
    aiming = threading.Thread(target=_aim, args=(arena, seed, count, names, hit), daemon=True)
    aiming.start()
    while aiming.is_alive():
        traffic.start()
        traffic.collect()
    for relay in (arena.s3, arena.api):
        relay.spoil(None, 0)
    say("Letting the stack recover")
    shown = {"unpublished": arena.mending.finish()} if arena.mending else {}
    return {"faults": len(hit)} | findings(traffic, patience) | shown


def findings(traffic, patience):
    arena = traffic.arena
    wait_for(traffic.collect, patience)
    # A change of graph may be on its way to Airflow still, which rightly fails one more run.
    recovered = not traffic.active and (traffic.round(patience) or traffic.round(patience))
    # The run that a killed `weirline load` had started may still be under way.
    wait_for(lambda: not checks.stuck(arena), patience if recovered else 0)
    # Not a second look after a clean one: a worker may parse a release at any time.
    clean = wait_for(lambda: not persistently(checks.left_over, arena), min(patience, 45))
    say(f"{traffic.ends['success']} runs passed and {traffic.ends['failed']} failed")
    return {
        "lost": checks.lost(arena) + checks.unloaded(arena),
        "duplicated": checks.duplicated(arena),
        "false_green": traffic.false_green,
        "stuck": checks.stuck(arena) or ([] if recovered else ["the DAGs no longer pass"]),
        "leaks": ([] if clean else checks.left_over(arena)) + checks.exposed(arena),
    }


def _aim(arena, seed, count, names, hit):
    """Deal from a shuffled deck, so that every kind of fault comes round."""
    draw, deck, misses = random.Random(seed), [], 0
    while len(hit) < count and misses < MISSES:
        deck = deck or draw.sample(names, len(names))
        name = deck.pop()
        if persistently((FAULTS | OF_TEST_FIRST | OF_A_DATABASE)[name], arena, draw):
            hit.append(name)
            misses = 0
            say(f"{time.strftime('%T')} fault {len(hit)} of {count}: {name}")
            time.sleep(draw.uniform(0, 3))
        else:
            misses += 1
            deck.insert(0, name)
