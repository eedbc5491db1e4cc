"""The YAML by which a dbt project names the tables of a database source."""

from typing import Any

import yaml

from weirline import threads
from weirline.config import Database
from weirline.errors import WeirlineError
from weirline.sources.copies.notes import Notes
from weirline.sources.copies.records import Shape
from weirline.sources.landing import Landing
from weirline.sources.log import Log


def text(landing: Landing, name: str, source: Database) -> str:
    """It reads the landing alone."""
    notes = Notes.of(landing, name)
    names = sorted(notes.names[title] for title in notes.names.keys() - notes.gone)

    def last_shape(table: str) -> Shape | None:
        loads = Log(landing, f"{source.schema_name}.{table}").backwards()
        return next((entry.copied.shape for _, entry in loads if entry.copied), None)

    shapes = zip(names, threads.each(last_shape, names, 8), strict=True)
    if not (tables := [_table(table, shape) for table, shape in shapes if shape]):
        raise WeirlineError(f"Nothing has been copied yet. Run `weirline run load-{name}` first.")
    described = {"name": name.replace("-", "_"), "schema": source.schema_name, "tables": tables}
    return yaml.safe_dump({"sources": [described]}, sort_keys=False, allow_unicode=True)


def _table(name: str, shape: Shape) -> dict[str, Any]:
    columns = []
    for column in shape.columns:
        kind, size, scale = column.type
        sizes = f"({size}, {scale})" if kind == "numeric" else f"({size})" if size else ""
        # A quoted name may be a reserved word, such as user.
        columns.append({"name": column.name, "data_type": kind + sizes, "quote": True})
        if column.name in shape.key:
            columns[-1]["data_tests"] = (
                ["unique", "not_null"] if len(shape.key) == 1 else ["not_null"]
            )
    meta = {"config": {"meta": {"primary_key": list(shape.key)}}} if shape.key else {}
    return {"name": name, "quoting": {"identifier": True}, **meta, "columns": columns}
