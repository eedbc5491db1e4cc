"""Each check passes on a sound account, and fails with its fix when one thing is broken."""

import json
from unittest import mock

import boto3
import pytest

from weirline import config
from weirline.operate import account_checks, doctor, network_checks, secret
from weirline.operate.checks import attempt
from weirline.quotes import health, market

VERSION = "/cdk-bootstrap/hnb659fds/version"


def fails(check, *words):
    assert not check.ok
    assert all(word in check.detail for word in words), check.detail


@pytest.fixture
def examine(cloud, project, monkeypatch):
    """The checks on AWS, by name, for [env.dev] with this text under it."""
    boto3.client("ssm").put_parameter(Name=VERSION, Value="28", Type="String", Overwrite=True)

    def run(text=""):
        root = project(f"[env.dev]\n{text}")
        settings = config.load(root).environment("dev")
        if settings.region:
            monkeypatch.setenv("AWS_DEFAULT_REGION", settings.region)
        monkeypatch.setattr(boto3, "DEFAULT_SESSION", boto3.Session())
        return {check.check: check for check in doctor.of_account(root, settings, "dev")}

    return run


def test_a_sound_account_passes(examine):
    checks = examine('account = "123456789012"')
    names = ["credentials", "account and region", "CDK bootstrap", "region support", "network"]
    assert [name for name in checks if checks[name].ok] == names


