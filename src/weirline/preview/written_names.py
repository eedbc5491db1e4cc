"""Which names the project's files hold. A column that a pivot makes is named by a row's value."""

import re
from collections.abc import Iterable, Iterator

from weirline.dbt.overlay.folders import FILE
from weirline.dbt.plan import manifest
from weirline.preview.findings import Preview
from weirline.preview.versions import Version, dotted


def among(preview: Preview, versions: Iterable[Version]) -> list[str]:
    """Of the names of tables and columns that the preview has."""
    versions = list(versions)
    tables, columns = set(_tables(preview)), set(_columns(preview))
    if not tables:
        return []
    text = "\n".join(each for version in versions for each in _texts(version)).lower()
    whole = set(re.findall(r"\w+", text))
    for version in versions:
        nodes = version.project.resources.values()
        whole |= {node.name for node in nodes} | set(map(dotted, version.tables.values()))
        whole |= {node.relation.table for node in nodes if node.relation}
        whole |= {schema for schema, _ in version.tables.values()}

    def is_written(name: str) -> bool:
        is_phrase = not name.isidentifier() and f'"{name.lower()}"' in text
        return name in whole or name.lower() in whole or is_phrase

    # A table's schema and name may be written apart. The parts of a column such as 12.50 may not.
    apart = {name for name in tables - columns if all(map(is_written, name.split(".")))}
    return sorted(apart.union(filter(is_written, tables | columns)))


def _tables(preview: Preview) -> Iterator[str]:
    for tables in preview.missing_inputs.values():
        yield from tables
    for model in preview.models:
        yield from filter(None, (model.name, model.relation, model.moved_from))
        for each in filter(None, (model, model.next_run)):
            yield from each.not_known.names if each.not_known else ()


def _columns(preview: Preview) -> Iterator[str]:
    for model in preview.models:
        for each in filter(None, (model, model.next_run)):
            yield from (*each.columns_added, *each.columns_removed, *each.columns_retyped)
            yield from (*each.changed_columns, *each.differing_columns, *each.volatile_columns)


def _texts(version: Version) -> Iterator[str]:
    """A seed's rows are data, so only its header counts."""
    files = manifest.files(version.manifest) | {(version.project.name, FILE)}
    for path in (version.roots[package] / name for package, name in files):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                yield file.readline() if path.suffix.lower() == ".csv" else file.read()
