"""A VPC with private subnets, or the user's own, and Airflow's security group."""

from aws_cdk import CfnOutput, Fn
from aws_cdk import aws_ec2 as ec2
from constructs import Construct, IDependable

from weirline.cdk.environment import Settings
from weirline.cdk.functions import log_group


class Network(Construct):
    def __init__(self, scope: Construct, id: str, settings: Settings) -> None:
        super().__init__(scope, id)
        # MWAA fails to start, after half an hour, if its routes or its rule come later than it.
        self.ready: list[IDependable] = []
        env = settings.env
        if env.network.vpc_id:
            self.vpc_id, self.subnet_ids = env.network.vpc_id, list(env.network.subnet_ids)
        else:
            vpc = self._vpc(
                env.network.cidr, env.zone_count, env.nat_gateways, env.airflow.log_days
            )
            self.vpc_id = vpc.vpc_id
            self.subnet_ids = [subnet.subnet_id for subnet in vpc.private_subnets]
            self.ready += [
                subnet.internet_connectivity_established for subnet in vpc.private_subnets
            ]
            addresses = [each.ref for each in vpc.node.find_all() if isinstance(each, ec2.CfnEIP)]
            CfnOutput(scope, "OutboundAddresses", value=Fn.join(", ", addresses))

        self.airflow_group = self.security_group("Airflow", "Airflow")
        to_itself = ec2.CfnSecurityGroupIngress(
            self,
            "AirflowToItself",
            group_id=self.airflow_group,
            source_security_group_id=self.airflow_group,
            ip_protocol="-1",
            description="The components of MWAA reach each other",
        )
        self.ready.append(to_itself)
        databases = settings.project.databases_in(settings.env_name).values()
        # The port is in a secret, so without the setting both of the usual ones are opened.
        paths = {
            (each.security_group, port)
            for each in databases
            if each.security_group
            for port in ([each.port] if each.port else (5432, 3306))
        }
        for group, port in sorted(paths):
            way = self.admit(
                f"To {group} {port}", group=group, port=port, source=self.airflow_group
            )
            self.ready.append(way)

    def security_group(self, id: str, description: str) -> str:
        """A group that admits nothing yet."""
        return ec2.CfnSecurityGroup(
            self, id, vpc_id=self.vpc_id, group_description=description
        ).attr_group_id

    def admit(
        self, id: str, *, group: str, port: float, source: str
    ) -> ec2.CfnSecurityGroupIngress:
        """Let in an address range or another security group."""
        is_range = source[0].isdigit()
        return ec2.CfnSecurityGroupIngress(
            self,
            # A rule named for its range stays as it is when the others come and go.
            f"{id} {source}".replace("/", " ") if is_range else id,
            group_id=group,
            ip_protocol="tcp",
            from_port=port,
            to_port=port,
            cidr_ip=source if is_range else None,
            source_security_group_id=None if is_range else source,
        )

    def _vpc(self, cidr: str, zones: int, nat_gateways: int, log_days: int) -> ec2.Vpc:
        size = int(cidr.partition("/")[2])
        return ec2.Vpc(
            self,
            "Vpc",
            ip_addresses=ec2.IpAddresses.cidr(cidr),
            max_azs=zones,
            nat_gateways=nat_gateways,
            restrict_default_security_group=False,
            subnet_configuration=[
                ec2.SubnetConfiguration(
                    name="Private",
                    subnet_type=ec2.SubnetType.PRIVATE_WITH_EGRESS,
                    cidr_mask=size + 2,
                ),
                ec2.SubnetConfiguration(
                    name="Nat",
                    subnet_type=ec2.SubnetType.PUBLIC,
                    cidr_mask=28,
                    map_public_ip_on_launch=False,
                ),
            ],
            # Free, and it keeps S3's traffic off the NAT gateway, which bills by the gigabyte.
            gateway_endpoints={
                "S3": ec2.GatewayVpcEndpointOptions(service=ec2.GatewayVpcEndpointAwsService.S3)
            },
            flow_logs={
                "Rejected": ec2.FlowLogOptions(
                    traffic_type=ec2.FlowLogTrafficType.REJECT,
                    destination=ec2.FlowLogDestination.to_cloud_watch_logs(
                        log_group(self, "RejectedTraffic", log_days)
                    ),
                )
            },
        )
