"""One environment's settings. What AWS would reject half an hour into a deploy is refused here."""

import re
from ipaddress import IPv4Network
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from weirline.config.fields import (
    REGION,
    AddressRange,
    AddressRanges,
    Count,
    KeyArn,
    Schema,
    TomlTable,
    Variables,
    distinct,
    inside,
    listed,
    lower,
    one_of,
    shaped,
)
from weirline.config.mwaa_settings import Airflow
from weirline.config.sources import SourceName, SourceOverrides

# The least and most nodes that a new cluster of each type can have.
NODE_TYPES = {
    "ra3.large": (1, 16),
    "ra3.xlplus": (1, 16),
    "ra3.4xlarge": (2, 32),
    "ra3.16xlarge": (2, 128),
    "rg.large": (1, 16),
    "rg.xlarge": (2, 16),
    "rg.4xlarge": (2, 32),
    "rg.12xlarge": (2, 128),
}
_SIZES = {
    "serverless": ("base_rpu", "max_rpu", "usage_limit", "over_limit"),
    "cluster": ("node_type", "nodes"),
}
# Its own databases, and those of its reserved words that someone might name a database.
_RESERVED_DATABASES = (
    *("template0", "template1", "padb_harvest", "rdsdb", "awsdatacatalog"),
    *("backup", "default", "delta", "new", "old", "open", "primary", "raw", "system", "user"),
)
_OF_EXISTING = ("admin_secret_arn", "security_group_id")


def _id(prefix: str) -> AfterValidator:
    return shaped(rf"{prefix}-([0-9a-f]{{8}}|[0-9a-f]{{17}})", f"an id like {prefix}-0a1b2c3d")


def _vpc_range(value: str) -> str:
    network = IPv4Network(value)
    if not network.is_private or network.is_loopback or network.is_link_local:
        raise ValueError('Write a private range, such as "10.20.0.0/16".')
    if not 16 <= network.prefixlen <= 22:
        raise ValueError("Write a range from /16, the largest that AWS allows, to /22.")
    return value


def _capacity(rpu: int) -> int:
    if rpu != 4 and (rpu % (8 if rpu <= 512 else 32) or rpu > 1024):
        raise ValueError("Write 4, a multiple of 8 up to 512, or a multiple of 32 up to 1024.")
    return rpu


def _tags(tags: dict[str, str]) -> dict[str, str]:
    for key, value in tags.items():
        if key.lower().startswith("aws:"):
            raise ValueError(f"Rename {key!r:.60}: the prefix aws: is reserved.")
        if not (
            re.fullmatch(r"[\w .:/=+@-]{1,128}", key)
            and re.fullmatch(r"[\w .:/=+@-]{1,256}", value)
        ):
            raise ValueError(
                f"AWS refuses the tag {key!r:.60}. Use letters, digits, spaces and _.:/=+-@, "
                "up to 128 for a key and from 1 to 256 for a value."
            )
    return tags


class Network(TomlTable):
    cidr: Annotated[AddressRange, AfterValidator(_vpc_range)] = "10.20.0.0/16"
    zones: Annotated[
        tuple[Annotated[str, lower, shaped(f"{REGION}[a-z]", 'a zone like "us-east-1a"')], ...],
        listed,
        distinct,
        Field(min_length=2, max_length=3),
    ] = ()
    vpc_id: Annotated[str, lower, _id("vpc")] | None = None
    subnet_ids: Annotated[tuple[Annotated[str, lower, _id("subnet")], ...], listed, distinct] = ()

    @model_validator(mode="after")
    def _new_or_existing(self) -> Self:
        if not self.vpc_id:
            self.refuse(["subnet_ids"], "without vpc_id")
            return self
        self.refuse(["cidr", "zones"], "for an existing VPC")
        if len(self.subnet_ids) < 2:
            raise ValueError("Add subnet_ids: two or more private subnets, in different zones.")
        return self


Capacity = Annotated[Count, AfterValidator(_capacity)]
Identifier = Annotated[
    str, lower, shaped(r"[a-z0-9-]{1,64}", "the workgroup's name or the cluster's identifier")
]
SecretArn = Annotated[
    str,
    shaped(
        rf"arn:aws[a-z-]*:secretsmanager:{REGION}:\d{{12}}:secret:[\w/+=.@!-]+-[A-Za-z0-9]{{6}}",
        "the secret's whole ARN, with the six characters at its end",
    ),
]
Reader = Annotated[
    str, shaped(r"(IAMR?:)?[\w+.@-]{1,120}", 'a database user, such as "IAMR:Analyst" or "looker"')
]
Schemas = Annotated[tuple[Schema, ...], listed, distinct, Field(max_length=50)]


