"""A stack's whole life, with the real CDK CLI against the emulator and the Redshift stand-in."""

import json
import os
import re
from contextlib import contextmanager
from datetime import datetime
from unittest import mock

import boto3
import pytest
from airflow.providers.amazon.aws.transfers.s3_to_redshift import S3ToRedshiftOperator
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

from tests.fixtures.permissions import Trail
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.local import state
from weirline.local.cloud import Cloud
from weirline.project import init
from weirline.quotes import appender
from weirline.quotes.quote_table import Quote
from weirline.releases import bundle, pointer, publishing
from weirline.warehouse import data_api
from weirline.warehouse.connect import connect

pytestmark = pytest.mark.slow

STACK = "shop-local"
LANDED = "landing/kept.json"
RESTORING = {
    "serverless": "redshift-serverless:RestoreFromSnapshot",
    "cluster": "redshift:DescribeClusterSnapshots",
}


class Project:
    def __init__(self, root, cloud, capture):
        self.root, self.cloud, self._capture = root, cloud, capture
        self.out = root / "cdk.out"
        self._trail = Trail(cloud.folder)

    def deploy(self, *how):
        said = self.cloud.cdk("deploy", "-c", "env=local", "--require-approval", "never", *how)
        self.check_permissions()
        return said

    def check_permissions(self):
        """Each call that the handlers have made so far is one that their roles allow."""
        # The stand-in runs in this process, so it prints its calls here.
        with (self.cloud.folder / "logs/redshift.log").open("a") as log:
            log.write(self._capture.readouterr().out)
        assert self._trail.read().refused() == []
        return {call.action for call in self._trail.calls}

    def destroy(self):
        self.cloud.cdk("destroy", "--app", str(self.out), "--force")

    def write(self, name, text):
        (self.root / name).write_text(text)

    @property
    def deployment(self):
        (stack,) = boto3.client("cloudformation").describe_stacks(StackName=STACK)["Stacks"]
        outputs = {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}
        return Deployment.model_validate_json(outputs["Deployment"])

    @property
    def mwaa(self):
        """Its properties and the time of its last update."""
        return json.loads((self.cloud.disk / "environments" / f"{STACK}.json").read_text())

    @property
    def live(self):
        return pointer.read(self.deployment.bucket).live.release

    def load(self, day):
        """As Airflow's role, which has only what the deploy granted."""
        warehouse = self.deployment.warehouse
        self.cloud.redshift.assume(os.environ["AWS_ACCESS_KEY_ID"], warehouse.user.split(":")[1])
        with connect(warehouse) as connection:
            appender.load(connection, [Quote(1, "AAA", "A", "USD", day, datetime(2026, 1, day))])

    def use_stock_operators(self):
        """On the stack's connection, as Airflow's role."""

        def sql(text):
            task = SQLExecuteQueryOperator(task_id="sql", conn_id="weirline", sql=text)
            return task.execute({})

        def load(bucket, key):
            place = {"s3_bucket": bucket, "s3_key": key, "schema": "public", "table": "stock"}
            S3ToRedshiftOperator(task_id="load", redshift_conn_id="weirline", **place).execute({})

        s3, bucket, warehouse = (
            boto3.client("s3"),
            self.deployment.bucket,
            self.deployment.warehouse,
        )
        s3.create_bucket(Bucket="acme-raw")
        for place in ("acme-raw/orders/a", "acme-raw/payroll/a", f"{bucket}/staging/a"):
            s3.put_object(Bucket=place.split("/")[0], Key=place.split("/", 1)[1], Body=b"10\n")
        secret = boto3.client("secretsmanager").get_secret_value(
            SecretId=f"{STACK}/connections/weirline"
        )
        with mock.patch.dict(os.environ, AIRFLOW_CONN_WEIRLINE=secret["SecretString"]):
            sql("create table public.stock (n int)")
            load("acme-raw", "orders/a")
            with pytest.raises(Exception, match=r"may not s3:ListBucket on acme-raw.*dag_grants"):
                load("acme-raw", "payroll/a")
            role = f"iam_role '{warehouse.copy_role_arn}'"
            sql(f"copy public.stock from 's3://{bucket}/staging/a' {role}")
            with_default = f"copy public.stock from 's3://{bucket}/staging/a' iam_role default"
            refused = {
                f"copy public.stock from 's3://acme-raw/orders/a' {role}": "copy_grants",
                f"unload ('select 1') to 's3://{bucket}/staging/b' {role}": "may not s3:PutObject",
                with_default.replace("default", "'arn:aws:iam::1:role/x'"): "not associated",
            }
            if warehouse.kind == "serverless":
                sql(["delete from public.stock", with_default, with_default])
            else:
                refused[with_default] = "no default IAM role"
            for text, why in refused.items():
                with pytest.raises(Exception, match=why):
                    sql(text)
            found = sql("select current_user, sum(n) from public.stock")
            assert list(map(tuple, found)) == [(warehouse.user, 20)]

    def prices(self):
        rows = data_api.query(self.deployment.warehouse, "select price from quote order by price")
        return [row["price"] for row in rows]


