"""The deployed policies allow every AWS call that was made, and grant nothing without a reason.

The file's name puts it last, so it judges the calls of all the other tests on this stack too.
"""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from fnmatch import fnmatchcase

import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.fixtures.permissions import Trail, Use, not_allowed, secret_arn, unused
from tests.quotes.bodies import coin, latest
from weirline.quotes.appender import COPY_ABOVE

AIRFLOW, DEPLOY, WAREHOUSE = "*-airflow", "*DeployRole*", "*WarehouseRole*"
PREVIEW = "*-preview"
MWAA = "MWAA's own need, from AWS's policy for an execution role"
LATER = "Only an update or a destroy does this; tests/cdk/test_lifecycle.py judges those calls"
RESTORE = "Only a deploy after a destroy does this"
COPIES = "A database source does this, in test_databases.py, which may not have run"
BUCKET = "arn:aws:s3:::*[0-9]"
# Why a grant may go unused here, by its role, actions and resource.
REASONS = {
    (AIRFLOW, "airflow:PublishMetrics", "*"): MWAA,
    (AIRFLOW, "kms:Decrypt kms:DescribeKey kms:Encrypt kms:GenerateDataKey*", "*"): MWAA,
    (AIRFLOW, "logs:Create* logs:Describe* logs:Get* logs:PutLogEvents", "*"): MWAA,
    (AIRFLOW, "sqs:*Message sqs:ChangeMessageVisibility sqs:GetQueue*", "*:airflow-celery-*"): MWAA,
    (AIRFLOW, "s3:GetAccountPublicAccessBlock", "*"): MWAA,
    (AIRFLOW, "s3:GetObject[*] s3:GetBucket[*] s3:List[*]", "arn:aws:s3:::*"): MWAA,
    ("*Functions*", "logs:CreateLogStream logs:PutLogEvents", "*"): "Lambda writes the logs",
    ("*RejectedIAMRole*", "logs:*LogStream* logs:PutLogEvents", "*"): "The VPC writes flow logs",
    ("*CopyRole*", "s3:GetBucketLocation s3:ListBucket", BUCKET): "Redshift does this for COPY",
    ("*CopyRole*", "s3:GetObject", "*/staging/[*]"): "Redshift does this for COPY",
    ("*CopyRole*", "s3:GetObject", "*/landing/copies/[*]"): "Redshift does this for COPY",
    (AIRFLOW, "s3:DeleteObject", "*/landing/copies/[*]"): COPIES,
    (AIRFLOW, "secretsmanager:CreateSecret", "*/hash-key-*"): COPIES,
    (AIRFLOW, "s3:AbortMultipartUpload", "*"): "boto3 does this when a large upload fails",
    (PREVIEW, "redshift-data:DescribeStatement", "*"): "A statement that outlasts its first answer",
    (PREVIEW, "redshift-data:CancelStatement", "*"): "A preview that is interrupted or times out",
    (DEPLOY, "s3:DeleteObject", "*/dags/[*]"): "A deploy removes a DAG file that was deleted",
    (DEPLOY, "s3:DeleteObject", "*/releases/[*]"): "A deploy prunes releases after a week",
    (DEPLOY, "airflow:GetEnvironment cloudformation:DescribeStacks", "*"): LATER,
    (DEPLOY, "s3:GetObjectVersion", "*/mwaa/[*]"): LATER,
    (WAREHOUSE, "redshift-serverless:UpdateUsageLimit", "*"): LATER,
    (WAREHOUSE, "redshift-serverless:DeleteUsageLimit", "*"): LATER,
    (WAREHOUSE, "redshift-serverless:GetSnapshot redshift-serverless:Restore*", "*"): RESTORE,
    (
        WAREHOUSE,
        "secretsmanager:CreateSecret secretsmanager:DescribeSecret secretsmanager:UpdateSecret "
        "secretsmanager:RotateSecret secretsmanager:TagResource secretsmanager:GetRandomPassword "
        "secretsmanager:DeleteSecret",
        "*",
    ): "In a restore, Redshift makes its admin's secret with the caller's permissions",
}
FAILING = """
    from airflow.sdk import DAG, task

    with DAG("fails"):
        task(lambda: 1 / 0, task_id="divide")()
"""
SETTINGS = """
[sources.orders]
files = "s3://acme-raw/orders/"

[env.local]
github = "acme@1/shop@2"

[env.local.warehouse]
setup_sql = "warehouse.sql"
read_schemas = ["crm"]
readers = ["analyst"]
reader_schemas = ["dbt_marts"]
"""
THEIRS = {
    "warehouse.sql": "create schema crm; create table crm.person as select 1 as id, 'Ada' as name",
    "samples/orders/1.csv": "id,person_id\n7,1\n",
    "dbt/models/named_orders.sql": """
        {{ config(schema='marts', materialized='table') }}
        select o.id, p.name from raw_data.orders as o join crm.person as p on p.id = o.person_id
    """,
    "dags/theirs.py": """
        from airflow.providers.amazon.aws.transfers.s3_to_redshift import S3ToRedshiftOperator
        from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
        from airflow.sdk import DAG

        from weirline.airflow import DbtRunOperator, LoadOperator

        with DAG("theirs"):
            DbtRunOperator(task_id="dbt", select="named_orders")
            LoadOperator(task_id="fetch", table="raw_data.pages", fetch=lambda: [{"page": 1}])
            SQLExecuteQueryOperator(
                task_id="make", conn_id="weirline", sql="create table public.stock (a int, b int)"
            ) >> S3ToRedshiftOperator(
                task_id="copy",
                redshift_conn_id="weirline",
                s3_bucket="acme-raw",
                s3_key="orders/",
                schema="public",
                table="stock",
                copy_options=["csv", "ignoreheader 1"],
            )
    """,
}
# The laptop logs a call under the role that its session token names.
AS_ROLE = """
import sys
from weirline.cli.main import main
from weirline.local import state

adopt, role = state.adopt, sys.argv.pop()
state.adopt = lambda environment: adopt(environment | {"AWS_SESSION_TOKEN": role})
main()
"""


