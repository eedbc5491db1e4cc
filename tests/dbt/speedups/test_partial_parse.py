"""After an edit of Jinja or YAML, the warm process gives the manifest of a whole parse."""

import json
import os

import pytest

from tests.dbt.speedups.test_parse_cache import OFFLINE, PARSED
from tests.fixtures.dbt import until
from weirline.dbt.job import Profile

pytestmark = pytest.mark.slow

A, B, YAML = "models/a.sql", "models/b.sql", "models/a.yml"
FILES = {
    "models/witness.sql": PARSED,
    A: "{{ config(meta={'m': 'a b'}) }} select 1 as id",
    B: "select id from {{ ref('a') }}",
    YAML: """
groups: [{name: g, owner: {name: o}}]
sources: [{name: raw, tables: [{name: t}]}]
unit_tests: [{name: u, model: b, given: [], expect: {rows: []}}]
models:
  - {name: a, config: {meta: {y: 1}}, columns: [{name: id, data_tests: [not_null]}]}
  - name: b
    columns: [{name: id, data_tests: [{relationships: {arguments: {to: ref('a'), field: id}}}]}]
""",
}
# The file, its text before and after, and whether the project need not be parsed whole.
EDITS = [
    (A, "a b", "a  b", True),  # dbt's own checksum is the same.
    (YAML, "y: 1", "y: true", True),  # These are equal in Python.
    (YAML, "[not_null]", "[unique]", True),
    (B, "ref('a')", "source('raw', 't')", True),
    (A, "'a  b'", "graph.get('nodes', {}) | length", True),  # No parse has a graph yet.
    (B, "select", "{{ config(schema='other') }} select", False),  # The unit test moves with it.
    (YAML, "{name: t}", "{name: t, identifier: x}", False),
]


def parsed(project, folder, *flags, env=None):
    until(lambda: not project.jobs())
    project.lines.clear()
    job = {"profile": Profile(settings=OFFLINE), "artifacts": str(folder)}
    result = project.run("ls", job=job, flags=flags, env=env or {})
    if not result.ok:
        return result.explain()
    manifest = json.loads((folder / "manifest.json").read_text(), object_hook=_timeless)
    return {name: part for name, part in manifest.items() if name != "metadata"}


def _timeless(part):
    """Python would take true for 1."""
    kept = {name: value for name, value in part.items() if name != "created_at"}
    return {name: repr(value) if value is True else value for name, value in kept.items()}


def edit(project, name, before, after):
    """Keep the file's time, as a copy or a checkout may."""
    file = project.folder / name
    was = file.stat()
    assert before in file.read_text()
    file.write_text(file.read_text().replace(before, after, 1))
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))


def test_each_edit_gives_the_manifest_of_a_whole_parse(project, tmp_path):
    project.write(FILES)
    last = parsed(project, tmp_path)
    for *change, is_partial in EDITS:
        edit(project, *change)
        before, last = last, parsed(project, tmp_path)
        assert ("being parsed" not in project.log) == is_partial, change
        assert before != last == parsed(project, tmp_path, "--no-partial-parse"), change


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ((A, "meta=", "group='g', access='private', meta="), "is private"),
        ((A, "meta=", "enabled=false, meta="), "is disabled"),
        ((YAML, "models:", "models:\n  - {name: b}"), "two schema.yml entries"),
    ],
)
def test_an_edit_that_spoils_another_node_fails_at_once(project, tmp_path, change, error):
    project.write(FILES)
    parsed(project, tmp_path)
    edit(project, *change)
    assert error in parsed(project, tmp_path)


def test_an_entry_that_goes_while_a_related_one_changes_is_gone(project, tmp_path):
    project.write(FILES)
    parsed(project, tmp_path)
    project.write({YAML: FILES[YAML].replace("y: 1", "y: 2").partition("  - name: b")[0]})
    assert not any("relationships" in id for id in parsed(project, tmp_path)["nodes"])


def test_a_variable_that_an_unedited_model_reads_is_still_watched(project, tmp_path):
    project.write(FILES | {B: "{{ config(alias=env_var('E', 'unset')) }} select 1"})
    parsed(project, tmp_path)
    edit(project, A, "a b", "c")
    parsed(project, tmp_path)
    assert parsed(project, tmp_path, env={"E": "e"})["nodes"]["model.p.b"]["alias"] == "e"
