"""What each of a job's builds did to its table, for the monitors."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from weirline.dbt import flags
from weirline.dbt.command import WRITES
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.overlay.folders import ProjectFolder
from weirline.dbt.plan import fingerprints
from weirline.dbt.plan.project import Project, Resource
from weirline.dbt.results import UNCHANGED, Node
from weirline.history.change import Change, Intent

# For these dbt reports the rows that were added or replaced. Redshift's driver does not count a
# MERGE, dbt sums no batches, and a strategy of the project's own may end with any statement.
_COUNTED_STRATEGIES = {None, "default", "append", "delete+insert", "check", "timestamp"}
# A growing table is made by such a statement only if it was missing, or is being replaced.
_CREATES = re.compile(r'(?i)\bcreate\s+table\s+(?:"[^"]*"\.)+"([^"]*?)(?:__dbt_tmp)?"')


class Changes:
    def __init__(self, space: Workspace, project: Project) -> None:
        self._space, self._job, self._project = space, space.job, project
        self._made_anew: set[str] = set()

    def hear(self, event: Event) -> None:
        node = self._project.resources.get(event.node or "")
        if not (event.name == "SQLQuery" and node and node.grows and node.relation):
            return
        if node.relation.name.lower() in map(str.lower, _CREATES.findall(event.data["sql"])):
            self._made_anew.add(node.id)

    def of(self, nodes: Iterable[Node], release_env: Mapping[str, str]) -> dict[str, Change]:
        """By id, for those that have a table or a view, and have passed."""
        if self._job.own_schema or self._job.command.verb not in WRITES:
            return {}
        known = self._project.resources
        passed = (node for node in nodes if node.status in ("success", UNCHANGED))
        built = [node for node in passed if node.id in known and known[node.id].is_built]
        given = _given_by_release(self._space.source, release_env)
        definitions = fingerprints.with_ancestors(self._project, (node.id for node in built), given)
        of_job = self._intent_of_job()
        return {
            node.id: Change(
                relation.table,
                is_whole=_is_whole(known[node.id]),
                written=self._written(node),
                intent=self._intent(known[node.id], of_job),
                definition=definitions[node.id],
                own_definition=known[node.id].definition,
            )
            for node in built
            if (relation := known[node.id].relation)
        }

    def _written(self, node: Node) -> int | None:
        resource, attempt = self._project[node.id], self._job.attempt
        # An earlier try may have left its rows in the unpublished twin, where this one finds them.
        may_be_the_rest = self._job.test_first and attempt and attempt.try_number > 1
        is_counted = resource.grows and resource.strategy in _COUNTED_STRATEGIES
        return node.rows if is_counted and not may_be_the_rest else None

    def _intent_of_job(self) -> Intent | None:
        job, env = self._job, self._space.env
        if job.restore:
            return "restore"
        is_cut_down = flags.has(job.command.flags, "--empty", "--sample") or env.get("DBT_SAMPLE")
        if is_cut_down or self._space.is_set("DBT_EMPTY") or job.command.verb == "clone":
            return "full refresh"
        has_period = flags.has(job.command.flags, *flags.EVENT_TIME)
        if (
            has_period
            or env.get("DBT_EVENT_TIME_START")
            or (job.attempt and job.attempt.is_backfill)
        ):
            return "backfill"
        return None

    def _intent(self, node: Resource, of_job: Intent | None) -> Intent | None:
        asked = self._job.command.full_refresh or self._space.is_set("DBT_FULL_REFRESH")
        # dbt never refreshes a snapshot, and a model's own setting outranks the command's.
        is_refreshed = asked and node.kind != "snapshot" and node.refreshes(asked)
        is_first = node.id in self._made_anew and not _is_whole(node)
        return of_job or ("full refresh" if is_refreshed or is_first else None)


def _is_whole(node: Resource) -> bool:
    """An incremental model with `full_refresh: true` is a table in all but name."""
    if node.grows:
        return node.kind == "model" and node.refreshes(asked=False)
    return node.materialized != "view"


def _given_by_release(source: Path, release_env: Mapping[str, str]) -> str:
    """A task's own vars and variables are left out, since they may differ in each run."""
    given = sorted(ProjectFolder.read(source).vars.items(), key=lambda pair: str(pair[0]))
    return fingerprints.digest(given, sorted(release_env.items()))
