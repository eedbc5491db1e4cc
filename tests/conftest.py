"""Every test reaches loopback only, with fake credentials and no telemetry."""

import os

import pytest
from hypothesis import settings

for name in [name for name in os.environ if name.startswith(("AWS_", "AIRFLOW", "DBT_"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_DISABLE_HOST_PREFIX_INJECTION="true",
    # A call that no fixture has redirected fails here, on loopback.
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    WEIRLINE_CMC_URL="http://127.0.0.1:1",
    DO_NOT_TRACK="1",
    DBT_SEND_ANONYMOUS_USAGE_STATS="false",
    CDK_DISABLE_CLI_TELEMETRY="true",
    JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION="1",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.fixtures.aws", "tests.fixtures.warehouse", "tests.fixtures.laptop"]
# Beside those marked so. Projects get test_ingestion.py, and not our markers.
SLOW = (
    *("e2e/", "chaos/", "dbt_project/", "test_ingestion", "quotes/report/test_document"),
    *("airflow/test_operators", "airflow/test_microbatch", "airflow/test_group_tasks"),
    *("cdk/handlers/test_warehouse_setup", "cdk/test_checks", "releases/test_publishing"),
    *("quotes/test_repair", "quotes/test_task_work"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With several processes, keep each file in one, and all that share the laptop stack in one."""
    items.sort(key=lambda item: item.path.parent.name != "e2e")  # the longest group starts first
    for item in items:
        group = "e2e" if item.path.parent.name == "e2e" else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
        if item.nodeid.removeprefix("tests/").startswith(SLOW):
            item.add_marker(pytest.mark.slow)
