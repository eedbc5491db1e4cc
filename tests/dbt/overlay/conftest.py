from tests.fixtures.dbt import gate, project, worker  # noqa: F401
