"""What the templates promise."""

import json
import re

import pytest

from tests.cdk.conftest import KEY, ROOT
from tests.fixtures.engines import FARGATE_ACTIONS
from weirline.deployment import Deployment


def flat(value):
    """A template's value as text, with <Name> for each reference."""
    match value:
        case {"Fn::Join": [_, parts]}:
            return "".join(map(flat, parts))
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::GetAtt": [_, "Port"]}:
            return "5439"
        case {"Fn::GetAtt": names}:
            return f"<{'.'.join(names)}>"
        case {"Fn::Select": _}:
            return "<part>"
    return value


def listed(value):
    return value if isinstance(value, list) else [value]


def granted(template, role, action):
    return [
        flat(resource)
        for statement in template.statements(role)
        if action in listed(statement["Action"])
        for resource in listed(statement["Resource"])
    ]


def test_what_holds_data_keeps_its_logical_id(dev, templates):
    """Under a new id, CloudFormation would delete it and make an empty one."""
    assert dev.ids("Bucket") == ["StorageBucket13B7643F"]
    assert dev.ids("Namespace") == ["WarehouseNamespace78ED5B58"]
    assert dev.ids("Workgroup") == ["WarehouseWorkgroup507BB996"]
    assert dev.ids("Environment") == ["AirflowEnvironmentD4869977"]
    # CloudFormation refuses to move a custom resource to another function.
    assert dev.ids("Function") == ["FunctionsDeploy74C53ED5", "FunctionsWarehouse4C7F4EF0"]
    assert dev.ids("WarehouseSetup") == ["WarehouseWarehouseSetup4FC0E4E7"]
    assert dev.ids("VPC") == ["NetworkVpc7FB7348F"]
    named = {"AirflowRoleD5A3FE09", "FargateImagesB01CBC0D", "Alarmsnofreshquotes3887C38E"}
    kept = {"AlertsTopicCF7C81C9", "WarehouseUsageLimit79C6B5C6", "StorageRelease6571E794"}
    assert named | kept < templates["all"].resources.keys()
    cluster = templates["dev-cluster-new"]
    assert cluster.ids("Cluster") == ["WarehouseCluster0ED2F148"]
    assert cluster.ids("LastSnapshot") == ["WarehouseLastSnapshot6819D332"]


def test_data_is_kept_unless_the_environment_opts_out(dev, templates):
    def policy(template):
        (name,) = template.ids("Redshift::Cluster")
        return template.resources[name]["DeletionPolicy"]

    assert dev.one("Bucket")["KeepData"] is True
    assert "AWS::StackId" in json.dumps(dev.one("Namespace")["FinalSnapshotName"])
    assert policy(templates["dev-cluster-new"]) == "Snapshot"
    assert "AWS::StackId" in json.dumps(
        templates["dev-cluster-new"].one("Cluster")["ClusterIdentifier"]
    )
    assert granted(dev, "FunctionsWarehouse", "secretsmanager:DeleteSecret") == [
        "arn:<AWS::Partition>:secretsmanager:<AWS::Region>:<AWS::AccountId>:"
        "secret:redshift!w-dev-serverless-new-admin-*"
    ]
    assert granted(dev, "FunctionsDeploy", "s3:DeleteBucket") == []
    assert granted(dev, "FunctionsDeploy", "s3:DeleteObjectVersion") == []

    assert templates["all"].one("Bucket")["KeepData"] is False
    (versions,) = granted(templates["all"], "FunctionsDeploy", "s3:DeleteObjectVersion")
    assert versions in granted(templates["all"], "FunctionsDeploy", "s3:DeleteObject")
    assert "FinalSnapshotName" not in templates["all"].one("Namespace")
    assert policy(templates["all-cluster"]) == "Delete"


def test_dev_is_the_cheapest_that_works(dev):
    workgroup = dev.one("Workgroup")
    assert (workgroup["BaseCapacity"], workgroup["MaxCapacity"]) == (4, 4)
    assert workgroup["PricePerformanceTarget"] == {"Status": "DISABLED"}
    assert dev.one("UsageLimit")["RpuHours"] == 1488
    airflow = dev.one("Environment")
    assert airflow["EnvironmentClass"] == "mw1.micro"
    assert {airflow[key] for key in ("MaxWorkers", "Schedulers", "MaxWebservers")} == {1}
    assert len(dev.all("NatGateway")) == 1
    assert dev.one("VPCEndpoint")["VpcEndpointType"] == "Gateway"


