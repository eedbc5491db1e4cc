"""Two projects that would build the same table."""

import pytest

from tests.fixtures.dbt import Project
from weirline.errors import BadInput

pytestmark = pytest.mark.slow


@pytest.fixture
def second(project, tmp_path):
    made = Project(tmp_path / "second", project.worker)
    made.write({"dbt_project.yml": "name: second"})
    return made


def test_a_second_project_may_not_replace_the_firsts_table(project, second, warehouse):
    project.models(orders="{{ config(enabled=var('nightly', false)) }} select 1 as id")
    project.models(hourly="select 1 as id")
    project.run(vars={"nightly": True}, select=("orders",)).check()
    project.run().check()
    second.models(orders="select 2 as id", other="select 2 as id")

    both = r"dbt\.orders is built by model\.p\.orders.*model\.second\.orders"
    with pytest.raises(BadInput, match=both):
        second.run().check()

    made = "select relname from pg_class where relnamespace = 'dbt'::regnamespace order by 1"
    assert warehouse.admin(made) == [("hourly",), ("orders",)]
    warehouse.query("drop table dbt.orders")
    second.run().check()


def test_nor_may_it_by_way_of_a_package_that_both_have(project, second, warehouse):
    for each in (project, second):
        each.write(
            {
                "packages.yml": "packages: [{local: shared}]",
                "dbt_packages/shared/dbt_project.yml": "name: shared",
                "dbt_packages/shared/models/orders.sql": "select {{ var('tenant') }} as tenant",
            }
        )
    project.run(vars={"tenant": 1}).check()
    assert "would replace it" in second.run(vars={"tenant": 2}).error
    assert warehouse.query("select tenant from dbt.orders") == [(1,)]
