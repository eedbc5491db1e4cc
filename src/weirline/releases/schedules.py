"""Work out when each DAG is to run and what it is to make, from what `airflow.dag_check` says."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from weirline.errors import BadInput
from weirline.graphs import reach
from weirline.history.monitors.layout import Schedule

Described = Mapping[str, Any]

_BUILT_BY = {"run": ("model.",), "snapshot": ("snapshot.",), "build": ("model.", "snapshot.")}


@dataclass(frozen=True)
class Project:
    """What only dbt can say of a selection."""

    built: Collection[str]  # the ids of the nodes that have a relation
    comparing: Collection[str]  # the selectors that depend on earlier runs; "" is the default one
    select: Callable[[list[str]], list[str]]  # what `dbt ls` with those words selects


def of(
    described: Sequence[Described], work: Mapping[str, Described], project: Project
) -> dict[str, Schedule]:
    @cache
    def resolved(*words: str) -> list[str]:
        try:
            return project.select(list(words))
        except BadInput:  # The task will say what is wrong when it runs.
            return []

    def makes(dag: Described) -> list[str]:
        if not (dag["clock"]["is_timed"] or dag["waits_for"]):
            return []
        made = {f"load.{table}" for table in work[dag["id"]]["loads"]}
        for each in work[dag["id"]]["selections"]:
            if each["selector"] not in project.comparing:
                ids = each["nodes"] if "nodes" in each else resolved(*each["words"])
                kinds = _BUILT_BY[each["verb"]]
                made.update(id for id in ids if id.startswith(kinds) and id in project.built)
        return sorted(made)

    return {
        dag["id"]: Schedule(
            crons=_own_crons(dag) if dag["clock"]["is_timed"] else _inherited(dag, described),
            every=dag["clock"]["every"],
            waits_for=dag["waits_for"],
            starts=dag["starts"],
            ends=dag["ends"],
            makes=makes(dag),
        )
        for dag in described
    }


def _own_crons(dag: Described) -> list[tuple[str, str]]:
    return [(cron, zone) for cron, zone in dag["clock"]["crons"]]


def _inherited(dag: Described, described: Sequence[Described]) -> list[tuple[str, str]]:
    """The crons of the DAGs whose every run starts this one, directly or through others."""
    # A DAG that has yet to begin, or that will end, promises nothing to those that wait for it.
    lasting = {each["id"]: each for each in described if not (each["starts"] or each["ends"])}

    def starters(waiting: Described) -> list[str]:
        enough = set(waiting["started_by"])
        return [id for id, each in lasting.items() if enough.intersection(each["always_emits"])]

    before = reach(starters(dag), lambda id: starters(lasting[id]))
    return sorted({cron for id in before for cron in _own_crons(lasting[id])})