class Warehouse(TomlTable):
    kind: Annotated[Literal["serverless", "cluster"], one_of(*_SIZES)] = "serverless"
    database: Annotated[
        str, lower, shaped(r"[a-z][a-z0-9_]{0,63}", "up to 64 letters, digits and underscores")
    ] = "dev"
    base_rpu: Capacity = 4
    max_rpu: Count | None = None
    usage_limit: Count | None = None
    over_limit: Annotated[Literal["alert", "stop"], one_of("alert", "stop")] = "alert"
    node_type: Annotated[str, one_of(*NODE_TYPES)] = "ra3.large"
    nodes: Count | None = None
    existing: Identifier | None = None
    admin_secret_arn: SecretArn | None = None
    security_group_id: Annotated[str, lower, _id("sg")] | None = None
    readers: Annotated[tuple[Reader, ...], listed, distinct, Field(max_length=100)] = ()
    reader_networks: AddressRanges = ()
    read_schemas: Schemas = ()
    reader_schemas: Schemas | None = None
    setup_sql: (
        Annotated[str, inside('a file inside the project, such as "warehouse.sql"')] | None
    ) = None

    @property
    def rpu_ceiling(self) -> int:
        return self.max_rpu or self.base_rpu

    @property
    def monthly_rpu_hours(self) -> int:
        """The usage limit. Unless set, it is what the base capacity uses in half a month."""
        return self.usage_limit or self.base_rpu * 372

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for kind, keys in _SIZES.items():
            if self.existing:
                self.refuse(keys, "for an existing warehouse, which the stack does not resize")
            elif kind != self.kind:
                self.refuse(keys, f'unless kind = "{kind}"')
        if not self.existing:
            self.refuse(_OF_EXISTING, "without existing, the name of a warehouse that you have")
        elif missing := [key for key in _OF_EXISTING if not getattr(self, key)]:
            raise ValueError(f"An existing warehouse also needs {' and '.join(missing)}.")
        if not self.existing and self.database in _RESERVED_DATABASES:
            raise ValueError(f"Redshift reserves {self.database}. Choose another database name.")
        if self.max_rpu and (
            self.max_rpu < self.base_rpu or (self.max_rpu % 8 and self.max_rpu != 4)
        ):
            raise ValueError("Set max_rpu to base_rpu, or to a multiple of 8 above it.")
        least, most = NODE_TYPES[self.node_type]
        if self.nodes and not least <= self.nodes <= most:
            raise ValueError(f"Set nodes from {least} to {most} for {self.node_type}.")
        return self


class Alerts(TomlTable):
    email: Annotated[
        tuple[Annotated[str, shaped(r"[^@\s,;]+@[\w.-]+\.\w+", "one email address")], ...],
        listed,
        distinct,
        Field(max_length=20),
    ] = ()
    slack: bool = False


Account = Annotated[
    str,
    BeforeValidator(lambda value: str(value).replace("-", "")),
    shaped(r"\d{12}", 'the twelve digits in quotes, such as "012345678901"'),
]
Repository = Annotated[
    str,
    shaped(
        r"[A-Za-z0-9_-]{1,39}/[\w.-]{1,100}|[A-Za-z0-9_-]{1,39}@\d+/[\w.-]{1,100}@\d+",
        'the repository as its OIDC subject has it: "OWNER@ID/NAME@ID", or "OWNER/NAME"',
    ),
]


class DbtOverrides(TomlTable):
    env: Variables = Field(default_factory=dict)


class Environment(TomlTable):
    account: Account | None = None
    region: Annotated[str, lower, shaped(REGION, 'a region, such as "us-east-1"')] | None = None
    multi_az: bool = False
    keep_data: bool = True
    fargate: bool = False
    history_days: Annotated[Count, Field(le=36_500)] = 400
    github: Repository | None = None
    kms_key: KeyArn | None = None
    tags: Annotated[dict[str, str], Field(max_length=40), AfterValidator(_tags)] = Field(
        default_factory=dict
    )
    network: Network = Field(default_factory=Network)
    warehouse: Warehouse = Field(default_factory=Warehouse)
    airflow: Airflow = Field(default_factory=Airflow)
    alerts: Alerts = Field(default_factory=Alerts)
    dbt: DbtOverrides = Field(default_factory=DbtOverrides)
    sources: dict[SourceName, SourceOverrides] = Field(default_factory=dict)

    @property
    def nat_gateways(self) -> int:
        """How many the stack makes. MWAA spans two zones, so a third would serve nothing."""
        return 0 if self.network.vpc_id else 2 if self.multi_az else 1

    @property
    def zone_count(self) -> int:
        named = self.network.subnet_ids or self.network.zones
        return len(named) or (2 if self.region == "us-west-1" else 3)

    @property
    def cluster_nodes(self) -> int:
        """The nodes in each zone of a provisioned cluster."""
        least, _ = NODE_TYPES[self.warehouse.node_type]
        return self.warehouse.nodes or max(least, 2 if self.multi_az else 1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.warehouse.existing and not self.network.vpc_id:
            raise ValueError("An existing warehouse needs its VPC: set network.vpc_id.")
        if any(zone[:-1] != self.region for zone in self.network.zones):
            raise ValueError("Set region, and name only its zones in network.zones.")
        if self.multi_az:
            self._check_zones()
        for key, arn in (
            ("kms_key", self.kms_key),
            ("admin_secret_arn", self.warehouse.admin_secret_arn),
        ):
            if arn and self.region not in (None, region := arn.split(":")[3]):
                raise ValueError(f"{key} is in {region}. Use one in {self.region}.")
        return self

    def _check_zones(self) -> None:
        if self.airflow.size == "mw1.micro":
            raise ValueError(
                'mw1.micro runs in one zone. For multi_az, set airflow.class = "mw1.small".'
            )
        if self.warehouse.kind == "cluster" and not self.warehouse.existing:
            if self.cluster_nodes < 2:
                raise ValueError("A multi_az cluster needs warehouse.nodes of 2 or more.")
            if self.zone_count < 3:
                raise ValueError("A multi_az cluster needs a network in three zones.")