def reasons(grant):
    return [
        (role, action, resource)
        for role, actions, resource in REASONS
        for action in actions.split()
        if fnmatchcase(grant.role, role)
        and fnmatchcase(grant.action, action)
        and fnmatchcase(grant.resource, resource)
    ]


def unexplained(calls, grants):
    return [grant for grant in unused(calls, grants) if not reasons(grant)]


@pytest.fixture(scope="module")
def theirs(laptop):
    """The stack with a team's own source, schemas and DAG, after a run and a preview of them."""
    with laptop.changed():
        laptop.write(
            THEIRS | {"weirline.toml": (laptop.root / "weirline.toml").read_text() + SETTINGS}
        )
        laptop.up()
        laptop.run("theirs").check()
        model = "dbt/models/named_orders.sql"
        laptop.write({model: THEIRS[model] + "where o.id < 0"})
        role = f"{laptop.deployment.airflow_name}-{laptop.deployment.region}-preview"
        command = [sys.executable, "-c", AS_ROLE, "preview", "--json", role]
        previewed = subprocess.run(command, cwd=laptop.root, capture_output=True, text=True)
        shutil.rmtree(laptop.root / "samples")
        yield previewed


@pytest.fixture(scope="module")
def trail(laptop, theirs, tmp_path_factory):
    """All calls so far, after doing whatever the tests before this have left undone."""
    trail = Trail(laptop.folder)

    def lacks(action, resource="*"):
        with laptop.attached():
            calls = trail.read().calls
        return not any(c.action == action and fnmatchcase(c.resource, resource) for c in calls)

    if lacks("s3:DeleteObject", "*/landing/pending/*"):
        laptop.run("bitcoin-price").check()
    if lacks("s3:PutObject", "*/staging/*"):
        large = tmp_path_factory.mktemp("permissions") / "large.json"
        large.write_bytes(latest(*(coin(90_000 + number) for number in range(COPY_ABOVE + 1))))
        laptop.cli("load", large)
    if lacks("s3:PutObject", "*/docs/*"):
        laptop.run("dbt-docs").check()
    if lacks("sns:Publish"):
        with laptop.changed({"dags/fails.py": FAILING}):
            assert laptop.run("fails").state == "failed"
        for attempt in Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.5), reraise=True):
            with attempt:
                assert not lacks("sns:Publish")
    return trail


def test_a_teams_schemas_readers_and_stock_operators_work_by_settings_alone(laptop, theirs):
    assert laptop.sql("select * from dbt_marts.named_orders") == [{"id": 7, "name": "Ada"}]
    assert laptop.sql("select * from public.stock") == [{"a": 7, "b": 1}]
    tables = ("dbt_marts.named_orders", "raw_data.orders", "crm.person")
    asked = ", ".join(f"has_table_privilege('analyst', '{table}', 'select')" for table in tables)
    (row,) = laptop.json("sql", "--admin", f"select {asked}")
    assert list(row.values()) == [True, False, False]
    user = laptop.json("connect")["user"]
    (row,) = laptop.json("sql", "--admin", f"select {asked.replace('analyst', user)}")
    assert list(row.values()) == [True, False, False]

    assert theirs.returncode == 0, theirs.stdout + theirs.stderr
    (model,) = json.loads(theirs.stdout)["models"]
    assert (model["name"], model["rows_removed"]) == ("named_orders", 1)


def test_every_call_is_allowed(trail):
    assert trail.refused() == []
    for role in (AIRFLOW, DEPLOY, WAREHOUSE, PREVIEW):
        assert any(fnmatchcase(call.role, role) for call in trail.calls)


def test_every_grant_is_used_or_has_its_reason(trail):
    assert unexplained(trail.calls, trail.grants) == []


def test_every_reason_is_for_a_grant_that_exists(trail):
    given = {
        (role, one, resource) for role, actions, resource in REASONS for one in actions.split()
    }
    assert given == {reason for grant in trail.grants for reason in reasons(grant)}


def test_taking_away_a_used_grant_or_making_a_new_call_is_caught(trail):
    (landing,) = [
        grant
        for grant in trail.grants
        if grant.action == "s3:PutObject" and grant.resource.endswith("/landing/*")
    ]
    refused = not_allowed(trail.calls, trail.grants - {landing})
    assert refused
    assert all(landing.allows(call) for call in refused)
    own_code = replace(landing, resource=landing.resource.replace("landing/*", "dags/own.py"))
    assert not_allowed(trail.calls | {own_code}, trail.grants) == [own_code]


def test_airflow_can_read_no_login_of_the_warehouse(laptop, trail):
    role = next(call.role for call in trail.calls if fnmatchcase(call.role, AIRFLOW))
    place = laptop.deployment.warehouse
    secrets = [getattr(place, f"{u}_secret_arn") for u in ("reader", "connect", "preview", "admin")]
    reads = {Use(role, "secretsmanager:GetSecretValue", secret_arn(name)) for name in secrets}
    assert len(not_allowed(reads, trail.grants)) == 4


def test_a_needless_grant_is_caught(trail):
    role = next(call.role for call in trail.calls if fnmatchcase(call.role, AIRFLOW))
    needless = Use(role, "s3:DeleteObject", "arn:aws:s3:::*/releases/*")
    assert unexplained(trail.calls, trail.grants | {needless}) == [needless]
