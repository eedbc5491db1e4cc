"""The names by which a person knows the project's tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from difflib import get_close_matches

from weirline.errors import BadInput
from weirline.lineage.models import Models
from weirline.lineage.stored.project import LiveProject
from weirline.lineage.traces import ANY, ROWS, Column


class Names:
    def __init__(self, project: LiveProject) -> None:
        self._project = project
        self._tables: dict[str, set[str]] = defaultdict(set)
        self._own: dict[str, str] = {}
        for table, ids in project.ids.items():
            for id in ids:
                # After its kind and its package, an id has a model's name, or SOURCE.TABLE.
                self._tables[id.split(".", 2)[2].lower()].add(table)
            if ids[0].startswith(("model.", "snapshot.")):
                self._own[table] = ids[0].split(".", 2)[2].lower()
        shared = Counter(self._own.values())
        self._own = {table: name for table, name in self._own.items() if shared[name] == 1}
        for name, tables in list(self._tables.items()):
            # A source's table or a versioned model may be given by one half of its name.
            first, _, last = name.partition(".")
            short = first if tables & self._own.keys() else last
            if last and short not in self._own.values():
                self._tables[short] |= tables
        self._tables |= {table: {table} for table in project.ids}

    def table(self, table: str) -> str:
        """A model's name, or SCHEMA.TABLE for anything else."""
        return self._own.get(table, table)

    def column(self, column: Column) -> str:
        return f"{self.table(column.table)}.{ANY if column.name == ROWS else column.name}"

    def find(self, asked: str, models: Models) -> Column:
        parts = asked.strip().lower().replace('"', "").split(".")
        if len(parts) < 2 or not all(parts) or parts[-1] == ANY:
            raise BadInput(f"Give MODEL.COLUMN or SCHEMA.TABLE.COLUMN, not {asked[:200]!r}.")
        # A column's own name may have a dot, so the longest name of a table is taken.
        for length in range(len(parts) - 1, 0, -1):
            name, column = ".".join(parts[:length]), ".".join(parts[length:])
            if table := self._one_table(name):
                layout = models.seen(table)
                if layout.is_whole and column not in layout.names:
                    raise BadInput(f"{name} has no column {column}.{_near(column, layout.names)}")
                return Column(table, column)
        name = ".".join(parts[:-1])
        if self._one_table(whole := ".".join(parts)):
            raise BadInput(f"{whole} is a table. Add a column, as in {whole}.COLUMN.")
        raise BadInput(
            f"The live release has no model, seed or source {name[:200]}, and no table of that "
            f"name was loaded.{_near(name, self._tables) or ' A new model needs `weirline sync`.'}"
        )

    def _one_table(self, name: str) -> str | None:
        if len(tables := sorted(self._tables.get(name, ()))) > 1:
            raise BadInput(f"{name} may mean {' or '.join(tables)}. Give one of those.")
        if tables:
            return tables[0]
        is_plain = re.fullmatch(r"\w{1,127}\.\w{1,127}", name)
        return name if is_plain and self._project.is_loaded(name) else None


def _near(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name[:200], known, 3)
    return f" Did you mean {' or '.join(close)}?" if close else ""
