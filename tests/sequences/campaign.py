"""Take several sequences through their steps together, on one laptop stack."""

import random
import time
import uuid

from tests.fixtures import dag_runs
from tests.fixtures.dbt import until
from tests.sequences import pipelines, steps
from tests.sequences.judge import Judge
from tests.sequences.screens import Onlooker
from weirline.operate import dags, rest


class Sequence:
    def __init__(self, pipeline, script):
        """`script` is a generator of steps. It is given the judge, and may edit the pipeline."""
        self.pipeline, self.judge = pipeline, Judge(pipeline)
        self.run = pipeline.name, f"test-{uuid.uuid4().hex[:8]}"
        self.steps = script(self.judge)
        self.story, self.wrongs = [], []

    def take(self, step):
        if self.pipeline.has_load:
            dag_runs.set_variable(self.pipeline.name, "broken" * self.pipeline.load_is_broken)
        dags.current(self.pipeline.name)
        self.step, self.began = step, time.time()
        step.take(self.run)

    def has_ended(self):
        return rest.call("GET", dag_runs.route(self.run))["state"] in ("success", "failed")

    def look(self, onlooker):
        screens = onlooker.look(self.run)
        faults = {model.name: model.fault for model in self.pipeline.models if model.fault}
        red = {id: task.state for id, task in screens.tasks.items() if task.state != "success"}
        self.story.append(f"With {faults}: {self.step}\n    {screens.state}, {red}")
        self.wrongs += self.judge.wrongs(self.step, self.began, screens)

    def __str__(self):
        return "\n  ".join([f"{self.run}: {self.pipeline.per_task}", *self.story, *self.wrongs])


def generated(seed, length):
    chance = random.Random(seed)
    pipeline = pipelines.draw(f"seed{seed}", chance)

    def script(judge):
        def states():
            return {id: task.state for id, task in judge.before.tasks.items()}

        yield steps.Step(steps.START)
        for _ in range(length - 2):
            yield steps.draw(pipeline, states(), chance)
        yield steps.mend_all(pipeline, states(), judge.doubted(), chance)

    return Sequence(pipeline, script)


def play(laptop, sequences):
    """Each sequence goes on until its script ends, or something is wrong."""
    onlooker = Onlooker(laptop)
    with laptop.changed():
        laptop.write({"dbt/models/sequence_log.sql": pipelines.LOG_MODEL})
        laptop.cli("dbt", "run", "--select", "sequence_log")
        while taken := {
            s: step for s in sequences if not s.wrongs and (step := next(s.steps, None))
        }:
            for sequence in taken:
                laptop.write(sequence.pipeline.files())
            laptop.sync()
            for sequence, step in taken.items():
                sequence.take(step)
            for sequence in taken:
                until(sequence.has_ended, 900, pause=1)
            time.sleep(0.5)  # The scheduler stores a run's state from another thread.
            for sequence in taken:
                sequence.look(onlooker)
    return sequences
