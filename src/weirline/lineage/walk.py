"""Follow a column through the models, to its sources or to all that it feeds."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from weirline.lineage import traces
from weirline.lineage.layouts import Field, Layout, Rest
from weirline.lineage.models import Models
from weirline.lineage.traces import ANY, ROWS, Column, Read, Role, Trace

Step = Callable[[Column], Iterable[Read]]


@dataclass
class Walk:
    start: Column
    steps: dict[Column, list[Read]] = field(default_factory=dict)  # from each column reached
    # On the strongest way from the start: "carried" if every step is, or else the first other role.
    roles: dict[Column, Role] = field(default_factory=dict)
    unknown: dict[Column, set[str]] = field(default_factory=lambda: defaultdict(set))


def upstream(
    models: Models, start: Column, is_followed: Callable[[Column], bool] = lambda _: True
) -> Walk:
    walk = Walk(start)

    def step(column: Column) -> Iterator[Read]:
        made = models.made(column.table)
        if column.name == ROWS:
            trace = made.rows if made else Trace(gaps=models.given(column.table).rows.gaps)
        else:
            trace = made.column(column.name) if made else traces.NOTHING
            trace |= traces.of(column.table, ROWS, "filters")
        for gap in (each for each in trace.gaps if not each.is_ahead):
            # What is unknown of a whole model is said once, at its rows.
            if column.name == ROWS or not (made and gap in made.rows.gaps):
                walk.unknown[column].add(gap.reason)
        # A model's own rows are always followed: a sum changes with the rows that it adds up.
        own_rows = Column(column.table, ROWS)
        yield from (r for r in trace.reads if r.column == own_rows or is_followed(r.column))

    return _follow(walk, step)


def downstream(models: Models, start: Column, readers: Callable[[str], Iterable[str]]) -> Walk:
    """Beyond a gap it goes on to all that may be fed, in the role "unknown"."""
    walk, uses = Walk(start), cache(lambda table: _Uses(models, table))

    def step(column: Column) -> Iterator[Read]:
        reading = set(readers(column.table))
        if models.made(column.table):
            reading.add(column.table)  # A hook or an increment may read the model's own table.
        else:
            for gap in models.given(column.table).rows.gaps:
                walk.unknown[Column(column.table, ROWS)].add(gap.reason)
        for reader in reading:
            for name, role, reason in uses(reader).of(column):
                if reason:
                    walk.unknown[Column(reader, name)].add(reason)
                yield Read(Column(reader, name), role)

    return _follow(walk, step)


class _Uses:
    """One model, turned round: for each column that it reads, its own columns that use it."""

    def __init__(self, models: Models, table: str) -> None:
        self._uses: dict[Column, list[tuple[str, Role, str]]] = defaultdict(list)
        # A table that is no model uses a column only if a hook may write it.
        made = models.made(table) or Layout(rows=Trace(gaps=models.given(table).rows.gaps))
        self._rests = [item for item in made.items if isinstance(item, Rest)]
        self._note(ROWS, made.rows)
        for item in made.items:
            own = Trace(item.trace.reads, item.trace.gaps - made.rows.gaps)
            if isinstance(item, Field):
                self._note(item.name, own)
            else:  # These columns have no names to list, so the whole table stands for them.
                self._note(ROWS, item.extra)

    def _note(self, name: str, trace: Trace) -> None:
        for column, role in trace.reads:
            self._uses[column].append((name, role, ""))
        for gap in trace.gaps:
            for column in gap.hides:
                self._uses[column].append((name, "unknown", gap.reason))

    def of(self, column: Column) -> Iterator[tuple[str, Role, str]]:
        """The name of each, its role, and the reason if that is "unknown"."""
        yield from self._uses.get(column, ())
        yield from self._uses.get(Column(column.table, ANY), ())
        if bare := column.table.partition(".")[2]:
            yield from self._uses.get(Column(bare, ANY), ())
        for rest in self._rests:
            if rest.table == column.table and column.name not in (ROWS, *rest.without):
                yield column.name, "carried", ""


def _follow(walk: Walk, step: Step) -> Walk:
    """It takes the carried ways first and the unknown last, so a column gets its strongest role."""
    carried, indirect, unknown = (deque[Read]() for _ in range(3))
    carried.append(Read(walk.start, "carried"))
    while waiting := carried or indirect or unknown:
        column, so_far = waiting.popleft()
        if column in walk.roles:
            continue
        walk.roles[column] = so_far
        walk.steps[column] = sorted(set(step(column)))
        for reached, role in walk.steps[column]:
            if "unknown" in (so_far, role):
                unknown.append(Read(reached, "unknown"))
            elif so_far == role == "carried":
                carried.append(Read(reached, role))
            else:
                # A table's rows have no role of their own. The column that decides them has.
                is_open = so_far == "carried" or (column.name == ROWS and reached.name != ROWS)
                indirect.append(Read(reached, role if is_open else so_far))
    return walk
