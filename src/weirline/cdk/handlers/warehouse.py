"""Make the warehouse's users, schema and grants, as its admin, through the Data API.

Every step is safe to repeat, and deleting the resource drops nothing.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import boto3
from weirline.cdk.handlers import snapshots
from weirline.cdk.handlers.cloudformation import Answer, Request

_STATEMENTS_PER_BATCH = 40


@dataclass(frozen=True)
class Found:
    host: str
    port: int
    admin_secret: str
    target: dict[str, str]  # how the Data API is told of it
    arn: str = ""


def prepare(request: Request) -> Answer:
    if request.action == "Delete":
        return Answer()
    wanted = request.properties
    name, final = wanted["Identifier"], wanted.get("FinalSnapshot")
    if final and request.action == "Create":
        snapshots.restore_workgroup(wanted["Bucket"], name, name)
    find = _workgroup if wanted["Kind"] == "serverless" else _cluster
    found = find(name, wanted.get("AdminSecret"))
    login = {**found.target, "SecretArn": found.admin_secret, "Database": wanted["Database"]}
    users = _column(login, "select usename from pg_user")
    roles = _column(login, "select role_name from svv_roles")
    statements = [
        *_airflow(wanted, users),
        *_readers(wanted, request.old_properties, users, roles),
    ]
    data = boto3.client("redshift-data")
    for start in range(0, len(statements), _STATEMENTS_PER_BATCH):
        batch = statements[start : start + _STATEMENTS_PER_BATCH]
        _wait(data.batch_execute_statement(Sqls=batch, **login)["Id"])
    if final:
        snapshots.note_final(wanted["Bucket"], final)
    return Answer({"Host": found.host, "Port": str(found.port), "Arn": found.arn})


def _workgroup(name: str, secret: str | None) -> Found:
    serverless = boto3.client("redshift-serverless")
    workgroup = serverless.get_workgroup(workgroupName=name)["workgroup"]
    if not secret:
        namespace = serverless.get_namespace(namespaceName=workgroup["namespaceName"])["namespace"]
        secret = namespace["adminPasswordSecretArn"]
    at = workgroup["endpoint"]
    return Found(
        at["address"], at["port"], secret, {"WorkgroupName": name}, workgroup["workgroupArn"]
    )


def _cluster(name: str, secret: str | None) -> Found:
    (cluster,) = boto3.client("redshift").describe_clusters(ClusterIdentifier=name)["Clusters"]
    at, secret = cluster["Endpoint"], secret or cluster["MasterPasswordSecretArn"]
    return Found(at["Address"], at["Port"], secret, {"ClusterIdentifier": name})


def _airflow(wanted: dict[str, Any], users: set[str]) -> Iterator[str]:
    user = _quoted(wanted["AirflowUser"])
    if wanted["AirflowUser"] not in users:
        yield f"create user {user} password disable"
    # CREATE on the database lets dbt make a project's custom schemas.
    yield f"grant create, temp on database {_quoted(wanted['Database'])} to {user}"
    yield f"create schema if not exists dbt authorization {user}"
    yield f"grant usage, create on schema public to {user}"
    yield f"grant usage, create on schema dbt to {user}"
    if "AdminSecret" not in wanted:
        # By default any user can create tables there. An existing warehouse keeps its own rules.
        yield "revoke create on schema public from public"


def _readers(
    wanted: dict[str, Any], before: dict[str, Any], users: set[str], roles: set[str]
) -> Iterator[str]:
    role, airflow = _quoted(wanted["ReaderRole"]), _quoted(wanted["AirflowUser"])
    if wanted["ReaderRole"] not in roles:
        yield f"create role {role}"
    # Between them these cover whatever Airflow will build, in any schema, and nobody else's tables.
    yield f"grant usage for schemas in database {_quoted(wanted['Database'])} to role {role}"
    yield f"alter default privileges for user {airflow} grant select on tables to role {role}"

    secret = boto3.client("secretsmanager").get_secret_value(SecretId=wanted["ReaderSecret"])
    login = json.loads(secret["SecretString"])
    name = login["username"]
    # Redshift takes the password as this hash, which keeps it out of the Data API's history.
    hashed = hashlib.md5((login["password"] + name).encode(), usedforsecurity=False).hexdigest()
    yield f"{'alter' if name in users else 'create'} user {_quoted(name)} password 'md5{hashed}'"

    for reader in (name, *wanted["Readers"]):
        if reader not in {*users, name, wanted["AirflowUser"]}:
            yield f"create user {_quoted(reader)} password disable"
        yield f"grant role {role} to {_quoted(reader)}"
    for reader in before.get("Readers", ()):
        if reader in users and reader not in wanted["Readers"]:
            yield f"revoke role {role} from {_quoted(reader)}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _column(login: dict[str, Any], query: str) -> set[str]:
    data = boto3.client("redshift-data")
    statement = data.execute_statement(Sql=query, **login)["Id"]
    _wait(statement)
    pages = data.get_paginator("get_statement_result").paginate(Id=statement)
    return {row[0]["stringValue"] for page in pages for row in page["Records"]}


def _wait(statement: str) -> None:
    data, pause = boto3.client("redshift-data"), 0.02
    while (state := data.describe_statement(Id=statement))["Status"] != "FINISHED":
        if state["Status"] in ("FAILED", "ABORTED"):
            raise RuntimeError(f"The warehouse refused: {state.get('Error', state['Status'])}")
        time.sleep(pause)
        pause = min(pause * 2, 2)
