"""The warehouse's set-up, snapshots and usage limit, on the Redshift stand-in."""

import json
import uuid

import boto3
import pytest
from botocore.stub import Stubber

from weirline.errors import WeirlineError
from weirline.warehouse import data_api


@pytest.fixture
def wanted(warehouse):
    place = warehouse.deployment.warehouse
    return {
        "Kind": place.kind,
        "Identifier": place.identifier,
        "Database": place.database,
        "AirflowUser": place.user,
        "ReaderRole": "readers",
        "ReaderSecret": place.reader_secret_arn,
        "Readers": [],
        "Bucket": warehouse.bucket,
    }


def test_the_reader_sees_future_models_in_future_schemas_and_can_write_nothing(
    warehouse, succeed, wanted
):
    place = warehouse.deployment.warehouse
    found = succeed("Update", "WarehouseSetup", wanted)["Data"]
    assert (found["Host"], found["Port"]) == (place.host, str(place.port))

    warehouse.query("create schema dbt_finance")
    for schema in ("public", "dbt", "dbt_finance"):
        warehouse.query(f"create table {schema}.later as select 7 as n")
        assert data_api.query(place, f"select n from {schema}.later") == [{"n": 7}]
        for write in (f"delete from {schema}.later", f"create table {schema}.mine (n int)"):
            with pytest.raises(WeirlineError, match="permission denied"):
                data_api.query(place, write)
    assert warehouse.query("select usesuper from pg_user where usename = current_user") == [
        (False,)
    ]


def test_readers_come_and_go_with_the_setting(warehouse, succeed, wanted):
    names = [f"IAMR:Analyst-{uuid.uuid4().hex[:8]}" for _ in range(30)]
    warehouse.query("create table dbt.model as select 1 as n")

    def can_read():
        sql = "select has_table_privilege(%s, 'dbt.model', 'select')"
        return [warehouse.admin(sql, name)[0][0] for name in (names[0], names[-1])]

    everyone = wanted | {"Readers": names}
    succeed("Update", "WarehouseSetup", everyone, OldResourceProperties=wanted)
    assert can_read() == [True, True]
    succeed(
        "Update", "WarehouseSetup", wanted | {"Readers": names[:1]}, OldResourceProperties=everyone
    )
    assert can_read() == [True, False]


def test_an_existing_warehouse_keeps_its_own_rules_and_tables_to_itself(warehouse, succeed, wanted):
    place = warehouse.deployment.warehouse
    warehouse.admin("grant create on schema public to public")
    warehouse.admin("create table public.payroll (n int)")
    namespace = boto3.client("redshift-serverless").get_namespace(namespaceName=place.identifier)
    admin = namespace["namespace"]["adminPasswordSecretArn"]
    succeed("Create", "WarehouseSetup", wanted | {"AdminSecret": admin})
    data_api.query(place, "create table public.allowed (n int)")
    with pytest.raises(WeirlineError, match="permission denied"):
        data_api.query(place, "select * from public.payroll")


def test_the_readers_password_is_in_no_statement(handler, wanted):
    secret = boto3.client("secretsmanager").get_secret_value(SecretId=wanted["ReaderSecret"])
    statements = " ".join(handler("warehouse")._readers(wanted, {}, set(), set()))
    assert "password 'md5" in statements
    assert json.loads(secret["SecretString"])["password"] not in statements


def test_a_refusal_reaches_cloudformation_in_the_warehouses_words(send, wanted):
    answer = send("Create", "WarehouseSetup", wanted | {"AdminSecret": wanted["ReaderSecret"]})
    assert answer["Status"] == "FAILED"
    assert "The warehouse refused" in answer["Reason"]


def test_a_failed_deploys_empty_snapshot_does_not_hide_the_data(warehouse, succeed, wanted):
    serverless, name = boto3.client("redshift-serverless"), f"kept-{uuid.uuid4().hex[:8]}"
    wanted |= {"Identifier": name, "Database": "dev"}

    def make():
        serverless.create_namespace(namespaceName=name, manageAdminPassword=True)
        serverless.create_workgroup(workgroupName=name, namespaceName=name)

    def delete(**snapshot):
        serverless.delete_workgroup(workgroupName=name)
        serverless.delete_namespace(namespaceName=name, **snapshot)

    make()
    succeed(
        "Create", "WarehouseSetup", wanted | {"FinalSnapshot": f"{name}-one", "Readers": ["old"]}
    )
    delete(finalSnapshotName=f"{name}-one")
    make()
    delete(finalSnapshotName=f"{name}-failed")
    make()
    succeed("Create", "WarehouseSetup", wanted | {"FinalSnapshot": f"{name}-three"})
    place = warehouse.deployment.warehouse.model_copy(
        update={"identifier": name, "database": "dev"}
    )
    assert data_api.query(place, "select usename from pg_user where usename = 'old'")
    delete()


def test_a_cluster_is_made_from_its_newest_snapshot_and_never_from_a_later_one(
    succeed, monkeypatch
):
    redshift = boto3.client("redshift")
    monkeypatch.setattr(boto3, "client", lambda service: redshift)
    snapshots = [
        {
            "SnapshotIdentifier": name,
            "ClusterIdentifier": cluster,
            "Status": status,
            "SnapshotCreateTime": f"2026-01-0{day}",
        }
        for name, cluster, status, day in [
            ("a", "shop-0000000a", "available", 1),
            ("b", "shop-0000000b", "available", 3),
            ("c", "shop-0000000c", "failed", 4),
            ("another-stacks", "shop-eu-0000000d", "available", 5),
        ]
    ]
    with Stubber(redshift) as answers:
        answers.add_response("describe_cluster_snapshots", {"Snapshots": snapshots[2:]})
        answers.add_response(
            "describe_cluster_snapshots", {"Snapshots": snapshots[:1], "Marker": "m"}
        )
        answers.add_response("describe_cluster_snapshots", {"Snapshots": snapshots[1:]})
        for expected in ("", "b"):
            made = succeed("Create", "LastSnapshot", {"Cluster": "shop"})
            id = made["PhysicalResourceId"]
            again = succeed("Update", "LastSnapshot", {"Cluster": "shop"}, PhysicalResourceId=id)
            assert made["Data"] == again["Data"] == {"Snapshot": expected}


def test_the_usage_limit_is_made_changed_and_removed(warehouse, succeed):
    serverless = boto3.client("redshift-serverless")
    name = warehouse.deployment.warehouse.identifier
    arn = serverless.get_workgroup(workgroupName=name)["workgroup"]["workgroupArn"]

    def limits():
        found = serverless.list_usage_limits(resourceArn=arn)["usageLimits"]
        return [(each["amount"], each["period"], each["breachAction"]) for each in found]

    wanted = {"WorkgroupArn": arn, "RpuHours": "100", "BreachAction": "emit-metric"}
    id = succeed("Create", "UsageLimit", wanted)["PhysicalResourceId"]
    assert limits() == [(100, "monthly", "emit-metric")]
    wanted |= {"RpuHours": "50", "BreachAction": "deactivate"}
    succeed("Update", "UsageLimit", wanted, PhysicalResourceId=id)
    assert limits() == [(50, "monthly", "deactivate")]
    for _ in range(2):
        succeed("Delete", "UsageLimit", wanted, PhysicalResourceId=id)
    assert limits() == []
