"""A monthly limit on Redshift Serverless, for which CloudFormation has no resource."""

from contextlib import suppress

import boto3

from weirline.cdk.handlers.cloudformation import Answer, Request


def provide(request: Request) -> Answer:
    serverless = boto3.client("redshift-serverless")
    gone = serverless.exceptions.ResourceNotFoundException
    if request.action == "Delete":
        # After a failed Create the id is not a limit's, which Redshift calls invalid.
        with suppress(gone, serverless.exceptions.ValidationException):
            serverless.delete_usage_limit(usageLimitId=request.id)
        return Answer()
    amount, action = int(request.properties["RpuHours"]), request.properties["BreachAction"]
    if request.action == "Update":
        with suppress(gone):
            serverless.update_usage_limit(
                usageLimitId=request.id, amount=amount, breachAction=action
            )
            return Answer()
    made = serverless.create_usage_limit(
        resourceArn=request.properties["WorkgroupArn"],
        usageType="serverless-compute",
        period="monthly",
        amount=amount,
        breachAction=action,
    )
    return Answer(id=made["usageLimit"]["usageLimitId"])
