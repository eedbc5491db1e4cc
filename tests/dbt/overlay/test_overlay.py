"""The overlay is in a copy alone, shows in no artifact, and gives way to the team's own macros."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.dbt.engine.test_retry import FIRST, SECOND, count
from weirline import files
from weirline.aws import s3
from weirline.dbt import docs_site
from weirline.history.reader import Reader

pytestmark = pytest.mark.slow

PROJECT = {
    "dbt_project.yml": json.dumps({"name": "p", "profile": "mine", "on-run-end": "select 1"}),
    "packages.yml": "packages: [{local: pkg}]",
    "dbt_packages/pkg/dbt_project.yml": "{name: pkg, on-run-start: ['select 2']}",
    "models/a.sql": "{% do run_query('select 1') if var('asks', true) %} select 1 as id",
    "models/b.sql": "{% call statement() %} select 1 {% endcall %} select 1 as id",
}


def test_nothing_of_the_overlay_shows(project, warehouse, tmp_path):
    project.write(PROJECT)
    before = files.digest(files.walk(project.folder, lambda _: False))
    project.run("parse", job={"artifacts": str(tmp_path / "plain")}).check()

    project.run(job={"attempt": FIRST, "artifacts": str(tmp_path / "built")}).check()
    project.run("docs generate", flags=("--static",), job={"publish_docs": True}).check()
    state = ("--state", str(tmp_path / "plain"))
    assert project.run(select=("state:modified",), flags=state).check().nodes == {}

    assert files.digest(files.walk(project.folder, lambda _: False)) == before
    reader = Reader(warehouse.bucket)
    stored = reader.read(reader.runs(FIRST.run_id)[0].records[0].manifest)
    plain, built = (
        json.loads((tmp_path / name / "manifest.json").read_text()) for name in ("plain", "built")
    )
    for manifest in (stored, built):
        assert manifest["macros"].keys() == plain["macros"].keys()
        for id, node in plain["nodes"].items():
            assert manifest["nodes"][id]["raw_code"] == node["raw_code"]
            assert set(manifest["nodes"][id]["depends_on"]["macros"]) <= plain["macros"].keys()
    assert b"weirline_" not in s3.get(warehouse.bucket, docs_site.KEY)[0]


@pytest.mark.parametrize(
    ("kind", "adapter"), [("table", "adapter='redshift'"), ("incremental", "default")]
)
def test_the_teams_own_materialization_and_statement_win(project, warehouse, kind, adapter):
    own = f"""{{%- materialization {kind}, {adapter} -%}}
        {{% call statement('main') %}}
            create table {{{{ this }}}} as select 'own'::varchar as who
        {{% endcall %}}
        {{% do adapter.commit() %}}{{{{ return({{'relations': []}}) }}}}
    {{% endmaterialization %}}
    {{% macro statement(name=none, fetch_result=false, auto_begin=true) %}}
        {{% do log('our statement', info=true) %}}{{% set text = caller() %}}
        {{% call dbt.statement(name, fetch_result, auto_begin) %}}{{{{ text }}}}{{% endcall %}}
    {{% endmacro %}}"""
    project.write(
        {"dbt_project.yml": "{name: p, macro-paths: [../shared]}", "../shared/m.sql": own}
    )
    project.models(a=f"{{{{ config(materialized='{kind}') }}}} select 'dbt' as who")
    project.run().check()
    assert warehouse.query("select who from dbt.a") == [("own",)]
    assert "our statement" in project.log


def test_an_end_hook_finds_the_nodes_of_earlier_tries_in_results(project, warehouse):
    warehouse.query("create table public.seen (name varchar, status varchar, written int)")
    hook = """{% for result in results %}{% set whole = result.to_dict() %}
        insert into public.seen values ('{{ result.node.name }}', '{{ whole.status }}',
            {{ result.adapter_response.rows_affected if 'log' in result.node.name else 0 }});
    {% endfor %}"""
    project.write({"dbt_project.yml": json.dumps({"name": "p", "on-run-end": hook})})
    project.write({"tests/warns.sql": "{{ config(severity='warn') }} select 1"})
    warehouse.query("create table dbt.log (id int)")
    project.models(
        log="{{ config(materialized='incremental') }} select 1 as id",
        flaky="select id from public.late",
    )
    assert not project.run(job={"attempt": FIRST}).ok
    warehouse.query("create table public.late (id int)")
    project.run(job={"attempt": SECOND}).check()
    assert sorted(warehouse.query("select * from public.seen")) == [
        ("flaky", "success", 0),
        ("log", "success", 1),
        ("warns", "warn", 0),
    ]


def test_a_retry_gives_each_microbatch_model_its_own_window(project, warehouse):
    today = datetime.now(UTC).date()
    warehouse.query("create table public.divisor as select 0 as n")

    def daily(days, divisor, parent=""):
        return f"""{{{{ config(materialized='incremental', incremental_strategy='microbatch',
            event_time='day', begin='{today - timedelta(days)}', batch_size='day') }}}}
            -- {parent}
            select day, 1 / {divisor} as n from public.divisor, (select
            '{{{{ model.batch and model.batch.event_time_start.date() }}}}'::date as day) as b"""

    second_day = f"(n + abs(day - '{today - timedelta(3)}'::date))"
    project.models(long=daily(4, second_day), short=daily(2, "1", "{{ ref('long') }}"))
    assert not project.run(job={"attempt": FIRST}).ok
    warehouse.query("update public.divisor set n = 1")
    project.run(job={"attempt": SECOND}).check()
    assert (count(warehouse, "dbt.long"), count(warehouse, "dbt.short")) == (5, 3)


def test_a_secret_that_dbt_masks_in_its_events_hides_no_result(project, warehouse):
    project.models(orders="select 1 as id")
    project.write({"tests/fine.sql": "select * from {{ ref('orders') }} where false"})
    env = {"DBT_ENV_SECRET_USER": "orders", "DBT_ENV_SECRET_WORD": "pass"}
    nodes = project.run(env=env).check().nodes
    assert {id: node.status for id, node in nodes.items()} == {
        "model.p.orders": "success",
        "test.p.fine": "pass",
    }
