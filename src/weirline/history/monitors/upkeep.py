"""Keep the memory in step with the live release."""

from weirline.history.monitors.clock import DAY, WEEK
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.memory import LOAD, Memory, Table

KEPT = WEEK  # for which a finding that is over is shown
_MOST = 50  # of a table's symptoms that are over
ABANDONED = 400 * DAY  # without a load, after which a table that no source names is forgotten
SILENCED = "It was silenced in the table's meta."


def follow_release(memory: Memory, graph: Graph, now: int) -> None:
    """End what is no longer watched, and then forget it."""
    for id, table in list(memory.tables.items()):
        tuning = graph.tuning(id)
        is_gone = _is_gone(id, table, graph, now)
        for symptom in list(table.symptoms):
            is_ignored = symptom.kind in ("nulls", "schema") and not any(
                any(each.columns.troubles(symptom.kind, tuning)) for each in table.writers.values()
            )
            if is_gone:
                table.end(symptom.kind, now, "The project no longer has this table.")
            elif symptom.kind in tuning.off or is_ignored:
                table.end(symptom.kind, now, SILENCED)
        table.over = [each for each in table.over[-_MOST:] if (each.ended or 0) > now - KEPT]
        table.is_gone = is_gone
        if is_gone and not table.over and table.tried < now - KEPT:
            del memory.tables[id]
    if graph.layout.nodes:
        tests = {test for node in graph.layout.nodes.values() for test in node.tests}
        memory.tests = {id: state for id, state in memory.tests.items() if id in tests}


def note_schedules(memory: Memory, graph: Graph, now: int) -> None:
    """A DAG is expected to start from when its schedule is first seen."""
    timed = {
        dag: repr((each.crons, each.every, each.waits_for))
        for dag, each in graph.layout.dags.items()
        if each.makes
    }
    known = {dag: seen for dag, seen in memory.scheduled.items() if seen[1] == timed.get(dag)}
    memory.scheduled = {dag: known.get(dag, (now, timing)) for dag, timing in timed.items()}


def _is_gone(id: str, table: Table, graph: Graph, now: int) -> bool:
    layout = graph.layout
    if graph.has(id) or not layout.dags:
        return False
    if id.startswith(LOAD):
        return table.dag not in layout.dags or 0 < table.tried < now - ABANDONED
    # A task's own vars may enable a model that the sync did not see.
    return table.release != layout.release
