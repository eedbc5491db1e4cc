"""Answer one question, as a tree and as JSON."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from weirline.graphs import reach
from weirline.lineage import walk
from weirline.lineage.models import Models
from weirline.lineage.names import Names
from weirline.lineage.stored.project import LiveProject
from weirline.lineage.traces import ROWS, Column, Role
from weirline.progress import several

DEEPEST = 40  # Further levels of the tree are not indented further.


class Report:
    def __init__(
        self, bucket: str, asked: str, fixed: Mapping[str, Collection[str]], *, is_downstream: bool
    ) -> None:
        self._project, self._is_downstream = LiveProject(bucket, fixed), is_downstream
        self._models, self._names = Models(self._project), Names(self._project)
        start = self._names.find(asked, self._models)
        if is_downstream:
            self._walk = walk.downstream(self._models, start, self._project.readers)
        else:
            self._walk = walk.upstream(self._models, start)
        if start.name not in self._models.seen(start.table).names:
            self._walk.unknown[start].add(
                f"the columns of {self._names.table(start.table)} are not all known, "
                "so it may have none of this name"
            )

    def to_json(self) -> dict[str, Any]:
        columns = [
            {"column": self._names.column(column), "table": column.table, "role": role}
            | ({"exposures": self._project.exposures(column.table)} if self._is_downstream else {})
            for column, role in self._columns().items()
        ]
        unknown = [{"column": column, "reason": reason} for column, reason in self._unknown()]
        return {"sources": self._sources(), "columns": columns, "unknown": unknown}

    def lines(self) -> Iterator[str]:
        yield from self._tree()
        yield ""
        if self._is_downstream:
            tables = {column.table for column in self._walk.roles}
            exposures = sorted({e for table in tables for e in self._project.exposures(table)})
            roles = list(self._columns().values())
            carried, unsure = roles.count("carried"), roles.count("unknown")
            yield (
                f"It is carried into {several(carried, 'column')}, "
                f"and bears on {len(roles) - carried - unsure:,} more."
                + (f" It may feed {unsure:,} beyond what is unknown." if unsure else "")
            )
            yield f"Exposures: {', '.join(exposures) or 'none'}"
        else:
            none = "none, since no column is carried into it"
            if self._walk.unknown:
                none = "none known"
            elif "shapes" in self._walk.roles.values():
                none = "none in its SQL, but Jinja may have put in values from what shapes it"
            yield f"Sources: {', '.join(self._sources()) or none}"
        yield from (f"Unknown: {column}, because {reason}" for column, reason in self._unknown())

    def _sources(self) -> list[str]:
        if self._is_downstream:
            return []
        carried = (column for column, role in self._walk.roles.items() if role == "carried")
        return sorted(".".join(each) for each in carried if not self._models.model(each.table))

    def _unknown(self) -> list[tuple[str, str]]:
        found = self._walk.unknown.items()
        return sorted((self._names.column(at), why) for at, reasons in found for why in reasons)

    def _columns(self) -> dict[Column, Role]:
        """Downstream, what decides a model's rows bears on each of its columns."""
        found: dict[Column, Role] = {}
        for column, role in self._walk.roles.items():  # The strongest roles come first.
            if column.name != ROWS:
                found.setdefault(column, role)
            elif self._is_downstream:
                layout = self._models.seen(column.table)
                for name in [*layout.names, *[ROWS] * (not layout.is_whole)]:
                    found.setdefault(Column(column.table, name), role)
        del found[self._walk.start]
        return found

    def _tree(self) -> Iterator[str]:
        """A column that is reached twice has its branches at its first place."""
        shown, promised, worth = set[Column](), set[Column](), self._worth_showing()
        waiting: list[tuple[Column, str, str, str]] = [(self._walk.start, "", "", "")]
        while waiting:
            column, roles, lead, indent = waiting.pop()
            branches = self._branches(column, worth)
            is_repeat = column in shown
            if not is_repeat:
                # Each column of a table leads to its rows, which need telling only once.
                own_rows = Column(column.table, ROWS)
                is_told = own_rows in promised and not self._is_downstream
                branches = [each for each in branches if not (is_told and each[0] == own_rows)]
                promised.add(own_rows)
            notes = [roles, *(["see above"] * bool(branches) if is_repeat else self._notes(column))]
            said = "; ".join(filter(None, notes))
            yield f"{lead}{self._label(column)}" + (f"  ({said})" if said else "")
            shown.add(column)
            indent = indent[-3 * DEEPEST :]
            for n, (each, how) in enumerate(reversed([] if is_repeat else branches)):
                fork, below = ("├─ ", "│  ") if n else ("└─ ", "   ")
                waiting.append((each, how, indent + fork, indent + below))

    def _branches(self, column: Column, worth: set[Column]) -> list[tuple[Column, str]]:
        """Each with its roles in words, which are left out if it is carried."""
        roles = defaultdict(list)
        for each, role in self._walk.steps[column]:
            if each in worth and each != column:
                roles[each].append(role)

        def words(each: Column) -> str:
            is_rows = each.name == ROWS and (column.name == ROWS or not self._is_downstream)
            told = ["may feed" if role == "unknown" else role for role in roles[each]]
            told = [role for role in told if not is_rows or role == "may feed"]
            return "" if "carried" in told else ", ".join(told)

        in_order = sorted(roles, key=lambda e: (e.name == ROWS, "carried" not in roles[e], e))
        return [(each, words(each)) for each in in_order]

    def _worth_showing(self) -> set[Column]:
        """Upstream, a table's rows are shown only if some column or gap decides them."""
        if self._is_downstream:
            return set(self._walk.roles)
        above = defaultdict(list)
        for column, steps in self._walk.steps.items():
            for each, _ in steps:
                above[each].append(column)
        named = (column for column in self._walk.roles if column.name != ROWS)
        return reach([*named, *self._walk.unknown], above.__getitem__)

    def _label(self, column: Column) -> str:
        if column.name == ROWS:
            return f"the rows of {self._names.table(column.table)}"
        return self._names.column(column)

    def _notes(self, column: Column) -> list[str]:
        exposures = self._project.exposures(column.table) if self._is_downstream else []
        return ["unknown"] * (column in self._walk.unknown) + [f"exposure {e}" for e in exposures]
