"""From what the monitors remember to what they show."""

from collections import defaultdict

from weirline.history.monitors import causes
from weirline.history.monitors.board import Board, Finding, TableView
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.memory import Cause, Memory, Symptom, Table


def board(memory: Memory, graph: Graph, now: int) -> Board:
    found = [finding for finding, _ in findings(memory, graph)]
    tables = (
        _view(id, table, memory, graph) for id, table in memory.tables.items() if not table.is_gone
    )
    return Board(
        now,
        memory.watched,
        sorted(tables, key=lambda view: view.table),
        [finding for finding in found if not finding.ended],
        sorted((each for each in found if each.ended), key=lambda each: -(each.ended or 0)),
    )


def findings(memory: Memory, graph: Graph) -> list[tuple[Finding, Symptom]]:
    """Open or over, the oldest first."""
    explained = defaultdict(set)
    for id, table in memory.tables.items():
        for symptom in table.symptoms:
            explained[causes.root(memory, symptom.cause)].add(id)
    found = []
    for id, symptom in memory.findings():
        hidden = set() if symptom.ended else explained[Cause(id, symptom.kind)]
        ids = graph.downstream({id, *hidden})
        behind = {graph.table(each) for each in ids - {id} if graph.kind(each) != "ephemeral"}
        finding = Finding(
            memory.tables[id].name,
            symptom.kind,
            symptom.since,
            symptom.sentence,
            symptom.dag,
            sorted(behind),
            graph.exposures(ids),
            symptom.ended,
            symptom.ending,
            sorted(graph.table(each) for each in hidden if memory.tables[each].sizes.is_empty),
        )
        found.append((finding, symptom))
    return sorted(found, key=lambda pair: (pair[0].since, pair[0].table, pair[0].kind))


def _view(id: str, table: Table, memory: Memory, graph: Graph) -> TableView:
    batches = max(
        table.volumes[1:],
        key=lambda volume: (bool(volume.trouble), len(volume.chart), volume.last),
        default=None,
    )
    pace = table.arrivals if table.arrivals.last else table.checks
    is_judged = any(volume.series.is_known for volume in table.volumes)
    return TableView(
        table=table.name,
        kind=graph.kind(id),
        dag=table.dag,
        renewed=table.renewed or None,
        usual_gap=pace.usual,
        rows=table.rows,
        change=table.change,
        sizes=table.sizes.chart,
        batches=batches.chart if batches and not table.is_whole else (),
        tests={_name(test): memory.tests[test] for test in graph.tests(id) if test in memory.tests},
        held_back=table.held_back,
        failed=table.failed,
        odd=[symptom.kind for symptom in table.symptoms],
        silenced=graph.tuning(id).off,
        is_learning=not (is_judged if table.rows is not None else pace.usual),
    )


def _name(test: str) -> str:
    """An id has the kind and the package first, and a generic test's has a hash last."""
    return test.split(".")[2]