def test_without_credentials_nothing_else_is_asked_of_aws(examine, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    (only,) = examine().values()
    fails(only, "credentials", "aws sso login")


def test_the_wrong_account_or_no_region_fails(examine, monkeypatch):
    fails(examine('account = "999999999999"')[doctor.PLACE], "123456789012", "AWS_PROFILE")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    fails(examine()[doctor.PLACE], "Add region")


def test_a_missing_or_old_bootstrap_fails(examine, tmp_path):
    boto3.client("ssm").put_parameter(Name=VERSION, Value="4", Type="String", Overwrite=True)
    fails(examine()["CDK bootstrap"], "older", "cdk bootstrap aws://123456789012/us-east-1")
    (tmp_path / "cdk.json").write_text('{"context": {"@aws-cdk/core:bootstrapQualifier": "own"}}')
    fails(examine()["CDK bootstrap"], "not been set up", "cdk bootstrap")


@pytest.mark.parametrize(
    ("region", "warehouse", "fix"),
    [
        ("mx-central-1", {"base_rpu": 8}, "MWAA is not offered"),
        ("me-south-1", {}, 'kind = "cluster"'),
        ("sa-east-1", {}, "base_rpu = 8"),
        ("sa-east-1", {"base_rpu": 1024}, "Lower warehouse.base_rpu"),
    ],
)
def test_a_region_that_lacks_what_is_configured_fails(cloud, monkeypatch, region, warehouse, fix):
    monkeypatch.setenv("AWS_DEFAULT_REGION", region)
    settings = config.Environment.model_validate({"warehouse": warehouse})
    fails(attempt("", lambda: account_checks.region_support(settings)), fix)


def test_a_node_type_that_the_region_lacks_fails(cloud):
    # moto does not serve this call.
    offered = {"OrderableClusterOptions": [{"NodeType": "ra3.xlplus"}]}
    boto3.DEFAULT_SESSION.events.register(
        "before-call.redshift.DescribeOrderableClusterOptions",
        lambda **_: (mock.Mock(status_code=200), offered),
    )
    settings = config.Environment.model_validate({"warehouse": {"kind": "cluster"}})
    fails(
        attempt("", lambda: account_checks.region_support(settings)), "node_type: it has ra3.xlplus"
    )
    offered["OrderableClusterOptions"].append({"NodeType": "ra3.large"})
    assert "ra3.large" in account_checks.region_support(settings)


def test_a_zone_that_the_account_lacks_fails(examine):
    checks = examine('region = "us-east-1"\nnetwork = { zones = ["us-east-1a", "us-east-1z"] }')
    fails(checks["network"], "network.zones")


class Vpc:
    """Two private subnets that share the main route table, whose way out is a NAT gateway."""

    def __init__(self):
        self.ec2 = ec2 = boto3.client("ec2")
        self.id = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        ec2.modify_vpc_attribute(VpcId=self.id, EnableDnsHostnames={"Value": True})
        self.subnets = [self.subnet("10.0.0.0/24", "a"), self.subnet("10.0.1.0/24", "b")]
        (main,) = ec2.describe_route_tables(Filters=[{"Name": "vpc-id", "Values": [self.id]}])[
            "RouteTables"
        ]
        gateway = ec2.create_nat_gateway(SubnetId=self.subnets[0])["NatGateway"]["NatGatewayId"]
        self.route(main["RouteTableId"], NatGatewayId=gateway)

    def subnet(self, cidr, zone):
        where = {"VpcId": self.id, "CidrBlock": cidr, "AvailabilityZone": f"us-east-1{zone}"}
        return self.ec2.create_subnet(**where)["Subnet"]["SubnetId"]

    def route(self, table, **target):
        self.ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", **target)

    def own_table(self):
        table = self.ec2.create_route_table(VpcId=self.id)["RouteTable"]["RouteTableId"]
        self.ec2.associate_route_table(RouteTableId=table, SubnetId=self.subnets[1])
        return table

    def check(self):
        return attempt("", lambda: network_checks.existing_vpc(self.id, tuple(self.subnets)))


@pytest.fixture
def vpc(cloud):
    made = Vpc()
    assert made.check().ok
    return made


def test_a_subnet_with_no_way_out_or_a_public_one_fails(vpc):
    table = vpc.own_table()
    fails(vpc.check(), vpc.subnets[1], "Route 0.0.0.0/0 to a NAT gateway")
    gateway = vpc.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    vpc.route(table, GatewayId=gateway)
    fails(vpc.check(), f"{vpc.subnets[1]} is public")


def test_every_problem_of_a_vpc_is_named_at_once(vpc):
    vpc.subnets[1] = vpc.subnet("10.0.2.0/28", "a")
    for _ in range(3):
        vpc.ec2.create_network_interface(SubnetId=vpc.subnets[1])
    vpc.ec2.modify_vpc_attribute(VpcId=vpc.id, EnableDnsHostnames={"Value": False})
    fails(vpc.check(), "one subnet for each zone", "8 free addresses", "DNS hostnames")


def test_a_vpc_or_subnet_that_is_not_there_fails(vpc):
    vpc.subnets[1] = "subnet-0a1b2c3d"
    fails(vpc.check(), "subnet-0a1b2c3d", "network.subnet_ids")
    vpc.id = "vpc-0a1b2c3d"
    fails(vpc.check(), "network.vpc_id")


def test_an_existing_warehouse_must_be_there_and_running(examine, vpc, project):
    admin = "arn:aws:secretsmanager:us-east-1:123456789012:secret:admin-AbCdEf"
    text = f"""
        network = {{ vpc_id = "{vpc.id}", subnet_ids = {json.dumps(vpc.subnets)} }}
        [env.dev.warehouse]
        kind = "cluster"
        existing = "{project.name}"
        admin_secret_arn = "{admin}"
        security_group_id = "sg-0a1b2c3d"
    """
    fails(examine(text)["warehouse"], "Correct warehouse.existing")
    redshift, name = boto3.client("redshift"), {"ClusterIdentifier": project.name}
    redshift.create_cluster(
        **name, NodeType="ra3.large", MasterUsername="a", MasterUserPassword="Password1"
    )
    assert all(check.ok for check in examine(text).values())
    redshift.pause_cluster(**name)
    fails(examine(text)["warehouse"], "Resume it")


def test_a_key_that_mwaa_cannot_use_fails(examine):
    kms = boto3.client("kms")
    key = kms.create_key()["KeyMetadata"]["Arn"]
    fails(examine(f'kms_key = "{key}"')["KMS key"], "Admit logs.us-east-1.amazonaws.com")
    principal = {"AWS": "*", "Service": "logs.us-east-1.amazonaws.com"}
    allowed = {"Effect": "Allow", "Principal": principal, "Action": "kms:*", "Resource": "*"}
    kms.put_key_policy(KeyId=key, Policy=json.dumps({"Statement": [allowed]}), PolicyName="default")
    assert "Enabled" in account_checks.kms_key(key)
    kms.disable_key(KeyId=key)
    fails(attempt("", lambda: account_checks.kms_key(key)), "Disabled", "Use an enabled")


def test_the_policy_of_a_key_in_another_account_is_not_asked_for(cloud, monkeypatch):
    key = boto3.client("kms").create_key()["KeyMetadata"]["Arn"]
    monkeypatch.setattr(account_checks, "caller", lambda: ("999999999999", "arn"))
    assert "Only its own account" in account_checks.kms_key(key)


@pytest.fixture
def secrets_of(cloud, project):
    """The checks of secrets, against the simulated market."""
    with market.Market() as api:

        def run(quotes="", more="", **stored):
            root = project(f'[quotes]\napi_url = "{api.url}"\n{quotes}\n[env.dev]\n{more}')
            for name, value in stored.items():
                secret.store(secret.location(f"{project.name}-dev", name), value)
            given = config.load(root), "dev", True
            return {c.check: c for c in (*health.doctor(*given), *doctor.of_secrets(*given))}

        run.api = api
        yield run


def test_a_deleted_key_counts_as_none(secrets_of, project):
    secrets_of(API_KEY=market.KEY)
    name = secret.location(f"{project.name}-dev", "API_KEY")
    boto3.client("secretsmanager").delete_secret(SecretId=name)
    assert "keyless" in secrets_of()["API key"].detail


def test_no_key_is_allowed_and_a_wrong_or_spent_one_fails(secrets_of):
    assert "keyless" in secrets_of()["API key"].detail
    invalid = market.Refusal(401, 1001, "This API Key is invalid.")
    with mock.patch.object(secrets_of.api, "_route", side_effect=invalid):
        fails(secrets_of(API_KEY="wrong")["API key"], "weirline secret API_KEY")
    assert all(check.ok for check in secrets_of(API_KEY=market.KEY).values())
    secrets_of.api.used = secrets_of.api.limit
    fails(secrets_of()["API key"], "0 of", "larger plan")


def test_a_schedule_beyond_the_keys_plan_fails_with_one_that_fits(secrets_of):
    many = f"coins = {list(range(1, 202))}"
    fails(secrets_of(many)["credit budget"], 'schedule = "*/10 * * * *"', "free plan")
    secrets_of.api.limit = 100_000
    assert secrets_of(many, API_KEY=market.KEY)["credit budget"].ok


def test_slack_alerts_need_their_webhook(secrets_of):
    more = "alerts = { slack = true }"
    fails(secrets_of(more=more)["Slack webhook"], "weirline secret SLACK_WEBHOOK --env dev")
    assert secrets_of(more=more, SLACK_WEBHOOK="https://example.invalid")["Slack webhook"].ok


def test_requirements_that_conflict_fail_and_the_command_exits_1(project, cli, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    project('[env.local]\nairflow = { requirements = ["apache-airflow==2.0.0"] }')
    done = cli("doctor", "--json")
    (failed,) = [check for check in json.loads(done.out) if not check["ok"]]
    assert (done.status, failed["check"]) == (1, "requirements")
    assert "airflow.requirements" in failed["detail"]


def test_a_laptop_without_its_programs_fails(project, cli, monkeypatch):
    monkeypatch.setattr("weirline.local.tools.find", lambda tool: None)
    monkeypatch.setattr(doctor, "of_files", lambda *_: [])
    project("")
    assert "FAIL  programs" in cli("doctor").out
