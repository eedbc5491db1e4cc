"""Every combination of settings, synthesized once, in one app, with no AWS credentials."""

import json
import os
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from unittest import mock

import pytest

from weirline import config

ROOT = Path(__file__).parents[2]
KEY = "arn:aws:kms:eu-west-1:123456789012:key/11111111-2222-3333-4444-555555555555"
EXISTING = {
    "existing": "theirs",
    "admin_secret_arn": "arn:aws:secretsmanager:eu-west-1:123456789012:secret:admin-AbCdEf",
    "security_group_id": "sg-0a1b2c3d",
}
WAREHOUSES = {
    "serverless": {},
    "cluster": {"kind": "cluster"},
    "their-group": EXISTING,
    "their-cluster": {"kind": "cluster", **EXISTING},
}
NETWORKS = {
    "new": {},
    "old": {"vpc_id": "vpc-0a1b2c3d", "subnet_ids": [f"subnet-0a1b2c3{n}" for n in range(3)]},
}
SOURCES = {
    "orders": {"files": "s3://acme-raw/orders/*.csv", "fresh_within": "2d"},
    "people": {"files": "s3://acme-raw/people/", "kms_key": KEY},
    "app": {"connection": "app", "security_group": "sg-0d0d0d0d", "port": 5433},
}
EVERY_SETTING = {
    "github": "acme@1/shop@2",
    "history_days": 90,
    "account": "123456789012",
    "region": "eu-west-1",
    "keep_data": False,
    "fargate": True,
    "kms_key": KEY,
    "tags": {"team": "data"},
    "network": {"cidr": "172.16.0.0/22", "zones": ["eu-west-1a", "eu-west-1c"]},
    "warehouse": {
        "base_rpu": 8,
        "max_rpu": 32,
        "usage_limit": 500,
        "over_limit": "stop",
        "readers": ["IAMR:Analyst"],
        "read_schemas": ["crm"],
        "reader_schemas": ["marts"],
        "reader_networks": ["10.9.0.0/16"],
    },
    "airflow": {
        "class": "mw1.medium",
        "max_workers": 7,
        "ui": "private",
        "ui_networks": ["10.8.0.0/16"],
        "log_days": 90,
        "options": {"triggerer.capacity": 2000},
        "requirements": ["scipy"],
    },
    "alerts": {"email": ["data@example.com"], "slack": True},
}


def pytest_collection_modifyitems(items):
    for item in items:
        if "assembly" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def environments():
    starter = config.load(ROOT).env
    found = {"local": {}, "all": EVERY_SETTING}
    found["all-cluster"] = EVERY_SETTING | {"warehouse": {"kind": "cluster", "nodes": 3}}
    for env, kind, vpc in product(("dev", "prod"), WAREHOUSES, NETWORKS):
        # An existing warehouse in a new VPC is refused with the settings.
        if vpc == "old" or "existing" not in WAREHOUSES[kind]:
            shipped = starter[env].model_dump(by_alias=True, exclude_unset=True)
            parts = {"warehouse": WAREHOUSES[kind] | {"database": env}, "network": NETWORKS[vpc]}
            found[f"{env}-{kind}-{vpc}"] = shipped | parts
    return found


@dataclass
class Template:
    body: dict

    @property
    def resources(self):
        return self.body["Resources"]

    def ids(self, kind):
        return [name for name, each in self.resources.items() if each["Type"].endswith(f"::{kind}")]

    def all(self, kind):
        return [self.resources[name].get("Properties", {}) for name in self.ids(kind)]

    def one(self, kind):
        (properties,) = self.all(kind)
        return properties

    def waits_for(self, name):
        """Every resource that CloudFormation finishes before it starts this one."""
        found, queue = set(), [name]
        while queue:
            text = json.dumps(self.resources[queue.pop()] | {"Metadata": None})
            new = {other for other in self.resources if f'"{other}"' in text} - found
            found |= new
            queue += new
        return found

    def role(self, start):
        (name,) = [name for name in self.ids("Role") if name.startswith(start)]
        return self.resources[name]["Properties"]

    def statements(self, role):
        return self.role(role)["Policies"][0]["PolicyDocument"]["Statement"]


@dataclass
class Assembly:
    app: object
    folder: Path
    templates: dict


@pytest.fixture(scope="session")
def assembly(tmp_path_factory):
    folder, bundle = tmp_path_factory.mktemp("cdk.out"), tmp_path_factory.mktemp("bundle")
    (bundle / "bundle.json").write_text("{}")
    shared = {"name": "w", "sources": SOURCES}
    settings = config.Config.model_validate(shared | {"quotes": {}, "env": environments()})
    plain = config.Config.model_validate({"name": "w", "env": {"plain": {}}})
    with mock.patch.dict(os.environ, JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION="20"):
        del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
        import aws_cdk

        from stacks.stack import WeirlineStack
        from weirline.cdk.environment import Settings

        app = aws_cdk.App(outdir=str(folder))
        for env in settings.env:
            WeirlineStack(app, Settings(settings, env, ROOT), bundle)
        WeirlineStack(app, Settings(plain, "plain", ROOT), bundle)
        app.synth()
    read = {
        env: (folder / f"w-{env}.template.json").read_text() for env in [*settings.env, "plain"]
    }
    return Assembly(app, folder, {env: Template(json.loads(text)) for env, text in read.items()})


@pytest.fixture
def templates(assembly):
    return assembly.templates


@pytest.fixture
def dev(templates):
    return templates["dev-serverless-new"]