def test_prod_survives_the_loss_of_a_zone(templates):
    prod = templates["prod-cluster-new"]
    airflow = prod.one("Environment")
    assert airflow["Schedulers"] == airflow["MinWebservers"] == 2

    def zone(subnet):
        return json.dumps(prod.resources[subnet["Ref"]]["Properties"]["AvailabilityZone"])

    subnets = airflow["NetworkConfiguration"]["SubnetIds"]
    assert len(set(map(zone, subnets))) == len(subnets) == 2
    for subnet in subnets:
        (link,) = [a for a in prod.all("SubnetRouteTableAssociation") if a["SubnetId"] == subnet]
        (route,) = [r for r in prod.all("Route") if r["RouteTableId"] == link["RouteTableId"]]
        gateway = prod.resources[route["NatGatewayId"]["Ref"]]["Properties"]
        assert zone(gateway["SubnetId"]) == zone(subnet)
    cluster = prod.one("Cluster")
    assert (cluster["MultiAZ"], cluster["NumberOfNodes"]) == (True, 2)


def test_serverless_gets_three_zones_with_no_account(dev):
    subnets = [dev.resources[each["Ref"]] for each in dev.one("Workgroup")["SubnetIds"]]
    assert [each["Properties"]["AvailabilityZone"]["Fn::Select"][0] for each in subnets] == [
        0,
        1,
        2,
    ]


def test_nothing_but_the_ui_is_reachable_from_outside(templates):
    for template in templates.values():
        for warehouse in template.all("Workgroup") + template.all("Redshift::Cluster"):
            assert warehouse["PubliclyAccessible"] is False
        assert not any(subnet["MapPublicIpOnLaunch"] for subnet in template.all("Subnet"))
        assert not any("SecurityGroupIngress" in group for group in template.all("SecurityGroup"))
    assert not any("CidrIp" in rule for rule in templates["local"].all("SecurityGroupIngress"))
    opened = [rule for rule in templates["all"].all("SecurityGroupIngress") if "CidrIp" in rule]
    ports = {rule["CidrIp"]: rule["ToPort"] for rule in opened}
    assert ports == {"10.9.0.0/16": 5439, "10.8.0.0/16": 443}
    assert templates["all"].one("Environment")["WebserverAccessMode"] == "PRIVATE_ONLY"


def test_a_database_admits_airflow_and_the_stack_prints_its_addresses(templates):
    rules = templates["all"].all("SecurityGroupIngress")
    (rule,) = (each for each in rules if each["GroupId"] == "sg-0d0d0d0d")
    assert rule["ToPort"] == 5433 and "NetworkAirflow" in flat(rule["SourceSecurityGroupId"])
    printed = flat(templates["all"].body["Outputs"]["OutboundAddresses"]["Value"])
    assert {name in printed for name in templates["all"].ids("EIP")} == {True}