@contextmanager
def project(folder, capture, settings):
    (folder / "dbt/models").mkdir(parents=True)
    (folder / "dbt/dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (folder / "dbt/models/one.sql").write_text("select 1 as id")
    root = folder / "shop"
    init.init(root, folder / "dbt")
    # Importing them would start Airflow at each synth.
    for dag_file in (root / "dags").iterdir():
        dag_file.unlink()
    (root / "weirline.toml").write_text(f'name = "shop"\n[env.local]\n{settings}\n')
    with (
        Cloud(root) as cloud,
        mock.patch.dict(os.environ, state.over_ours(cloud.environment()), clear=True),
        mock.patch.object(boto3, "DEFAULT_SESSION", None),
    ):
        cloud.bootstrap()
        yield Project(root, cloud, capture)


def final_snapshots(kind):
    if kind == "serverless":
        found = boto3.client("redshift-serverless").list_snapshots()["snapshots"]
        return {each["snapshotName"] for each in found}
    found = boto3.client("redshift").describe_cluster_snapshots()["Snapshots"]
    return {each["SnapshotIdentifier"] for each in found}


@pytest.mark.parametrize("kind", ["serverless", "cluster"])
def test_data_outlives_deploys_and_a_destroy(tmp_path, capsys, kind):
    settings = f'warehouse.kind = "{kind}"\n[sources.orders]\nfiles = "s3://acme-raw/orders/"'
    with project(tmp_path, capsys, settings) as shop:
        s3, secrets = boto3.client("s3"), boto3.client("secretsmanager")
        key = secrets.create_secret(Name=f"{STACK}/variables/API_KEY", SecretString="stored")["ARN"]
        shop.deploy()
        bucket, mwaa, first = shop.deployment.bucket, shop.mwaa, shop.live
        s3.put_object(Bucket=bucket, Key=LANDED, Body=b"{}")
        shop.load(day=1)
        shop.use_stock_operators()

        assert "no changes" in shop.deploy()

        shop.write("dbt/models/one.sql", "select 2 as id")
        shop.deploy()
        second = shop.live
        assert second != first
        assert shop.mwaa == mwaa

        shop.destroy()
        assert len(final_snapshots(kind)) == 1
        assert boto3.client("mwaa").list_environments()["Environments"] == []

        shop.deploy("--app", str(shop.out))
        shop.load(day=2)
        assert shop.prices() == [1, 2]
        assert shop.live == second
        assert s3.get_object(Bucket=shop.deployment.bucket, Key=LANDED)["Body"].read() == b"{}"
        assert publishing.rollback(bucket).release == first
        assert secrets.get_secret_value(SecretId=key)["SecretString"] == "stored"

        shop.destroy()
        assert len(final_snapshots(kind)) == 2
        assert RESTORING[kind] in shop.check_permissions()


def test_a_deploy_changes_only_what_it_should_and_an_opt_out_keeps_nothing(tmp_path, capsys):
    with project(
        tmp_path, capsys, "keep_data = false\nfargate = true\nalerts.slack = true"
    ) as shop:
        shop.deploy()
        bucket, mwaa, first = shop.deployment.bucket, shop.mwaa, shop.live

        settings = (shop.root / "weirline.toml").read_text()
        shop.write("weirline.toml", settings + 'warehouse.setup_sql = "warehouse.sql"')
        shop.write("warehouse.sql", "select * from nowhere;")
        shop.write("dbt/models/one.sql", "select 2 as id")
        with pytest.raises(WeirlineError, match=r"The warehouse refused.*nowhere"):
            shop.deploy()
        assert (shop.live, shop.mwaa) == (first, mwaa)

        shop.write("warehouse.sql", "create group analysts;")
        synced = publishing.sync(bucket, bundle.build(shop.root, "local")).release
        # The example that stacks/stack.py gives of a team's own resource, and a new option.
        stack = (shop.root / "stacks/stack.py").read_text()
        shop.write("stacks/stack.py", re.sub(r"# (?=from aws|exports =|\w+_grants\.)", "", stack))
        with (shop.root / "weirline.toml").open("a") as file:
            file.write('\nairflow.options = { "core.parallelism" = 7 }')
        shop.deploy()
        changed = {name for name, value in shop.mwaa.items() if value != mwaa[name]}
        assert changed == {"AirflowConfigurationOptions", "LastUpdate"}
        assert data_api.query(shop.deployment.warehouse, "select groname from pg_group")
        assert any(
            "exports" in each["Name"] for each in boto3.client("s3").list_buckets()["Buckets"]
        )
        assert shop.live == synced != first

        shop.write("dbt/dbt_project.yml", "a broken project: [does not stop a destroy")
        shop.cloud.cdk("destroy", "-c", "env=local", "--force")
        assert bucket not in [each["Name"] for each in boto3.client("s3").list_buckets()["Buckets"]]
        assert final_snapshots("serverless") == set()
        assert "s3:DeleteBucket" in shop.check_permissions()
