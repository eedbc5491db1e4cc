"""Every test reaches loopback only, with fake credentials and no telemetry."""

import gc
import os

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

pytest_plugins = [
    "tests.fixtures.aws",
    "tests.fixtures.warehouse",
    "tests.fixtures.scheduling",
    "tests.fixtures.databases",
]

# The process holds Airflow, moto and the CDK, and by default spends a tenth of its time or more in
# searching them for garbage.
gc.set_threshold(50_000)