def test_tls_is_enforced_on_the_bucket_and_the_warehouse(dev, templates):
    (refusal,) = dev.one("Bucket")["Policy"]["Statement"]
    assert (refusal["Effect"], refusal["Action"], refusal["Principal"]) == ("Deny", "s3:*", "*")
    assert refusal["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}
    tls = {"ParameterKey": "require_ssl", "ParameterValue": "true"}
    assert tls in dev.one("Workgroup")["ConfigParameters"]
    tls = {"ParameterName": "require_ssl", "ParameterValue": "true"}
    assert tls in templates["dev-cluster-new"].one("ClusterParameterGroup")["Parameters"]


def test_no_template_holds_a_password_or_owns_a_users_secret(templates):
    for template in templates.values():
        assert not re.search("UserPassword|resolve:", json.dumps(template.body))
        (written,) = [each for each in template.all("Secret") if "GenerateSecretString" not in each]
        assert [each for each in template.all("Secret") if "Name" in each] == [written]
        assert written["Name"].endswith("/connections/weirline")
        assert "password" not in json.loads(flat(written["SecretString"]))


def test_a_customer_key_encrypts_all_that_holds_data(templates):
    everything = templates["all"]
    for kind in ("Bucket", "Environment", "LogGroups"):
        assert everything.one(kind)["KmsKey"] == KEY
    assert everything.one("Namespace")["KmsKeyId"] == KEY
    assert templates["all-cluster"].one("Redshift::Cluster")["KmsKeyId"] == KEY
    for role in ("AirflowRole", "FunctionsDeploy", "FunctionsWarehouse", "WarehouseCopyRole"):
        assert set(granted(everything, role, "kms:Decrypt")) == {KEY}
    (use,) = [s for s in everything.statements("AirflowRole") if "kms:Encrypt" in s["Action"]]
    services = use["Condition"]["StringEquals"]["kms:ViaService"]
    assert {flat(each).partition(".")[0] for each in services} == {"logs", "s3", "sqs"}


def test_old_versions_expire_but_never_one_that_mwaa_names(dev):
    rules = json.loads(dev.one("Bucket")["LifecycleRules"])
    assert all(rule["NoncurrentVersionExpiration"] for rule in rules)
    prefixes = tuple(rule["Filter"]["Prefix"] for rule in rules)
    named = [path for key, path in dev.one("Environment").items() if re.match("[PRS].*S3Path", key)]
    assert len(named) == 3
    assert all(path.startswith("mwaa/") and not path.startswith(prefixes) for path in named)


def test_only_scratch_files_and_history_expire(dev, templates):
    def days(template):
        rules = json.loads(template.one("Bucket")["LifecycleRules"])
        return {r["ID"]: r["Expiration"]["Days"] for r in rules if "Days" in r["Expiration"]}

    assert days(dev) == {"runs/": 30, "staging/": 2, "history/": 400, "history-shared/": 432}
    assert days(templates["all"]) == days(dev) | {"history/": 90, "history-shared/": 122}


def test_all_logs_expire(templates):
    everything = templates["all"]
    assert {group["RetentionInDays"] for group in everything.all("LogGroup")} == {90}
    assert all("LogGroup" in each["LoggingConfig"] for each in everything.all("Function"))
    made = everything.one("LogGroups")
    assert made["Days"] == 90
    assert {"airflow-w-all-Task", "/aws/redshift/w-all/userlog"} < set(made["Names"])


def test_airflow_starts_after_its_files_routes_role_and_warehouse_grants(dev):
    (airflow,) = dev.ids("Environment")
    needed = [*dev.ids("ImageFiles"), *dev.ids("WarehouseSetup"), *dev.ids("LogGroups")]
    needed += [*dev.ids("SecurityGroupIngress"), *dev.ids("NatGateway")]
    needed += [name for name in dev.ids("Route") if "Private" in name]
    needed += [name for name in dev.ids("Role") if name.startswith("AirflowRole")]
    assert set(needed) <= dev.waits_for(airflow)


def test_the_warehouse_is_set_up_after_it_is_made(dev, templates):
    for template, kind in (dev, "Workgroup"), (templates["dev-cluster-new"], "Cluster"):
        assert set(template.ids(kind)) < template.waits_for(*template.ids("WarehouseSetup"))


@pytest.mark.parametrize("env", ["dev-serverless-new", "all-cluster", "prod-their-group-old"])
def test_the_release_goes_live_only_when_all_else_has_worked(templates, env):
    template = templates[env]
    (release,) = template.ids("Release")
    assert template.resources.keys() - template.waits_for(release) == {release}


def test_airflow_cannot_change_its_code_or_delete_a_landed_response(dev):
    def folders(action):
        return {arn.partition("/")[2] for arn in granted(dev, "AirflowRole", action)}

    written = "runs locks landing staging docs history history-shared"
    assert folders("s3:PutObject") == {f"{name}/*" for name in written.split()}
    assert not folders("s3:DeleteObject") & {"*", "landing/*", "dags/*", "releases/*"}
    (secrets,) = granted(dev, "AirflowRole", "secretsmanager:GetSecretValue")
    assert secrets.endswith(":secret:w-dev-serverless-new/*")


def test_airflow_and_the_command_line_are_told_the_same(templates):
    for env, template in templates.items():
        options = template.one("Environment")["AirflowConfigurationOptions"]
        assert options["weirline.deployment"] == template.body["Outputs"]["Deployment"]["Value"]
        deployment = Deployment.model_validate_json(flat(options["weirline.deployment"]))
        role = template.role("AirflowRole")["RoleName"]
        assert deployment.warehouse.user == f"IAMR:{flat(role)}"
        assert deployment.bucket == flat(template.one("Bucket")["BucketName"])
        assert (deployment.fargate is not None) == env.startswith("all")
        assert (deployment.warehouse.copy_role_arn is None) == ("their" in env)


def test_the_secrets_backend_looks_where_secrets_are_stored_and_skips_aws_default(dev):
    from airflow.providers.amazon.aws.secrets.secrets_manager import SecretsManagerBackend

    options = dev.one("Environment")["AirflowConfigurationOptions"]
    assert options["secrets.backend"] == f"{SecretsManagerBackend.__module__}.SecretsManagerBackend"
    backend = SecretsManagerBackend(**json.loads(options["secrets.backend_kwargs"]))
    assert backend.variables_prefix == "w-dev-serverless-new/variables"
    assert re.match(backend.variables_lookup_pattern, "API_KEY")
    assert re.match(backend.connections_lookup_pattern, "redshift")
    assert not re.match(backend.connections_lookup_pattern, "aws_default")


def test_airflow_knows_each_option_and_the_users_come_first(dev, templates):
    from airflow.configuration import conf

    options = dev.one("Environment")["AirflowConfigurationOptions"]
    for name in options.keys() - {"weirline.deployment"}:
        section, option = name.split(".")
        assert option in conf.configuration_description[section]["options"]
    assert options["core.dags_are_paused_at_creation"] == "False"
    assert options["workers.execution_api_timeout"] == "60"
    chosen = templates["all"].one("Environment")["AirflowConfigurationOptions"]
    assert (options["triggerer.capacity"], chosen["triggerer.capacity"]) == ("1000", "2000")


def test_an_existing_vpc_and_warehouse_are_used_as_they_are(templates):
    template = templates["prod-their-cluster-old"]
    for kind in ("VPC", "NatGateway", "Cluster", "Namespace", "UsageLimit", "LastSnapshot"):
        assert template.ids(kind) == []
    subnets = template.one("Environment")["NetworkConfiguration"]["SubnetIds"]
    assert subnets == ["subnet-0a1b2c30", "subnet-0a1b2c31"]
    assert "sg-0a1b2c3d" in [rule["GroupId"] for rule in template.all("SecurityGroupIngress")]
    assert template.one("WarehouseSetup")["Identifier"] == "theirs"


def test_two_environments_share_no_name(templates):
    def names(template):
        keys = "Name BucketName RoleName AlarmName NamespaceName ClusterIdentifier ClusterName "
        keys += "WorkgroupName RepositoryName Family FunctionName LogGroupName RolePrefix"
        found = [each.get("Properties", {}) for each in template.resources.values()]
        texts = {flat(each[key]) for each in found for key in keys.split() if key in each}
        return {text for text in texts if not text.startswith("<")}

    assert len(names(templates["all"])) > 5
    assert not names(templates["all"]) & names(templates["all-cluster"])


def test_alarms_fire_on_silence_and_may_publish_to_the_topic(dev):
    alarms = {each["AlarmName"].partition("-new-")[2]: each for each in dev.all("Alarm")}
    assert alarms.keys() == {
        "no-scheduler-heartbeat",
        "no-fresh-quotes",
        "no-fresh-source-app",
        "no-fresh-source-orders",
        "no-fresh-source-people",
        "failed-runs",
        "usage-limit",
    }
    on_silence = {name for name, each in alarms.items() if each["TreatMissingData"] == "breaching"}
    assert on_silence == alarms.keys() - {"failed-runs", "usage-limit"}
    assert all(alarms[name]["WarmUpConfiguration"] for name in on_silence)
    fresh = alarms["no-fresh-quotes"]
    assert (fresh["Namespace"], fresh["MetricName"]) == ("Weirline", "QuoteAge")
    assert (fresh["Period"], fresh["EvaluationPeriods"], fresh["Threshold"]) == (60, 15, 900)
    orders = alarms["no-fresh-source-orders"]
    assert (orders["Period"], orders["EvaluationPeriods"]) == (300, 36)
    assert orders["Threshold"] == 2 * 24 * 3600
    assert all(each["AlarmActions"] == [{"Ref": dev.ids("Topic")[0]}] for each in alarms.values())
    statements = dev.one("TopicPolicy")["PolicyDocument"]["Statement"]
    allowed = [each["Principal"] for each in statements if each["Effect"] == "Allow"]
    assert allowed == [{"Service": "cloudwatch.amazonaws.com"}]


def test_a_project_without_quotes_has_no_trace_of_them(templates):
    assert not re.search("quote|coin", json.dumps(templates["plain"].body), re.IGNORECASE)


def test_a_projects_own_code_is_short():
    files = [*ROOT.glob("stacks/*.py"), *ROOT.glob("lambda/*.py")]
    assert sum(len(file.read_text().splitlines()) for file in files) < 300


def test_airflow_may_read_a_sources_files_and_no_others(dev):
    assert granted(dev, "AirflowRole", "s3:GetObject") == [
        "arn:<AWS::Partition>:s3:::acme-raw/orders/*.csv",
        "arn:<AWS::Partition>:s3:::acme-raw/people/*",
    ]
    (listing,) = [s for s in dev.statements("AirflowRole") if s["Action"] == "s3:ListBucket"]
    assert listing["Condition"] == {"StringLike": {"s3:prefix": ["orders/*", "people/*"]}}
    (key,) = [s for s in dev.statements("AirflowRole") if s.get("Resource") == KEY]
    assert key["Condition"] == {"StringEquals": {"kms:ViaService": ["s3.eu-west-1.amazonaws.com"]}}


@pytest.mark.parametrize("env", ["all", "all-cluster"])
def test_a_pull_request_may_preview_and_nothing_else(dev, templates, env):
    template = templates[env]
    assert "PreviewRoleArn" in template.body["Outputs"].keys() - dev.body["Outputs"].keys()
    (trust,) = template.role("Preview")["AssumeRolePolicyDocument"]["Statement"]
    assert trust["Action"] == "sts:AssumeRoleWithWebIdentity"
    claims = trust["Condition"]["StringEquals"].values()
    assert set(claims) == {"sts.amazonaws.com", "repo:acme@1/shop@2:pull_request"}
    actions = {a for each in template.statements("Preview") for a in listed(each["Action"])}
    assert {a for a in actions if not a.startswith(("redshift-data:", "kms:"))} == {
        "cloudformation:DescribeStacks",
        "s3:GetObject",
        "secretsmanager:GetSecretValue",
    }
    files = {arn.partition("/")[2] for arn in granted(template, "Preview", "s3:GetObject")}
    assert files == {"dags/weirline-release.json", "releases/*"}
    (secret,) = granted(template, "Preview", "secretsmanager:GetSecretValue")
    assert secret.startswith("<WarehousePreviewLogin")
    target, _ = granted(template, "Preview", "redshift-data:ExecuteStatement")
    assert "*" not in target
    unscoped = [each for each in template.statements("Preview") if each["Resource"] == "*"]
    assert all("owner-iam-userid" in json.dumps(each["Condition"]) for each in unscoped)


def test_a_key_is_granted_as_a_restore_and_the_data_api_need_it(dev, templates):
    assert granted(templates["all"], "FunctionsWarehouse", "kms:Encrypt") == [KEY]
    for env in ("all", "all-cluster", "dev-their-group-old"):
        by_data_api = [
            each["Action"]
            for each in templates[env].statements("FunctionsWarehouse")
            if each.get("Condition")
            == {"StringEquals": {"kms:ViaService": "redshift.amazonaws.com"}}
        ]
        assert by_data_api == [["kms:CreateGrant", "kms:DescribeKey"]]
    assert granted(dev, "FunctionsWarehouse", "kms:CreateGrant") == []


def test_updates_are_graceful_where_mwaa_offers_that(dev):
    condition, *choices = dev.one("Environment")["WorkerReplacementStrategy"]["Fn::If"]
    assert choices == ["FORCED", "GRACEFUL"]
    regions = [each["Fn::Equals"][1] for each in dev.body["Conditions"][condition]["Fn::Or"]]
    assert regions == ["ca-west-1", "ap-southeast-5"]


def test_a_worker_takes_no_more_tasks_than_its_memory_holds(dev, templates):
    def tasks(template):
        options = template.one("Environment")["AirflowConfigurationOptions"]
        return options.get("celery.worker_autoscale")

    assert (tasks(dev), tasks(templates["prod-serverless-new"])) == (None, "3,3")


def test_alerts_reach_email_and_slack(dev, templates):
    protocols = {each["Protocol"] for each in templates["all"].all("Subscription")}
    assert protocols == {"email", "lambda"}
    assert dev.all("Subscription") == []


def test_tags_reach_what_is_billed(templates):
    everything = templates["all"]
    for kind in ("Bucket", "Environment"):
        assert everything.one(kind)["Tags"] == {"team": "data", "weirline": "w-all"}
    for kind in ("Workgroup", "NatGateway"):
        assert {"Key": "team", "Value": "data"} in everything.one(kind)["Tags"]


def test_one_setting_adds_fargate_and_its_tasks_are_airflows_warehouse_user(dev, templates):
    assert dev.ids("TaskDefinition") == granted(dev, "AirflowRole", "ecs:RunTask") == []
    everything = templates["all"]
    task = everything.one("TaskDefinition")
    role = everything.role("AirflowRole")
    assert flat(task["TaskRoleArn"]).endswith(f":role/{flat(role['RoleName'])}")
    assert "ecs-tasks.amazonaws.com" in json.dumps(role["AssumeRolePolicyDocument"])
    passed = granted(everything, "AirflowRole", "iam:PassRole")
    assert passed == [flat(task["ExecutionRoleArn"]), flat(task["TaskRoleArn"])]
    (tagged,) = granted(everything, "AirflowRole", "ecs:TagResource")
    assert tagged.endswith(":task/w-all/*")
    for action in FARGATE_ACTIONS:  # the runner's tests are refused any other
        assert len(granted(everything, "AirflowRole", action)) > len(
            granted(dev, "AirflowRole", action)
        )
