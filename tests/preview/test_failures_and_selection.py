"""A project that is partly broken already, and what --select and --exclude make of its edit."""

import pytest

from weirline.errors import BadInput
from weirline.preview import render
from weirline.preview.findings import Selection

pytestmark = pytest.mark.slow

LACKING = sorted(f"lacking_{number}" for number in range(25))
PROPERTIES = """
sources: [{name: raw_data, tables: [{name: absent}]}]
models:
  - name: middle
    columns:
      - {name: id, data_tests: [unique]}
      - {name: note, data_tests: [not_null]}
"""
MODELS = {
    "root": "select 1 as id, 1 as divisor",
    "middle": "select id, null::varchar as note from {{ ref('root') }}",
    "leaf": "select id from {{ ref('middle') }}",
    "divided": "select id / divisor as share from {{ ref('root') }}",
    "closed": "select id from {{ ref('root') }}, private.keys",
}
MODELS |= dict.fromkeys(
    LACKING, "select id from {{ ref('root') }}, {{ source('raw_data', 'absent') }}"
)
EDIT = {"models/root.sql": "select 2 as id, 0 as divisor"}


@pytest.fixture(scope="module")
def live(module_project, module_warehouse):
    module_project.write({"models/all.yml": PROPERTIES})
    module_project.models(**MODELS)
    module_project.run("run", select=["+leaf", "divided"]).check()
    module_warehouse.admin("create schema private; create table private.keys as select 1 as key")
    return module_project


@pytest.fixture(scope="module")
def found(live):
    return live.preview(EDIT)


def test_what_the_edit_broke_is_told_from_what_was_broken_before(found):
    assert (found.ok, found.errors) == (False, {"divided": "division by zero"})
    assert sorted(found.broken_before) == [*LACKING, "not_null_middle_note"]
    assert render.terminal(found)[0].endswith("1 not known; 1 failed; 26 broken before")


def test_each_cause_is_given_once_and_markdown_quotes_no_message(found):
    text = "\n".join(render.terminal(found))
    assert text.count('"raw_data.absent" does not exist') == 1
    assert "Broken before: not_null_middle_note\n  Got 1 result" in text
    markdown = render.markdown(found)
    assert "and 13 more, for want of <code>raw&#95;data.absent</code>" in markdown
    assert "division" not in markdown


def test_a_model_that_only_the_preview_may_not_read_is_not_called_broken(found):
    (closed,) = (model for model in found.models if model.name == "closed")
    assert "the preview's user lacks a privilege" in closed.not_known.reason


def test_a_selected_model_is_built_on_its_changed_parents(live):
    found = live.preview(EDIT, selection=Selection(["leaf lacking_0"]))
    assert {model.name: model.rows_added for model in found.models} == {
        "leaf": 1,
        "lacking_0": None,
    }
    assert found.ok and list(found.broken_before) == ["lacking_0"]
    assert {"root", "middle", "divided"} < set(found.left_out)


def test_what_is_built_on_an_excluded_change_is_not_known(live):
    found = live.preview(EDIT, selection=Selection(["+leaf"], exclude=["middle"]))
    models = {model.name: model for model in found.models}
    assert (sorted(models), models["root"].rows_added) == (["leaf", "root"], 1)
    assert models["leaf"].not_known.names == ["middle"]


def test_a_selection_that_matches_nothing_is_refused(live):
    with pytest.raises(BadInput, match="no_such_model"):
        live.preview(EDIT, selection=Selection(["no_such_model"]))
