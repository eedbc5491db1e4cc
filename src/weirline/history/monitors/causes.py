"""One cause gives one finding. A symptom that another explains is kept behind that one."""

from math import log

from weirline.history.monitors.cadence import grace
from weirline.history.monitors.clock import DAY, WEEK
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.memory import LOAD, Cause, Memory, Symptom, Table
from weirline.history.monitors.series import LEAST_FACTOR


def of_volume(memory: Memory, graph: Graph, id: str, symptom: Symptom, at: int) -> Cause | None:
    """What has gone wrong upstream since the table was last as usual, or in the same load."""
    tables = memory.tables
    if id.startswith(LOAD):
        others = ((other, tables[other].symptom("volume")) for other in tables if other != id)
        fellows = (other for other, its in others if its and _is_fellow(its, symptom))
        return next((Cause(other, "volume") for other in fellows), None)
    built = tables[id].checks.last
    for other in sorted(graph.upstream(id) & tables.keys(), key=graph.depth):
        table = tables[other]
        for its in (*table.symptoms, *table.over):
            if _explains(its, symptom, built, at):
                return its.cause or Cause(other, its.kind)
        # A load that is overdue is not yet stale, but will be if it is the cause.
        if (usual := table.arrivals.usual) and built <= table.arrivals.last + 1.05 * usual < at:
            return Cause(other, "stale")
    return None


def root(memory: Memory, cause: Cause | None) -> Cause | None:
    """The open finding that a cause leads to, if there is one."""
    seen = set()
    while cause and cause not in seen and (table := memory.tables.get(cause.table)):
        if not (symptom := table.symptom(cause.kind)):
            return None
        if not symptom.cause:
            return cause
        seen.add(cause)
        cause = symptom.cause
    return None


def follow(memory: Memory, graph: Graph, now: int) -> None:
    """Once a cause is over, what it explained shares its new level, recovers, or is a finding."""
    for id, table in memory.tables.items():
        for symptom in list(table.symptoms):
            if not symptom.cause or root(memory, symptom.cause):
                continue
            other = memory.tables.get(symptom.cause.table) or Table("")
            ended = max(other.ended.get(symptom.cause.kind, 0), symptom.since)
            is_upstream = symptom.cause.table in graph.upstream(id)
            # Tables that went stale together were accepted together.
            is_shared = symptom.kind == "stale" or (is_upstream and not symptom.is_empty)
            is_normal = symptom.cause.kind in other.accepted and ended > symptom.since
            if is_normal and is_shared:
                table.accept(symptom.kind, now)
            elif is_normal or now > ended + _patience(table, symptom, is_upstream):
                symptom.cause = None


def _explains(upstream: Symptom, symptom: Symptom, built: int, at: int) -> bool:
    """A fault that the table has been built under, and was as usual, is not its cause now."""
    if upstream.kind == "volume" and not _could_make(upstream.worst, symptom.worst):
        return False
    if max(upstream.since, upstream.ended or 0) >= built:
        return True
    # Odd loads may take a while to add up.
    return upstream.kind == "volume" and not upstream.ended and at - upstream.since < WEEK


def _could_make(upstream: float, own: float) -> bool:
    """A change goes the same way downstream. A join of two halved tables may be a quarter."""
    return upstream * own > 0 and abs(own) <= 2 * abs(upstream) + log(LEAST_FACTOR)


def _is_fellow(other: Symptom, symptom: Symptom) -> bool:
    is_alike = other.is_empty == symptom.is_empty and _could_make(other.worst, symptom.worst)
    return other.origin == symptom.origin and is_alike and not other.cause


def _patience(table: Table, symptom: Symptom, is_upstream: bool) -> float:
    """For how long it may stay wrong after its cause has ended."""
    usual = table.checks.usual or 0
    if not is_upstream:
        return grace(usual)
    return usual + grace(usual) if symptom.kind == "stale" else DAY
