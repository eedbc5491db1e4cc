"""Which changes a kept parse outlasts. tests/edit_loop compares the results with stock dbt's."""

import json
import subprocess
from pathlib import Path

import pytest

import weirline
from tests.dbt.speedups.test_parse_cache import PARSED, alias
from weirline import venvs
from weirline.dbt.plan import manifest
from weirline.dbt.speedups import file_stamps

ALIKE = [
    ("select 'a b'", "select 'a  b'"),
    ("select {{ ref('a') }}", "-- Note.\nselect 1,\n{{ref( 'a' )}} {# and more #}"),
    (
        "{% if x %}a{% elif y %}{% else %}c{% endif %}",
        "{% if x %}{% elif y %}b{% else %}{% endif %}",
    ),
    ("{% for x in y %}{{ x }}{% endfor %}", "{% for x in y %}sum({{ x }}),{% endfor %}"),
]
UNLIKE = [
    ("{{ ref('a') }}", "{{ ref('b') }}"),
    ("{{ ref('a') }} {{ ref('b') }}", "{{ ref('b') }} {{ ref('a') }}"),
    ("{{ ref('a') }}", "{# {{ ref('a') }} #}"),
    ("{{ ref('a') }}", "{% raw %}{{ ref('a') }}{% endraw %}"),
    ("{{ config(alias='a b') }}", "{{ config(alias='a  b') }}"),
    ("{{ f(1) }}", "{{ f(true) }}"),
    ("{% set x %}a{% endset %}", "{% set x %}b{% endset %}"),
    ("{% call f() %}a{% endcall %}", "{% call f() %}b{% endcall %}"),
    ("{% if x %}{{ f() }}{% endif %}", "{% if x %}{% else %}{{ f() }}{% endif %}"),
    ("{% for x in y recursive %}a{% endfor %}", "{% for x in y recursive %}b{% endfor %}"),
]


@pytest.mark.slow
def test_only_text_that_no_jinja_can_read_may_differ():
    code = f"""from weirline.dbt.speedups.text_edits import parse_alike
print([parse_alike(*pair) for pair in {ALIKE + UNLIKE}])"""
    env = {"PYTHONPATH": str(Path(weirline.__file__).parent.parent)}
    said = subprocess.check_output([venvs.dbt() / "bin/python", "-c", code], env=env, text=True)
    assert json.loads(said.lower()) == [True] * len(ALIKE) + [False] * len(UNLIKE)


@pytest.mark.slow
def test_a_project_whose_jinja_reads_a_models_code_is_parsed_whole(project):
    project.models(a=f"{{{{ config(alias='n' ~ model.raw_code[-1]) }}}} {PARSED}")
    assert alias(project) == "n1"
    project.models(a=f"{{{{ config(alias='n' ~ model.raw_code[-1]) }}}} {PARSED}2")
    assert alias(project) == "n2"


def test_reading_an_edited_model_again_gives_the_project_that_a_whole_reading_does():
    model = {"unique_id": "model.p.a", "resource_type": "model", "fqn": ["p", "a"]}
    model |= {"package_name": "p", "path": "a.sql", "original_file_path": "models/a.sql"}
    model |= {"raw_code": "select 1", "checksum": {"name": "sha256", "checksum": "1"}}
    macro = {"package_name": "p", "name": "m", "macro_sql": "run_query", "original_file_path": ""}
    whole = {"metadata": {"project_name": "p", "dbt_version": ""}, "macros": {"macro.p.m": macro}}
    before = manifest.read(whole | {"nodes": {"model.p.a": model}}, "old")

    edited = {"model.p.a": manifest.with_code(model, manifest.Code("select m", "2"))}
    after = manifest.read_again(before, edited, "new")
    assert after == manifest.read(whole | {"nodes": edited}, "new")
    assert after["model.p.a"].definition != before["model.p.a"].definition


def test_an_editors_own_files_are_no_change(tmp_path):
    for name in ("a.sql", ".a.sql.swp", "a.sql~", "#a.sql#"):
        (tmp_path / name).touch()
    (tmp_path / ".#a.sql").symlink_to("user@host.1")
    assert list(file_stamps.take(tmp_path, [(".", True), ("none", True)]).files) == ["a.sql"]


def test_a_disk_that_keeps_whole_seconds_may_hide_a_later_write():
    second = 1_000_000_000
    coarse, fine = (file_stamps.Stamps({"a": (1, 1, at)}) for at in (5 * second, 5 * second + 1))
    assert coarse.has_write_since(6 * second)
    assert not fine.has_write_since(6 * second)
