"""Find the tables that should have been renewed by now, and the one that is behind each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from weirline.history.monitors.cadence import LEAST_GRACE, grace
from weirline.history.monitors.clock import DAY, HOUR, WEEK, minute, span
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.layout import Schedule
from weirline.history.monitors.memory import LOAD, Cause, Memory, Symptom, Table
from weirline.history.monitors.schedules import next_start

# A pace that no schedule sets must have held for this long, or an afternoon's work would be one.
LEAST_SPAN = 1.9 * DAY


@dataclass(frozen=True)
class _Due:
    at: float
    since: float  # when it was last renewed, or first expected
    sentence: str
    awaits_rows: bool = False


@dataclass
class Staleness:
    memory: Memory
    graph: Graph
    started: Mapping[str, float]  # when a run of each DAG last began
    now: int

    def judge(self) -> None:
        tables = self.memory.tables
        dues = self._dues()
        late = self._late(dues)
        for id, table in tables.items():
            if (symptom := table.symptom("stale")) and id in dues:
                symptom.sentence, symptom.dag = dues[id].sentence, table.dag
            elif symptom:
                table.end("stale", self.now, "It is no longer expected so soon.")
        stale = [id for id in dues if tables[id].symptom("stale")]
        for id in sorted(late.difference(stale), key=self.graph.depth):
            due, table, cause = dues[id], tables[id], self._cause(id, dues, stale)
            symptom = Symptom("stale", int(min(due.at, self.now)), due.sentence, table.dag, cause)
            table.symptoms.append(replace(symptom, awaits_rows=due.awaits_rows))
            stale += [] if cause else [id]

    @property
    def _horizon(self) -> int:
        """What falls due soon is found too, in case it is the cause of what is late already."""
        return self.now + 3 * HOUR

    def _dues(self) -> dict[str, _Due]:
        tables, dues = self.memory.tables, dict(self._by_schedule())
        dues |= {id: due for id, table in tables.items() if (due := self._by_past(id, table))}
        watched = (id for id in dues if "stale" not in self.graph.tuning(id).off)
        return {
            id: dues[id]
            for id in watched
            if dues[id].since > tables[id].excused and not tables[id].is_gone
        }

    def _late(self, dues: Mapping[str, _Due]) -> set[str]:
        """With the inputs of a newly late table that are all but late themselves."""
        late = {id for id, due in dues.items() if due.at <= self.now}
        for id in [id for id in late if not self.memory.tables[id].symptom("stale")]:
            soon = self.now + grace(self.now - dues[id].since) / 2
            inputs = self.graph.upstream(id) & dues.keys()
            late.update(other for other in inputs if dues[other].at <= soon)
        return late

    def _cause(self, id: str, dues: Mapping[str, _Due], stale: Sequence[str]) -> Cause | None:
        """A stale table that holds this one up, or else one that stopped together with it."""
        tables, upstream = self.memory.tables, self.graph.upstream(id)
        table, due = tables[id], dues[id]
        pace = table.arrivals.usual if due.awaits_rows else table.checks.usual
        is_idle = self.started.get(table.dag, 0) <= due.since

        def is_cause(other: str) -> bool:
            its, is_of_its_dag = dues[other], tables[other].dag == table.dag
            if other in upstream and table.trigger != "schedule":
                return its.since <= due.since or not table.checks.last
            if not is_of_its_dag or its.awaits_rows != due.awaits_rows:
                return False
            if due.awaits_rows and tables[other].task != table.task:
                return False
            is_together = abs(its.since - due.since) <= max(pace or 0, LEAST_GRACE)
            return is_together or (is_idle and self.started.get(table.dag, 0) <= its.since)

        found = min(filter(is_cause, stale), key=self.graph.depth, default=None)
        return Cause(found, "stale") if found else None

    def _by_past(self, id: str, table: Table) -> _Due | None:
        if not table.checks.last:
            return None
        if (limit := self.graph.tuning(id).stale) is not None:
            awaits_rows = table.renewed < table.checks.last > self.now - limit
            said = f"{self._last(table.renewed)}, and its limit is {span(limit)}."
            said += self._of_dag(table, awaits_rows)
            return _Due(table.renewed + limit, table.renewed, said, awaits_rows)
        checks, arrivals = table.checks, table.arrivals
        found = []
        if at := self._check_due(id, table):
            said = f"{self._last(checks.last)}, and usually is every {span(checks.usual or 0)}."
            found.append(_Due(at, checks.last, said + self._of_dag(table, False)))
        # Loads that bring nothing are a matter of volume, if they have been found so.
        is_told = table.symptom("volume") and not table.symptom("stale")
        is_known = arrivals.span > LEAST_SPAN / 2 and arrivals.last < checks.last and not is_told
        if is_known and (at := arrivals.due(self._horizon)):
            said = f"{self._last(arrivals.last)}, and usually is every {span(arrivals.usual or 0)}."
            said += self._of_dag(table, True)
            found.append(_Due(arrivals.past_first_weekend(at), arrivals.last, said, True))
        return min(found, key=lambda due: due.at, default=None)

    def _check_due(self, id: str, table: Table) -> float | None:
        checks = table.checks
        if not (due := checks.due(self._horizon)):
            return None
        wait = grace(checks.usual or 0)
        schedule = self.graph.layout.dags.get(table.dag) or Schedule()
        if table.trigger != "hand" and (start := next_start(schedule, checks.last)):
            # The schedule knows of a weekend, or of its own edit, before the past does.
            return None if start == inf else max(due, start + wait)
        if table.trigger == "asset" and checks.span < 2 * WEEK and (inputs := self._inputs({id})):
            fed = [each.arrivals.last or each.checks.last for each in inputs]
            if max(fed) <= checks.last:
                return None
            has_missed_one = max(fed) - checks.last > (checks.usual or 0)
            return due if has_missed_one else max(fed) + wait
        is_known = table.trigger == "schedule" or checks.span > LEAST_SPAN
        return checks.past_first_weekend(due) if is_known else None

    def _by_schedule(self) -> Iterator[tuple[str, _Due]]:
        """For the tables that have too little of a past, as those of a DAG that never starts."""
        for dag, (published, _) in self.memory.scheduled.items():
            if not (schedule := self.graph.layout.dags.get(dag)):
                continue
            started = max(published, self.started.get(dag, 0))
            is_idle = (
                self.now - started > LEAST_GRACE and self._start_due(schedule, started) < self.now
            )
            for id in schedule.makes:
                table = self.memory.tables.get(id) or Table(self.graph.table(id), dag)
                if table.checks.usual or table.checks.last > started + HOUR:
                    continue
                since = max(published, table.checks.last)
                # A DAG that runs may have a branch for one day of the week. A function that gives
                # dlt's tables never loads the one that it names.
                is_passed_over = self.now - since > WEEK + DAY and started > since
                is_passed_over &= not id.startswith(LOAD) or bool(table.checks.last)
                is_passed_over = is_passed_over and self._start_due(schedule, since) < self.now
                if is_idle or is_passed_over or table.symptom("stale"):
                    self.memory.tables[id] = table
                    said = self._unrenewed(table, dag, schedule)
                    yield id, _Due(self.now, since, said)

    def _unrenewed(self, table: Table, dag: str, schedule: Schedule) -> str:
        last = self._last(table.renewed) if table.renewed else "It has never been renewed"
        waits = " and ".join(schedule.waits_for)
        why = f"waits for {waits}" if waits else "has a schedule"
        started = self.started.get(dag)
        idle = f"last started at {minute(started)}" if started else "has never started"
        return f"{last}. Its DAG {dag} {why}, and {idle}."

    def _start_due(self, schedule: Schedule, since: float) -> float:
        if first := next_start(schedule, since):
            # A DAG with data intervals first starts when a whole one has passed.
            second = first if first == inf else next_start(schedule, first) or inf
            return second + grace(second - first) if second < inf else inf
        if len(schedule.waits_for) == 1:
            for table in self._inputs(set(schedule.makes)):
                fed = table.arrivals if table.arrivals.last else table.checks
                # It has been renewed three times since.
                if len(fed.waits) >= 2 and fed.last - sum(fed.waits[-2:]) > since:
                    return since + LEAST_GRACE + sum(fed.waits[-2:])
        return since + WEEK + DAY

    def _inputs(self, ids: set[str]) -> list[Table]:
        """The watched tables that they are built from, and that other DAGs renew."""
        tables = self.memory.tables
        own = {tables[id].dag for id in ids if id in tables}
        found = {other for id in ids for other in self.graph.upstream(id)} - ids
        inputs = (tables[id] for id in found if id in tables and not id.startswith("seed."))
        return [table for table in inputs if table.checks.last and table.dag not in own]

    def _last(self, at: float) -> str:
        return f"It was last renewed {span(self.now - at)} ago, at {minute(at)}"

    def _of_dag(self, table: Table, awaits_rows: bool) -> str:
        if awaits_rows:
            return f" Its DAG {table.dag} runs, and finds nothing new."
        if self.started.get(table.dag, 0) > table.checks.last:
            return f" Its DAG {table.dag} has started since, and has not renewed it."
        return f" Its DAG {table.dag} has not started since."
