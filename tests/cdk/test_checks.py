"""AWS's own checkers, on every combination of warehouse, VPC and environment."""

import fnmatch
import json
import re

import aws_cdk
import cfnlint.api
from aws_cdk import aws_sqs
from cdk_nag import AwsSolutionsChecks
from cfnlint.data import AdditionalSpecs
from cfnlint.helpers import load_resource


def findings(scope):
    report = AwsSolutionsChecks().validate_scope(scope)
    return [
        f"{violation.rule_name} {resource.construct_path}"
        for violation in report.violations
        for resource in violation.violating_resources
    ]


def test_no_stack_needs_to_ask_aws_anything(assembly):
    assert len(assembly.templates) == 16
    assert "missing" not in json.loads((assembly.folder / "manifest.json").read_text())


def test_cfn_lint_finds_nothing(templates):
    options = cfnlint.api.ManualArgs(regions=["eu-west-1"])
    found = [
        f"{env}: {match}"
        for env, template in templates.items()
        for match in cfnlint.api.lint(json.dumps(template.body), config=options)
        # These name their zones on purpose.
        if not (env.startswith("all") and match.rule.id == "W3010")
    ]
    assert found == []


def test_cdk_nag_finds_nothing_that_is_not_waived(assembly):
    assert findings(assembly.app) == []


def test_cdk_nag_would_find_something():
    stack = aws_cdk.Stack(aws_cdk.App(), "careless")
    aws_sqs.Queue(stack, "Queue")
    assert findings(stack)


def test_each_waiver_is_on_one_resource_and_has_a_reason(assembly):
    waived = 0
    for construct in assembly.app.node.find_child("w-all-cluster").node.find_all():
        for entry in construct.node.metadata:
            if "acknowledged" in entry.type and "AwsSolutions" in str(entry.data):
                inside = construct.node.find_all()
                assert sum(map(aws_cdk.CfnResource.is_cfn_resource, inside)) == 1
                assert all(len(reason) > 20 for reason in entry.data.values())
                waived += 1
    assert waived


def test_every_granted_action_exists_in_iam(templates):
    services = load_resource(AdditionalSpecs, "Policies.json")
    granted = set(re.findall(r'"([a-z0-9-]+):([A-Z][A-Za-z*]+)"', json.dumps(_actions(templates))))
    assert len(granted) > 60
    unknown = [
        f"{service}:{action}"
        for service, action in granted
        if not fnmatch.filter(services[service]["Actions"], action.lower())
    ]
    assert unknown == []


def _actions(templates):
    roles = [role for template in templates.values() for role in template.all("Role")]
    documents = [policy["PolicyDocument"] for role in roles for policy in role.get("Policies", [])]
    return [statement["Action"] for document in documents for statement in document["Statement"]]
