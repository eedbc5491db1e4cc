"""What `state:`, `result:`, `source_status:` and `--defer` compare with: the task's own history.

It is read only when one of them is used, and only if the command has no `--state` of its own.
"""

import json
import shutil
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from weirline.dbt import flags, recording, versions
from weirline.dbt.command import Command
from weirline.dbt.engine import report
from weirline.dbt.engine.parsing import Parsed, ProjectCopy
from weirline.dbt.engine.tracker import read_artifact
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.overlay import artifacts, orders
from weirline.dbt.plan import selection, state
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.project import END, START
from weirline.history.past import SELECTION, Past, Unknown

_LOADED = "max_loaded_at"


class StoredState:
    def __init__(self, space: Workspace, kept: dict[str, Any]) -> None:
        """What is put in `kept` goes into this try's history."""
        self._space, self._kept = space, kept
        given = [space.env.get("DBT_STATE"), *flags.values(space.job.command.flags, "--state")]
        self._given = space.source / given[-1] if given[-1] else None
        self._related = space.job.group.related_tasks
        command = space.job.command
        chosen = command.select, command.exclude, command.selector
        if any(chosen) or b"default" in space.selectors:
            kept[SELECTION] = digest(chosen, space.selectors)
        self._past = None
        if space.bucket and space.job.attempt:
            now = recording.record(space.job, (), {})
            self._past = Past(space.bucket, now.of, now.command, kept.get(SELECTION))

    def to_compare(
        self, included: Sequence[str], excluded: Sequence[str], copy: ProjectCopy, parsed: Parsed
    ) -> tuple[str, ...]:
        """The flags for a selection that has these terms."""
        methods = selection.comparisons([*included, *excluded])
        if not methods:
            return ()
        folder = self._space.scratch / "state"
        folder.mkdir(exist_ok=True)
        if self._given:
            files = {path.name: read_artifact(path) for path in self._given.glob("*.json")}
            self._bring_sources(copy.dbt.target)
        else:
            files = {
                "manifest.json": "state" in methods and self._manifest(parsed),
                "run_results.json": "result" in methods and self._results(parsed, included),
                "sources.json": "source_status" in methods and self._sources(copy, parsed),
            }
        if manifest := files.get("manifest.json"):
            files["manifest.json"] = artifacts.with_overlay(manifest, parsed.overlay_macros)
        for name, artifact in files.items():
            if artifact:
                (folder / name).write_text(json.dumps(artifact))
        return "--state", str(folder)

    def to_defer(self) -> tuple[str, ...]:
        """The flags for a command that may defer."""
        space, command = self._space, self._space.job.command
        has_own = (
            self._given
            or flags.has(command.flags, "--defer-state")
            or "DBT_DEFER_STATE" in space.env
        )
        if has_own or not (command.defer or space.is_set("DBT_DEFER")):
            return ()
        try:
            manifest = self._known().newest_manifest()
        except Unknown as lack:
            report.say(f"There is nothing to defer to, since {lack}.")
            return ("--no-defer",)
        (folder := space.scratch / "deferred").mkdir(exist_ok=True)
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return "--defer-state", str(folder)

    def _manifest(self, parsed: Parsed) -> Any:
        try:
            green = self._known().manifest
            if versions.minor(green["metadata"]["dbt_version"]) != versions.dbt():
                raise Unknown("another version of dbt made its last green run")
            # A try that failed may have left tables that other code built.
            rebuilt = self._known().built_since_green(parsed.digest, self._related)
        except Unknown as lack:
            _say_unknown("state", lack)
            return state.empty_manifest(parsed.manifest())
        report.say(f"Comparing with the run {self._known().green.of.run}.")
        has_same_files = str(self._known().green.manifest).endswith(parsed.digest)
        return state.earlier_manifest(parsed.project, green, rebuilt, has_same_files)

    def _results(self, parsed: Parsed, included: Sequence[str]) -> Any:
        try:
            return state.run_results(self._known().last_states(self._related))
        except Unknown as lack:
            _say_unknown("result", lack)
            only_excludes = "result" not in selection.comparisons(included)
            return state.run_results(()) if only_excludes else state.nothing_passed(parsed.project)

    def _sources(self, copy: ProjectCopy, parsed: Parsed) -> Any:
        """dbt reads the earlier file from its state, and today's from its target folder."""
        now = self._loaded(copy, parsed)
        try:
            is_retry = bool(self._space.job.attempt and self._space.job.attempt.is_retry)
            looks = self._known().of_this_run(_LOADED, self._related, own_tries=is_retry)
            self._kept[_LOADED] = now = state.agreed(now, looks)
            if (before := self._known().green.artifacts.get(_LOADED)) is None:
                raise Unknown("its last green run did not look at the sources")
            fresher: Collection[str] = state.fresher(now, before)
        except Unknown as lack:
            _say_unknown("source_status", lack)
            fresher = parsed.project.resources
        copy.dbt.target.mkdir(parents=True, exist_ok=True)
        (copy.dbt.target / "sources.json").write_text(json.dumps(state.sources(fresher)))
        return state.sources(())

    def _loaded(self, copy: ProjectCopy, parsed: Parsed) -> state.Loaded:
        """When each source was last loaded. None if that cannot be learned."""
        asked = self._space.job.command
        given = (*flags.only(asked.flags, *flags.SHARED), "--select", "source:*")
        hooks = (hook.id for kind in (START, END) for hook in parsed.project.hooks(kind))
        no_hooks = orders.as_variables({id: {"skip": True} for id in hooks})
        check = Command("source freshness", vars=asked.vars, flags=given)
        copy.dbt.call(check, lambda _: None, env=no_hooks | {"DBT_DEFER": "false"})
        results = (read_artifact(copy.dbt.target / "sources.json") or {"results": ()})["results"]
        times = {each["unique_id"]: each.get(_LOADED) for each in results}
        sources = (each.id for each in parsed.project.resources.values() if each.has_freshness)
        return {
            id: (at := times.get(id)) and datetime.fromisoformat(at).timestamp() for id in sources
        }

    def _bring_sources(self, target: Path) -> None:
        """With `--state`, `source_status:` reads what an earlier command left in the target."""
        left = Path(self._space.job.artifacts or self._space.source / "target", "sources.json")
        if left.is_file() and left.parent != target:
            target.mkdir(parents=True, exist_ok=True)
            shutil.copy(left, target)

    def _known(self) -> Past:
        if self._past is None:
            raise Unknown("history is kept only for tasks of a deployment")
        return self._past


def _say_unknown(method: str, lack: Unknown) -> None:
    report.say(f"{method}: has nothing to compare with, since {lack}. Everything is selected.")
