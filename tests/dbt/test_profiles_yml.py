"""weirline.toml decides where dbt builds, and what it may read."""

import json

import pytest

from tests.fixtures.dbt import project, worker, write  # noqa: F401
from tests.fixtures.warehouse import prepare
from weirline.config import Config
from weirline.dbt.engine import other_databases


@pytest.mark.slow
def test_dbt_reads_anothers_schema_and_builds_in_its_own_by_settings_alone(project, warehouse):  # noqa: F811
    place = warehouse.deployment.warehouse
    settings = Config.model_validate({"name": "a", "dbt": {"schema": "Analytics", "threads": 7}})
    variables = settings.dbt_variables("local")
    prepare(place, Schema=settings.dbt.schema_name)
    warehouse.admin("create schema crm; create schema analytics_theirs")
    warehouse.admin("create table crm.person as select 1 as id")
    project.models(
        people="select id, {{ target.threads }} as threads from crm.person",
        misplaced="{{ config(schema='theirs') }} select 1 as id",
    )

    nodes = project.run("run", env=variables).nodes
    assert "warehouse.read_schemas" in nodes["model.p.people"].message
    assert "warehouse.setup_sql" in nodes["model.p.misplaced"].message

    prepare(place, Schema=settings.dbt.schema_name, ReadSchemas=["crm"])
    assert project.run("run", env=variables).nodes["model.p.people"].passed
    assert project.run("run").nodes["model.p.people"].passed
    assert warehouse.query("select * from analytics.people") == [(1, 7)]
    assert warehouse.query("select * from dbt.people") == [(1, 4)]


@pytest.mark.parametrize(
    ("database", "place", "needs_it"),
    [
        ("lake", "", True),
        ("lake", "dbt_packages/crm/", True),
        ("DEV", "", False),
        ("{{ target.database }}", "", False),
        ("{{ env_var('FAR') }}", "", True),
        ("{{ env_var('UNSET', 'dev') }}", "", False),
        ("{{ var('far', target.database) }}", "dbt_packages/crm/", True),
        ("{{ 'lake' if target.name == 'prod' else 'dev' }}", "", False),
        ("{{ 'dev' | as_text }}", "", True),
    ],
)
def test_only_a_source_in_another_database_changes_the_profile(tmp_path, database, place, needs_it):
    source = json.dumps({"sources": [{"name": "s", "database": database}]})
    files = {f"{place}dbt_project.yml": "name: crm", f"{place}models/deep/s.yaml": source}
    write(tmp_path, files | {"dbt_project.yml": "{name: p, vars: {far: lake}}"})
    found = other_databases.settings(tmp_path, {"dbname": "dev", "name": "dev"}, {"FAR": "lake"})
    assert found == ({"datasharing": True} if needs_it else {})


LAKE = """
sources:
  - name: lake
    database: "{{ var('far', target.database) }}"
    schema: public
    config: {freshness: {error_after: {count: 1, period: hour}}}
    tables: [{name: people}, {name: absent, config: {freshness: null}}]
"""
FOUND = """
{{ load_relation(source('lake', 'people')) }} {{ load_relation(source('lake', 'absent')) }}
{% for each in adapter.get_columns_in_relation(source('lake', 'people')) %}
{{ each.name }}{% endfor %}
"""


@pytest.mark.slow
def test_dbt_finds_a_loaded_table_as_the_source_of_another_database(project, warehouse, tmp_path):  # noqa: F811
    warehouse.query("create table people as select 1 as id, 'Zoe'::varchar(9) as name")
    write(project.folder, {"models/lake.yml": LAKE, "models/found.sql": FOUND})
    far = {"vars": {"far": "lake"}}

    assert project.run("source freshness", **far).nodes["source.p.lake.people"].passed
    project.run(
        "docs generate", flags=("--static",), job={"artifacts": str(tmp_path / "out")}, **far
    )
    compiled = (tmp_path / "out/compiled/p/models/found.sql").read_text()
    assert compiled.split() == ['"lake"."public"."people"', "None", "id", "name"]
    (people,) = json.loads((tmp_path / "out/catalog.json").read_text())["sources"].values()
    assert people["metadata"]["database"] == "lake"
    assert people["columns"]["name"]["type"] == "character varying(9)"
