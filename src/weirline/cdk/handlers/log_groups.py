"""Give an expiry to the log groups that MWAA and Redshift would make without one.

They outlive the stack until their events expire, so the logs of a failed deploy can still be read.
"""

from contextlib import suppress

import boto3

from weirline.cdk.handlers.cloudformation import Answer, Request


def provide(request: Request) -> Answer:
    if request.action == "Delete":
        return Answer()
    logs = boto3.client("logs")
    for name in request.properties["Names"]:
        with suppress(logs.exceptions.ResourceAlreadyExistsException):
            logs.create_log_group(logGroupName=name)
        logs.put_retention_policy(
            logGroupName=name, retentionInDays=int(request.properties["Days"])
        )
        if key := request.properties.get("KmsKey"):
            logs.associate_kms_key(logGroupName=name, kmsKeyId=key)
    return Answer()
