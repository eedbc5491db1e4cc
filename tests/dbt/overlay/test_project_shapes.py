"""Whatever a project's layout and settings, dbt finds in the copy what it would in the folder."""

import json

import pytest

from tests.dbt.engine.test_retry import FIRST, SECOND, count
from weirline.dbt.job import Profile
from weirline.dbt.overlay import jinja_text
from weirline.errors import BadInput

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warehouse")]

ANN = {"own_schema": "ann", "profile": Profile(settings={"schema": "ann"})}
NAMING = """{% macro generate_schema_name(custom_schema_name, node) %}
    {{ custom_schema_name or target.schema }}{% endmacro %}"""


def settings(**more):
    usual = {"name": "p", "profile": "mine", "models": {"+materialized": "table"}}
    return {"dbt_project.yml": json.dumps(usual | more)}


def test_own_schema_leaves_comments_sql_and_other_folders_as_they_are(project, warehouse):
    warehouse.query("create table dbt.jobs as select 1 as id, 'x'::varchar as target_schema")
    snapshot = """{% snapshot s %}{% set target_schema = 'kept' %}
        {{ config(target_schema=target_schema, unique_key='id',
            strategy='check', check_cols='all') }}
        select id from dbt.jobs where target_schema = 'x' {% endsnapshot %}"""
    project.write(
        {
            "macros/naming.sql": NAMING,
            "macros/old.sql": "{# " + NAMING + " #}",
            "macros/deep/er/ten.sql": "{% macro ten() %}10{% endmacro %}",
            "snapshots/s.sql": snapshot,
        }
    )
    asked = "generate_schema_name(custom_schema_name='x', node=model) | trim"
    project.models(a=f"select {{{{ ten() }}}} as n, '{{{{ {asked} }}}}'::varchar as place")
    project.run(job=ANN).check()
    assert warehouse.query("select * from ann.a") == [(10, "ann_x")]
    assert count(warehouse, "ann_kept.s") == 1


@pytest.mark.parametrize(
    "text",
    [
        "{{ config(a=f(old=1), NAME = old, b={'old': 1}) }} where old = 1 {# config(old=1) #}",
        "{% set old = 1 %}{{ config({'NAME': old, 'meta': {'old': 2}}) }}{{ f(old=1) }}",
    ],
)
def test_only_a_setting_of_config_is_renamed(text):
    renamed = jinja_text.with_config_renamed(text.replace("NAME", "old"), "old", "new")
    assert renamed == text.replace("NAME", "new")


def test_a_path_with_two_stars_enters_every_folder(project):
    project.models(**{"a": "select 1 as id", "x/legacy/old": "select 1 as id"})
    assert set(project.run(exclude=("path:**/legacy",)).check().nodes) == {"model.p.a"}


def test_a_path_in_a_flag_starts_at_the_teams_folder(project, tmp_path):
    project.models(a="select 1 as id", b="select * from {{ ref('a') }}")
    project.run(job={"artifacts": str(tmp_path / "live")}).check()
    project.run(select=("b",), flags=("--defer", "--state", "../live")).check()
    project.run(select=("b",), defer=True, env={"DBT_STATE": "../live"}).check()


def test_a_project_may_choose_its_warnings(project):
    flags = {"warn_error_options": {"silence": ["Deprecations"]}}
    project.write(settings(flags=flags, **{"require-dbt-version": "<1.10.0"}))
    project.models(a="select 1 as id")
    assert set(project.run(flags=("--no-version-check",)).check().nodes) == {"model.p.a"}


@pytest.mark.parametrize("place", ["{{ env_var('PLACE') }}", None, "{{ var('place') }}"])
def test_a_packages_hook_waits_for_the_retry_wherever_it_is_installed(
    project, warehouse, tmp_path, place
):
    installed, hook = str(tmp_path / "elsewhere"), "insert into dbt.log values (1)"
    project.write(settings(**{"packages-install-path": place or installed}))
    project.write(
        {
            "packages.yml": "packages: [{local: k}]",
            f"{installed}/k/dbt_project.yml": json.dumps({"name": "k", "on-run-end": hook}),
        }
    )
    warehouse.query("create table dbt.log (n int)")
    project.models(a="select * from dbt.later")
    given = {"env": {"PLACE": installed}, "vars": {"place": installed}}
    first = project.run(job={"attempt": FIRST}, **given)
    if place == "{{ var('place') }}":
        with pytest.raises(BadInput, match="nothing but `env_var` in `packages-install-path`"):
            first.check()
        return
    warehouse.query("create table dbt.later (n int)")
    project.run(job={"attempt": SECOND}, **given).check()
    assert count(warehouse, "dbt.log") == 1


def test_a_table_that_a_hook_gives_away_is_not_counted(project, warehouse):
    warehouse.admin(
        """create function public.give() returns int security definer language plpgsql as $$ begin
        alter table dbt.a owner to reader; revoke all on dbt.a from public; return 1; end $$"""
    )
    hook = "post_hook={'sql': 'select public.give()', 'transaction': false}"
    project.models(a=f"{{{{ config({hook}) }}}} select 1 as id")
    assert project.run().nodes["model.p.a"].status == "success"


def test_a_wrong_flag_is_the_callers_mistake(project):
    project.models(a="select 1 as id")
    with pytest.raises(BadInput, match=r"^dbt build failed: No such option.*--nonsense"):
        project.run(flags=("--nonsense",)).check()
