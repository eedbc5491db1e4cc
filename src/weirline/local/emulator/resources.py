"""The CloudFormation resource types that ministack lacks.

Redshift's are made through the stand-in's own APIs. The rest have no effect on a laptop.
"""

from collections.abc import Callable
from typing import Any

import boto3
from botocore import xform_name
from botocore.exceptions import ClientError
from ministack.core.responses import get_region
from ministack.services.cloudformation import provisioners, stacks

Json = dict[str, Any]
Made = tuple[str, Json]

# Each type's attributes, which all hold the resource's id.
INERT = {
    "AWS::Budgets::Budget": (),
    "AWS::CloudWatch::CompositeAlarm": ("Arn",),
    "AWS::EC2::EIP": ("AllocationId", "PublicIp"),
    "AWS::EC2::FlowLog": ("Id",),
    "AWS::EC2::NatGateway": ("NatGatewayId",),
    "AWS::EC2::SecurityGroupEgress": ("Id",),
    "AWS::EC2::SecurityGroupIngress": ("Id",),
    "AWS::Redshift::ClusterParameterGroup": (),
    "AWS::Redshift::ClusterSubnetGroup": ("ClusterSubnetGroupName",),
}
NAMESPACE = "AWS::RedshiftServerless::Namespace"
WORKGROUP = "AWS::RedshiftServerless::Workgroup"
CLUSTER = "AWS::Redshift::Cluster"

final_snapshots: set[str] = set()


def install() -> None:
    handlers = provisioners._RESOURCE_HANDLERS
    for kind, attributes in INERT.items():
        handlers[kind] = _inert(attributes)
    handlers[NAMESPACE] = _handler(put_namespace, delete_namespace)
    handlers[WORKGROUP] = _handler(put_workgroup, delete_workgroup)
    handlers[CLUSTER] = _handler(put_cluster, delete_cluster)
    handlers[CLUSTER]["snapshot"] = lambda name, properties: final_snapshots.add(name)
    put_alarm = provisioners._cw_metric_alarm_put
    provisioners._cw_metric_alarm_put = lambda name, alarm: put_alarm(name, _on_one_metric(alarm))
    # The stand-in calls back for its secrets, so these must not hold up the event loop.
    usual = stacks._runs_on_worker_thread
    stacks._runs_on_worker_thread = lambda kind: kind.startswith("AWS::Redshift") or usual(kind)


def put_namespace(properties: Json, exists: bool) -> Made:
    name = properties["NamespaceName"]
    if exists:
        roles = {key: value for key, value in properties.items() if "IamRole" in key}
        _call("redshift-serverless", "UpdateNamespace", {"NamespaceName": name, **roles})
    else:
        _call("redshift-serverless", "CreateNamespace", properties)
    found = _call("redshift-serverless", "GetNamespace", properties)["namespace"]
    return name, _attributes("Namespace", found)


def delete_namespace(name: str, properties: Json) -> None:
    _call("redshift-serverless", "DeleteNamespace", properties)


def put_workgroup(properties: Json, exists: bool) -> Made:
    if exists:
        _call("redshift-serverless", "UpdateWorkgroup", properties)
    else:
        _call("redshift-serverless", "CreateWorkgroup", properties)
        if properties.get("SnapshotName") or properties.get("SnapshotArn"):
            _call("redshift-serverless", "RestoreFromSnapshot", properties)
    found = _call("redshift-serverless", "GetWorkgroup", properties)["workgroup"]
    return properties["WorkgroupName"], _attributes("Workgroup", found)


def delete_workgroup(name: str, properties: Json) -> None:
    _call("redshift-serverless", "DeleteWorkgroup", properties)


def put_cluster(properties: Json, exists: bool) -> Made:
    if not exists:
        restoring = properties.get("SnapshotIdentifier")
        _call(
            "redshift", "RestoreFromClusterSnapshot" if restoring else "CreateCluster", properties
        )
    name = properties["ClusterIdentifier"]
    (found,) = _call("redshift", "DescribeClusters", {"ClusterIdentifier": name})["Clusters"]
    return name, _attributes("", found)


def delete_cluster(name: str, properties: Json) -> None:
    # CloudFormation's own handler gives it this name every time.
    keep = {"FinalClusterSnapshotIdentifier": f"{name}-final-snapshot"}
    ending = keep if name in final_snapshots else {"SkipFinalClusterSnapshot": True}
    final_snapshots.discard(name)
    _call("redshift", "DeleteCluster", {"ClusterIdentifier": name, **ending})


def _on_one_metric(alarm: Json) -> Json:
    """ministack has no metric math, so an alarm on an expression watches a metric with no data."""
    plain = {key: value for key, value in alarm.items() if key != "Metrics"}
    match alarm.get("Metrics"):
        case None:
            return plain
        case [{"MetricStat": {"Metric": metric, "Period": period, "Stat": statistic}}]:
            return {**plain, **metric, "Period": period, "Statistic": statistic}
    return plain | {"Namespace": "NotEvaluated", "MetricName": "Expression", "Statistic": "Sum"}


def _call(service: str, operation: str, properties: Json) -> Json:
    """Call an API with those of a resource's plain properties that the operation takes."""
    client = boto3.Session().client(service, region_name=get_region())  # type: ignore[call-overload]
    members = client.meta.service_model.operation_model(operation).input_shape.members
    given = {name.lower(): value for name, value in properties.items()}
    arguments = {
        name: int(given[name.lower()]) if shape.type_name == "integer" else given[name.lower()]
        for name, shape in members.items()
        if name.lower() in given and getattr(shape, "member", shape).type_name != "structure"
    }
    return dict(getattr(client, xform_name(operation))(**arguments))


def _attributes(prefix: str, found: Json) -> Json:
    """An API's answer as Fn::GetAtt names it, such as Workgroup.Endpoint.Port."""
    flat: Json = {}
    for key, value in found.items():
        name = f"{prefix}.{key[0].upper()}{key[1:]}".lstrip(".")
        flat |= _attributes(name, value) if isinstance(value, dict) else {name: str(value)}
    return flat


def _handler(put: Callable[[Json, bool], Made], delete: Callable[[str, Json], None]) -> Json:
    def remove(name: str, properties: Json) -> None:
        try:
            delete(name, properties)
        except ClientError as error:
            if "NotFound" not in error.response["Error"]["Code"]:
                raise

    return {
        "create": lambda logical_id, properties, stack: put(properties, False),
        "update": lambda name, old, new, stack: put(new, True),
        "delete": remove,
    }


def _inert(attributes: tuple[str, ...]) -> Json:
    def made(name: str) -> Made:
        return name, dict.fromkeys(attributes, name)

    return {
        "create": lambda logical_id, properties, stack: made(f"{stack}-{logical_id}".lower()),
        "update": lambda name, old, new, stack: made(name),
        "delete": lambda name, properties: None,
    }
