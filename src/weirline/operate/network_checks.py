"""Checks that MWAA and Redshift can live in the network. MWAA takes an hour to say they cannot."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import boto3

from weirline.config import Environment
from weirline.errors import WeirlineError
from weirline.operate.checks import refuse

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import RouteTableTypeDef, SubnetTypeDef

# MWAA's containers and endpoints, and Redshift's.
FREE_ADDRESSES = 10


def new_vpc(settings: Environment) -> str:
    ordinary = [{"Name": "zone-type", "Values": ["availability-zone"]}]
    listed = boto3.client("ec2").describe_availability_zones(Filters=ordinary)  # type: ignore[arg-type]
    zones = sorted(z["ZoneName"] for z in listed["AvailabilityZones"] if z["State"] == "available")
    if len(zones) < settings.zone_count or set(settings.network.zones) - set(zones):
        raise WeirlineError(
            f"This account has the zones {', '.join(zones)} here. List them in network.zones."
        )
    return f"A new VPC, {settings.network.cidr}, in {settings.zone_count} zones."


def existing_vpc(vpc_id: str, subnet_ids: tuple[str, ...]) -> str:
    ec2 = boto3.client("ec2")
    if not ec2.describe_vpcs(Filters=[{"Name": "vpc-id", "Values": [vpc_id]}])["Vpcs"]:
        raise WeirlineError(f"This account and region have no {vpc_id}. Correct network.vpc_id.")
    paged = ec2.get_paginator("describe_subnets").paginate(
        Filters=[{"Name": "vpc-id", "Values": [vpc_id]}]
    )
    subnets = {subnet["SubnetId"]: subnet for page in paged for subnet in page["Subnets"]}
    if missing := [name for name in subnet_ids if name not in subnets]:
        raise WeirlineError(f"{vpc_id} has no {', '.join(missing)}. Correct network.subnet_ids.")
    routing = ec2.get_paginator("describe_route_tables").paginate(
        Filters=[{"Name": "vpc-id", "Values": [vpc_id]}]
    )
    tables = [table for page in routing for table in page["RouteTables"]]
    problems = [text for name in subnet_ids for text in _subnet_problems(subnets[name], tables)]
    zones = [subnets[name]["AvailabilityZone"] for name in subnet_ids]
    if len(set(zones)) < len(zones):
        problems.append(f"The subnets are in {', '.join(zones)}. List one subnet for each zone.")
    support = ec2.describe_vpc_attribute(VpcId=vpc_id, Attribute="enableDnsSupport")
    names = ec2.describe_vpc_attribute(VpcId=vpc_id, Attribute="enableDnsHostnames")
    if not (support["EnableDnsSupport"]["Value"] and names["EnableDnsHostnames"]["Value"]):
        problems.append(f"Switch on DNS resolution and DNS hostnames for {vpc_id}.")
    refuse(problems)
    return f"{vpc_id}: private subnets in {', '.join(zones)}, each with a way out."


def existing_warehouse(settings: Environment) -> str:
    name = settings.warehouse.existing or ""
    if settings.warehouse.kind == "cluster":
        clusters = boto3.client("redshift").get_paginator("describe_clusters").paginate()
        found = {c["ClusterIdentifier"]: c["ClusterStatus"] for c in clusters.search("Clusters")}
    else:
        groups = boto3.client("redshift-serverless").get_paginator("list_workgroups").paginate()
        found = {g["workgroupName"]: g["status"] for g in groups.search("workgroups")}
    if name not in found:
        raise WeirlineError(
            f"There is no {settings.warehouse.kind} warehouse {name} here. Correct "
            f"warehouse.existing or warehouse.kind. Of this kind: {', '.join(found) or 'none'}."
        )
    if found[name].lower() != "available":
        raise WeirlineError(f"{name} is {found[name]}. Resume it, or wait until it is available.")
    return f"{name} is available."


def _subnet_problems(subnet: "SubnetTypeDef", tables: list["RouteTableTypeDef"]) -> Iterator[str]:
    name = subnet["SubnetId"]
    own = [t for t in tables if any(a.get("SubnetId") == name for a in t["Associations"])]
    main = [t for t in tables if any(a.get("Main") for a in t["Associations"])]
    routes = [route for table in own or main for route in table["Routes"]]
    default = next((r for r in routes if r.get("DestinationCidrBlock") == "0.0.0.0/0"), None)
    if default is None or default.get("State") == "blackhole":
        yield (
            f"{name} has no working route out, so MWAA could install no package. "
            "Route 0.0.0.0/0 to a NAT gateway."
        )
    elif default.get("GatewayId", "").startswith("igw-"):
        yield f"{name} is public, which MWAA refuses. List subnets that route to a NAT gateway."
    if (free := subnet["AvailableIpAddressCount"]) < FREE_ADDRESSES:
        yield f"{name} has {free} free addresses. List a subnet with {FREE_ADDRESSES} or more."
