"""What should be shown, from what the person did and what the warehouse's log says has run."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from tests.sequences import steps

FAILED = ("failed", "upstream_failed")
CLOSE = 0.02  # seconds, since times are rounded
# A node's end is its start line's time plus its duration, which dbt begins to count a little later.
ENDS_EARLY = 0.25  # seconds at most, on a busy machine. Two builds of a model are further apart.


@dataclass
class Attempt:
    at: float
    passed: bool
    edit: int  # for a test, its argument


class Judge:
    """Its methods yield what is wrong. A node is named as its task is, without the group."""

    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.before = None  # the screens after the last step
        self.marked = set()  # the tasks whose state a person has set
        self.since = 0.0  # when the run was made
        self.inputs = {}  # for the task of each node, those that it directly waits for
        for model in pipeline.models:
            self.inputs[model.task] = [p.task + ".test" * p.is_tested for p in model.parents]
            self.inputs |= {f"{model.task}.test": [model.task]} if model.is_tested else {}

    def wrongs(self, step, began, now):
        if step.action in (steps.START, steps.START_ANEW):
            self.before, self.marked, self.since = None, set(), began
        old = self.before.tasks if self.before else {}
        cleared = {id for id, task in now.tasks.items() if id not in old or task.id != old[id].id}
        self.failed_builds = {
            id for id in old if id.endswith(".build") and old[id].state == "failed"
        }
        self.marked -= cleared
        if step.action == steps.MARK:
            self.marked |= set(step.tasks)
        self.now, self.attempts = now, _attempts(self.inputs, now.log, self.since)
        for id in self.inputs:
            if id in cleared - self.marked:
                yield from self._of_new_try(id, began)
            elif (
                self._follows(id)
                and (old[id].state, now.tasks[id].state) == ("success", "failed")
                and id not in self.marked
            ):
                yield from self._of_new_try(id, began)  # The build task ran its node again.
            elif id not in self.marked and now.tasks[id] != old[id]:
                yield f"{id} was not cleared, but went from {old[id]} to {now.tasks[id]}"
        yield from self._of_times()
        for group, apart in self.pipeline.per_task.items():
            if not apart and f"{group}.verdict" not in self.marked:
                yield from self._of_verdict(group, cleared)
        if step.must_mend and {task.state for task in now.tasks.values()} != {"success"}:
            yield "All was mended and cleared, but not every task has passed"
        yield from self._of_events()
        yield from self._of_history()
        self.before = now

    def doubted(self):
        """The tasks whose green state a person could not trust."""
        return self.marked | {id for id in self.inputs if not self._is_proved(id)}

    def _of_new_try(self, id, began):
        task, ran = self.now.tasks[id], [each for each in self.attempts[id] if each.at > began]
        if self._cannot_log(id):
            return
        if not ran:
            if task.state not in self._states_if_not_run(id):
                yield f"{id} did not run, but shows {task.state}"
            # Airflow leaves an ordinary task the time of its last try.
            kept = not self._follows(id) and self.before and self.before.tasks[id].seconds
            if task.seconds and task.seconds != kept:
                yield f"{id} did not run, but shows {task.seconds} s"
        elif task.state != ("success" if ran[-1].passed else "failed"):
            yield f"{id} shows {task.state} of {ran[-1]}"
        elif not (task.start and task.start - CLOSE <= ran[-1].at <= task.end + CLOSE):
            yield f"{id} ran at {ran[-1].at}, but shows {task}"
        elif self._follows(id) and (results := self._results(id)):
            start, seconds = _started(results[0]), results[0]["seconds"]
            if abs(task.start - start) > CLOSE or abs(task.seconds - seconds) > CLOSE:
                yield f"{id} shows {task}, but dbt took {seconds} s from {start}"

    def _states_if_not_run(self, id):
        group = id.partition(".")[0]
        if self._follows(id) and f"{group}.build" in self.marked:
            return FAILED  # A build task that was marked may have no result to follow.
        outside = [other for other in self.now.tasks if self._is_before(other, group)]
        is_held = any(self.now.tasks[other].state != "success" for other in outside) or any(
            self.now.tasks[other].state != "success" or not self._has_passed(other)
            for other in self._upstream(id)
        )
        build = self.now.tasks.get(f"{group}.build")
        return (
            ["upstream_failed"] if is_held or (build and build.state == "upstream_failed") else []
        )

    def _of_times(self):
        for id, task in self.now.tasks.items():
            if task.start and task.end and abs(task.end - task.start - task.seconds) > CLOSE:
                yield f"The times of {id} disagree: {task}"
            has_run = self.attempts.get(id) or (id in self.inputs and self._cannot_log(id))
            if self._follows(id) and not has_run and (task.start or task.seconds):
                yield f"dbt has never run {id}, but it shows {task}"

    def _of_verdict(self, group, cleared):
        own = [id for id in self.inputs if id.startswith(f"{group}.")]
        is_new = f"{group}.verdict" in cleared
        has_passed = all(map(self._is_proved if is_new else self._has_passed, own))
        shows_failure = any(self.now.tasks[id].state != "success" for id in own)
        is_marked = any(id.startswith(f"{group}.") for id in self.marked)
        build, verdict = (self.now.tasks[f"{group}.{name}"].state for name in ("build", "verdict"))
        if verdict == "success" and not has_passed:
            yield f"The verdict of {group} is green, but dbt has not passed all of it"
        is_stopped = shows_failure or is_marked or build == "upstream_failed"
        if (
            build == "success"
            and f"{group}.build" in self.failed_builds - self.marked - cleared
            and not has_passed
        ):
            yield f"The build of {group} has turned green, but dbt has not passed all of it"
        if is_new and has_passed and not is_stopped and (build, verdict) != ("success", "success"):
            yield f"All of {group} has passed, but its build is {build} and its verdict {verdict}"

    def _of_events(self):
        is_green = {task.state for task in self.now.tasks.values()} == {"success"}
        for model in self.pipeline.models:
            builds = [each.at for each in self.attempts[model.task] if each.passed]
            times = [at for name, at in self.now.events if name == model.name and at > self.since]
            events = Counter(
                max((b for b in builds if b <= at + ENDS_EARLY), default=None) for at in times
            )
            if None in events or max(events.values(), default=0) > 1:
                yield f"{model.name} was built at {builds}, but has events for {times}"
            tests = self.attempts.get(f"{model.task}.test")
            for build, next_build in zip(builds, [*builds[1:], float("inf")], strict=False):
                since = (each for each in tests or () if build < each.at < next_build)
                is_tested = tests is None or any(each.passed for each in since)
                if events[build] and not is_tested:
                    yield f"{model.name} has an event for a build that no test has passed"
                is_owed = is_green and is_tested and not self.marked and build == builds[-1]
                if is_owed and not events[build]:
                    yield f"The run is green, but the last build of {model.name} has no event"

    def _of_history(self):
        now = self.now
        states = {now.page_state, now.printed.splitlines()[0].split()[-1]}
        if states | {row["run_state"] for row in now.history} != {now.state}:
            yield f"The run is {now.state}, but the page and the command say {states}"
        if sorted(now.page_rows) != sorted((row["node"], row["state"]) for row in now.history):
            yield f"The page has {now.page_rows}, which the command has not"
        for id, attempts in self.attempts.items():
            newest, *older = self._results(id) or [None]
            if any(row["state"] not in ("success", "pass") for row in older):
                yield f"History still has a replaced result of {id}: {older}"
            if newest and newest["state"] == "skipped":
                if not newest["reason"] or (
                    all(map(self._has_passed, self._upstream(id)))
                    and (now.tasks[id].state == "success" and id not in self.marked)
                ):
                    yield f"History has {id} as skipped, for no reason"
            elif not (newest and attempts):
                if (newest and not self._cannot_log(id)) or (attempts and attempts[-1].passed):
                    yield f"History has {newest} for {id}, whose attempts are {attempts}"
            elif (newest["state"] in ("success", "pass")) != attempts[-1].passed:
                yield f"History has {newest['state']} for {id}, whose last was {attempts[-1]}"
            elif not -CLOSE <= attempts[-1].at - _started(newest) <= newest["seconds"] + CLOSE:
                yield f"History's time for {id} is not that of its last attempt"
        for id in ("load", "docs"):
            is_named = f"The task {id} failed" in now.printed or any(
                row["task"] == id and row["state"] == "error" for row in now.history
            )
            state = id in now.tasks and now.tasks[id].state
            if (
                is_named != (state == "failed")
                and id not in self.marked
                and state not in FAILED[1:]
            ):
                yield f"The task {id} is {state}, but history says: {now.printed}"

    def _results(self, id):
        """Newest first. A test's name has its model's, and its arguments."""
        name = id.split(".")[1]
        start = f"below_{name}_" if id.endswith(".test") else name
        return [row for row in self.now.history if row["node"].startswith(start)]

    def _has_passed(self, id):
        return bool(self.attempts[id]) and self.attempts[id][-1].passed

    def _is_proved(self, id):
        """Whether it has passed as it now is. A test with other arguments is another test."""
        (model,) = (each for each in self.pipeline.models if id.startswith(each.task))
        if id == model.task or not self._has_passed(id):
            return self._has_passed(id)
        last = self.attempts[id][-1]
        is_rebuilt = any(each.passed and each.at > last.at for each in self.attempts[model.task])
        return last.edit == model.most and not is_rebuilt

    def _cannot_log(self, id):
        """A test fails before it notes anything if its model was only marked as passed."""
        model = id.removesuffix(".test")
        has_table = any(each.passed for each in self.attempts[model])
        return (
            id != model
            and not has_table
            and self.now.tasks[id].state == "failed"
            and model in self.marked
        )

    def _upstream(self, id):
        return {each for other in self.inputs[id] for each in (other, *self._upstream(other))}

    def _is_before(self, task, group):
        return task == "load" or (group == "more" and task.startswith("dbt."))

    def _follows(self, id):
        return not self.pipeline.per_task.get(id.partition(".")[0], True) and ".build" not in id


def _attempts(tasks, log, since):
    """A model notes that it begins, and then that it passed. A test notes only how it ends."""
    found = {id: [] for id in tasks}
    by_node = {id.partition(".")[2]: attempts for id, attempts in found.items()}
    for row in (row for row in log if row["noted"] > since):
        if row["event"] == "passed" and not row["node"].endswith(".test"):
            by_node[row["node"]].pop()
        by_node[row["node"]].append(Attempt(row["noted"], row["event"] == "passed", row["edit"]))
    return found


def _started(result):
    return datetime.fromisoformat(result["started"]).timestamp()
