"""Find the tables that should have been renewed by now, and the one that is behind each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf

from weirline.history.monitors.cadence import LEAST_GRACE, grace
from weirline.history.monitors.clock import DAY, HOUR, WEEK, minute, span
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.layout import Schedule
from weirline.history.monitors.memory import Memory, Symptom, Table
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
        # What falls due soon is found too, in case it is the cause of what is late already.
        self._horizon = self.now + 3 * HOUR
        dues = dict(self._of_idle_dags())
        dues |= {id: due for id, table in tables.items() if (due := self._by_past(id, table))}
        dues = {
            id: due
            for id, due in dues.items()
            if "stale" not in self.graph.tuning(id).off
            and due.since > tables[id].excused
            and not tables[id].is_gone
        }
        late = {id for id, due in dues.items() if due.at <= self.now}
        for id in [id for id in late if not tables[id].symptom("stale")]:
            soon = self.now + grace(self.now - dues[id].since) / 2
            ours = self.graph.upstream(id) & dues.keys()
            late.update(other for other in ours if dues[other].at <= soon)
        for id, table in tables.items():
            if (symptom := table.symptom("stale")) and id in dues:
                symptom.sentence = dues[id].sentence
            elif symptom:
                table.end("stale", self.now, "It is no longer expected so soon.")
        # The tables that were last renewed together have one cause, unless one's rows do not come.
        together: dict[tuple[str, ...], str] = {}
        is_new = {id: not table.symptom("stale") for id, table in tables.items()}
        for id in sorted(
            late | {id for id in dues if not is_new[id]},
            key=lambda id: (is_new[id], self.graph.depth(id)),
        ):
            table, due = tables[id], dues[id]
            group = (table.dag, table.task) if due.awaits_rows else (table.dag, table.run, "")
            first = together.setdefault(group, id)
            if is_new[id]:
                self._open(id, due, None if first == id else first)

    def _open(self, id: str, due: _Due, fellow: str | None) -> None:
        tables, table = self.memory.tables, self.memory.tables[id]
        upstream = self.graph.upstream(id) & tables.keys()
        # A stale input does not hold up a table that another DAG renews by the clock.
        causes = (
            other
            for other in upstream
            if tables[other].symptom("stale")
            and (tables[other].dag == table.dag or table.trigger != "schedule")
        )
        cause = min(causes, key=self.graph.depth, default=fellow)
        since = int(min(due.at, self.now))
        table.symptoms.append(
            Symptom("stale", since, due.sentence, table.dag, cause, awaits_rows=due.awaits_rows)
        )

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
            return (
                due if checks.usual and max(fed) - checks.last > checks.usual else max(fed) + wait
            )
        is_known = table.trigger == "schedule" or checks.span > LEAST_SPAN
        return checks.past_first_weekend(due) if is_known else None

    def _of_idle_dags(self) -> Iterator[tuple[str, _Due]]:
        """A DAG that has never started, or has soon stopped, has left its tables no past."""
        for dag, (published, _) in self.memory.scheduled.items():
            if not (schedule := self.graph.layout.dags.get(dag)):
                continue
            since = max(published, self.started.get(dag, 0))
            if (
                self.now - since < LEAST_GRACE
                or (at := self._start_due(schedule, since)) > self.now
            ):
                continue
            for id in schedule.makes:
                table = self.memory.tables.setdefault(id, Table(self.graph.table(id), dag))
                if table.checks.last < since + HOUR and not table.checks.usual:
                    last = (
                        self._last(table.renewed) if table.renewed else "It has never been renewed"
                    )
                    waits = " and ".join(schedule.waits_for)
                    why = f"waits for {waits}" if waits else "has a schedule"
                    said = f"{last}. Its DAG {dag} {why}, and {self._idle(dag)}."
                    yield id, _Due(at, since, said)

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

    def _idle(self, dag: str) -> str:
        last = self.started.get(dag)
        return f"has not started since {minute(last)}" if last else "has never started"
