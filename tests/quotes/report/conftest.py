from tests.dbt_project.conftest import project  # noqa: F401
from tests.fixtures.browser import browser  # noqa: F401
from tests.fixtures.dbt import worker  # noqa: F401
