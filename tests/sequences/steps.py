"""What a person does to a run that has ended: an edit, and then one thing in Airflow's UI."""

import random
from dataclasses import dataclass

from tests.fixtures import dag_runs
from weirline.operate import rest

START, START_ANEW = "start", "delete the run and use its id again"
CLEAR, CLEAR_FAILED, CLEAR_RUN = "clear", "clear the failed tasks", "clear the run"
DOWNSTREAM, UPSTREAM = "clear with downstream", "clear with upstream"
MARK, MARK_RUN = "mark", "mark the run"
WEIGHTS = {CLEAR_FAILED: 7, DOWNSTREAM: 6, CLEAR: 3, UPSTREAM: 1, CLEAR_RUN: 1}
WEIGHTS |= {MARK: 3, MARK_RUN: 1, START_ANEW: 1}


@dataclass(frozen=True)
class Step:
    action: str
    tasks: tuple = ()
    state: str | None = None  # of a mark
    must_mend: bool = False  # Every task must have passed after it.

    def take(self, run):
        if self.action == START_ANEW:
            rest.call("DELETE", dag_runs.route(run))
        if self.action in (START, START_ANEW):
            dag_runs.start(*run)
        elif self.action == MARK:
            dag_runs.mark(run, *self.tasks, self.state)
        elif self.action == MARK_RUN:
            dag_runs.mark_run(run, self.state)
        else:
            ways = {"downstream": DOWNSTREAM, "upstream": UPSTREAM, "only_failed": CLEAR_FAILED}
            dag_runs.clear(run, *self.tasks, **{k: self.action == way for k, way in ways.items()})


def draw(pipeline, states, chance: random.Random):
    """Edit the pipeline, and give the step that follows. `states` are its tasks'."""
    broken = [model for model in pipeline.models if model.fault]
    edited = chance.choice(broken if broken and chance.random() < 0.8 else pipeline.models)
    edited.set_fault(None if edited.fault else chance.choice(edited.possible_faults()))
    pipeline.load_is_broken &= chance.random() < 0.3
    (action,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
    task = edited.task if chance.random() < 0.6 else chance.choice(sorted(states))
    if action == MARK:
        task = chance.choice([id for id in sorted(states) if states[id] == "failed"] + [task])
        return Step(MARK, (task,), "failed" if states[task] == "success" else "success")
    if action == MARK_RUN:
        return Step(MARK_RUN, state=chance.choice(["success", "failed"]))
    return Step(action, (task,) if action in (CLEAR, DOWNSTREAM, UPSTREAM) else ())


def mend_all(pipeline, states, unproved, chance: random.Random):
    """The last step: clear whatever is not known to be right, with what follows it."""
    for model in (model for model in pipeline.models if model.fault):
        model.set_fault(None)
    pipeline.load_is_broken = False
    doubted = {id for id, state in states.items() if state != "success"} | unproved
    doubted |= {id.removesuffix(".test") for id in doubted}
    if chance.random() < 0.7:  # The models' own tasks can mend a build task that has failed.
        doubted -= {
            id for id in states if id.endswith(".build") and states[id] == "failed"
        } - unproved
    return Step(DOWNSTREAM, tuple(sorted(doubted or [pipeline.models[0].task])), must_mend=True)
