"""The deployed policies allow every AWS call that was made, and grant nothing without a reason.

The file's name puts it last, so it judges the calls of all the other tests on this stack too.
"""

from dataclasses import replace
from fnmatch import fnmatchcase

import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.fixtures.permissions import Trail, Use, not_allowed, unused
from tests.quotes.bodies import coin, latest
from weirline.quotes.loader import COPY_ABOVE

AIRFLOW, DEPLOY, WAREHOUSE = "*-airflow", "*DeployRole*", "*WarehouseRole*"
MWAA = "MWAA's own need, from AWS's policy for an execution role"
LATER = "Only an update or a destroy does this; tests/cdk/test_lifecycle.py judges those calls"
RESTORE = "Only a deploy after a destroy does this"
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
def trail(laptop, tmp_path_factory):
    """All calls so far, after doing whatever the tests before this have left undone."""
    trail = Trail(laptop.folder)

    def lacks(action, resource="*"):
        with laptop.attached():
            calls = trail.read().calls
        return not any(c.action == action and fnmatchcase(c.resource, resource) for c in calls)

    if lacks("cloudwatch:PutMetricData"):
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


def test_every_call_is_allowed(trail):
    assert trail.refused() == []
    for role in (AIRFLOW, DEPLOY, WAREHOUSE):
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


def test_a_needless_grant_is_caught(trail):
    role = next(call.role for call in trail.calls if fnmatchcase(call.role, AIRFLOW))
    needless = Use(role, "s3:DeleteObject", "arn:aws:s3:::*/releases/*")
    assert unexplained(trail.calls, trail.grants | {needless}) == [needless]
