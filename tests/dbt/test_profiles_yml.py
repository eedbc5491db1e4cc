"""weirline.toml decides where dbt builds, and what it may read."""

import pytest

from tests.fixtures.dbt import project, worker  # noqa: F401
from tests.fixtures.warehouse import prepare
from weirline.config import Config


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
