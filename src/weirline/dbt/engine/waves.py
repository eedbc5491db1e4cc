"""The calls of dbt that run a job's nodes. There is one, unless plan/batches.py needs more."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from weirline.dbt import flags
from weirline.dbt.command import Command
from weirline.dbt.engine import export
from weirline.dbt.engine.dbt import Dbt, Exit
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.hooks import Ending, Hooks
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.parsing import ProjectCopy
from weirline.dbt.engine.selecting import Selected
from weirline.dbt.engine.tracker import RUN_RESULTS, Tracker, read_artifact
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.overlay import orders
from weirline.dbt.overlay.copy import PLACEHOLDER
from weirline.dbt.overlay.orders import Order
from weirline.dbt.plan import batches, selection
from weirline.dbt.plan.batches import Wave
from weirline.dbt.plan.project import Project
from weirline.dbt.plan.statements import HARMLESS


@dataclass(frozen=True)
class Waves:
    space: Workspace
    copy: ProjectCopy
    project: Project
    selected: Selected
    command: Command
    hooks: Hooks
    observers: Sequence[Observer]
    tracker: Tracker

    def run(
        self,
        nodes: Collection[str],
        owed: Mapping[str, datetime],
        publish: Callable[[], None] | None = None,
    ) -> None:
        """The end hooks wait for `publish`, so that they find the live tables as they are to be."""
        waves = batches.waves(self.project, nodes, owed)
        try:
            for wave in waves:
                self._run(self._not_held_back(wave), is_last=wave is waves[-1] and not publish)
            if publish:
                publish()
                self._run(Wave(set()), is_last=True)
        finally:
            export.run_results(self.space, self.tracker.run_results)

    def _not_held_back(self, wave: Wave) -> Wave:
        failed = self.tracker.failed & self.project.resources.keys()
        hook_failed = any(self.project[id].kind == "operation" for id in failed)
        stopped = wave.nodes if hook_failed else wave.nodes & self.project.held_back_by(failed)
        for id in sorted(stopped):
            self.tracker.hold_back(id)
        return replace(wave, nodes=wave.nodes - stopped)

    def _run(self, wave: Wave, is_last: bool) -> None:
        job = self.space.job
        # A check of freshness is a run of its own, whose end must come before the build's start.
        may_wait = bool(job.attempt and job.attempt.will_retry)
        may_wait &= self.command.verb != "source freshness"
        is_due = is_last and not (may_wait and (job.incomplete or self.tracker.failed))
        self.hooks.ending = Ending(is_due, may_wait, has_nodes=bool(wave.nodes))
        if wave.nodes or (self.selected.is_the_commands_own and not self.tracker.ended):
            # What has passed stays in `selected_resources`, for a model that looks there.
            rendered = self._with_ephemeral(wave.nodes)
            asks = selection.reads_selected_resources(self.project, rendered)
            idle = self._may_idle() if asks else set()
            command = self._command_for(replace(wave, nodes=wave.nodes | idle))
            self._call(self.copy.dbt, command, wave.nodes, idle)
        elif is_due and self.hooks.end_is_left and self.selected.nodes:
            self._run_hooks_alone()

    def _run_hooks_alone(self) -> None:
        """dbt runs hooks only if a node is selected."""
        idle = set(sorted(self._may_idle())[:1])
        if idle or self.command.verb not in ("run", "build"):
            # If none can idle, a seed, a snapshot or a test runs again.
            command = self._command_for(Wave(idle or {min(self.selected.nodes)}))
            self._call(self.copy.dbt, command, set(), idle)
            return
        copy = ProjectCopy(self.space, self.copy.overlay.with_placeholder(self.project.name))
        given = flags.without(self.command.flags, *flags.RESOURCE_TYPES)
        self._call(copy.dbt, replace(self.command.selecting(PLACEHOLDER), flags=given), set())

    def _may_idle(self) -> set[str]:
        passed = (self.project[id] for id in self.selected.nodes & self.tracker.ended.keys())
        able = {node.id for node in passed if selection.may_idle(node, self.copy.wrapped)}
        return able - self.tracker.failed

    def _with_ephemeral(self, nodes: set[str]) -> set[str]:
        return nodes | {id for id in self.project.ancestors(nodes) if self.project[id].is_ephemeral}

    def _command_for(self, wave: Wave) -> Command:
        command, selected = self.command, self.selected
        if wave.start:
            window = (f"{at:%Y-%m-%d %H:%M:%S}" for at in (wave.start, datetime.now(UTC)))
            bounds = "--event-time-start", next(window), "--event-time-end", next(window)
            command = command.with_flags(*bounds)
        ephemeral = {id for id in selected.nodes if self.project[id].is_ephemeral}
        if selected.is_the_commands_own and wave.nodes | ephemeral == selected.nodes:
            return command
        nodes = wave.nodes | (ephemeral & self._with_ephemeral(wave.nodes))
        terms = selection.exactly(self.project, nodes)
        return command.selecting(*terms).with_flags("--indirect-selection", "empty")

    def _call(
        self, dbt: Dbt, command: Command, nodes: set[str], idle: Collection[str] = ()
    ) -> None:
        """dbt runs the `nodes`. It is given the `idle` ones too, and does nothing for them."""
        results = dbt.target / (
            "sources.json" if command.verb == "source freshness" else RUN_RESULTS
        )
        results.unlink(missing_ok=True)
        ending = None
        try:
            given: dict[str, Order] = {id: {"unchanged": True, "harmless": HARMLESS} for id in idle}
            for observer in self.observers:
                for id, order in observer.orders(nodes).items():
                    given.setdefault(id, {}).update(order)
            ending = self._follow(dbt, command, orders.as_variables(given))
        finally:
            for observer in self.observers:
                observer.call_ended(was_orderly=ending is not None and ending.is_orderly)
        if written := read_artifact(results):
            written["results"] = [r for r in written["results"] if r["unique_id"] not in idle]
            if not flags.has(self.command.flags, *flags.EVENT_TIME):  # A wave's window is its own.
                written.get("args", {}).update(event_time_start=None, event_time_end=None)
            self.tracker.read_results(written, dbt.target, self.hooks.held)
        export.artifacts(self.space, dbt.target)
        ending.check(nodes_failed=bool(self.tracker.failed))

    def _follow(self, dbt: Dbt, command: Command, env: Mapping[str, str]) -> Exit:
        made_a_schema = has_begun = False

        def hear(event: Event) -> None:
            nonlocal made_a_schema, has_begun
            made_a_schema |= event.name == "SQLQuery" and "create schema" in event.data["sql"]
            has_begun |= event.name in ("NodeStart", "weirline.session")
            dbt.show(event)
            for observer in self.observers:
                observer.hear(event)
            self.tracker.hear(event, dbt)

        def tend() -> None:
            for observer in self.observers:
                observer.tend()

        hints = {"manifest": "compiled" if export.folder(self.space) else None}
        ending = dbt.call(command, hear, env=env, hints=hints, tend=tend)
        # IF NOT EXISTS fails when another job makes the schema at the same moment.
        if ending.error and made_a_schema and not has_begun:
            ending = dbt.call(command, hear, env=env, hints=hints, tend=tend)
        return ending
