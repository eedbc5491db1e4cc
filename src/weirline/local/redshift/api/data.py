"""The Redshift Data API's operations, and the limits that AWS documents for them."""

import json
import threading
import uuid

from botocore.exceptions import ClientError

from weirline.local.redshift.api import result_pages
from weirline.local.redshift.api.account import Account, ApiRequest, Fault, Record
from weirline.local.redshift.api.executing import MAX_RESULT_BYTES, ApiSession, Statement
from weirline.local.redshift.instance import Instance

MAX_BATCH = 40
MAX_STATEMENT_BYTES = 100 * 2**10
MAX_SESSIONS = 500
MAX_KEEP_ALIVE = 24 * 3600
# AWS keeps results for a day. This keeps the latest, on disk.
MAX_KEPT, MAX_KEPT_BYTES = 500, 2 * MAX_RESULT_BYTES

_PLACE = ("WorkgroupName", "ClusterIdentifier", "Database", "SecretArn")


class Data:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._statements: dict[str, tuple[Statement, ApiSession]] = {}
        self._sessions: dict[str, ApiSession] = {}
        self._pages = result_pages.Pages()
        self._lock = threading.Lock()

    def execute_statement(self, request: ApiRequest) -> Record:
        return self._submit(request, _statement(request, request.body["Sql"], _id(request)))

    def batch_execute_statement(self, request: ApiRequest) -> Record:
        if len(request.body["Sqls"]) > MAX_BATCH:
            raise Fault("ValidationException", f"A batch has at most {MAX_BATCH} statements.")
        batch = _statement(request, "", _id(request))
        batch.together = request.body.get("ExecutionMode") != "AUTO_COMMIT"
        numbered = enumerate(request.body["Sqls"], 1)
        batch.parts = [_statement(request, sql, f"{batch.id}:{n}") for n, sql in numbered]
        return self._submit(request, batch)

    def describe_statement(self, request: ApiRequest) -> Record:
        return self._find(request)[0].describe()

    def cancel_statement(self, request: ApiRequest) -> Record:
        statement, session = self._find(request)
        if statement.ended.is_set() or ":" in statement.id:
            raise Fault("ValidationException", f"Could not cancel a {statement.status} query.")
        session.cancel(statement)
        return {"Status": True}

    def get_statement_result(self, request: ApiRequest) -> Record:
        statement, _ = self._find(request)
        if statement.status != "FINISHED" or statement.columns is None:
            raise Fault("ResourceNotFoundException", "Query does not have result.")
        token = request.body.get("NextToken") or "0"
        if not token.isdecimal() or int(token) >= max(statement.pages, 1):
            raise Fault("ValidationException", "NextToken is not one of this result's.")
        kinds = [column["typeName"] for column in statement.columns]
        rows = self._pages.get(statement.id, int(token))
        return {
            "ColumnMetadata": statement.columns,
            "Records": [list(map(result_pages.field, row, kinds)) for row in rows],
            "TotalNumRows": statement.rows,
        } | ({"NextToken": str(int(token) + 1)} if int(token) + 1 < statement.pages else {})

    def _find(self, request: ApiRequest) -> tuple[Statement, ApiSession]:
        if found := self._statements.get(request.body["Id"].partition(":")[0]):
            whole, session = found
            for statement in (whole, *whole.parts):
                if statement.id == request.body["Id"]:
                    whole.ended.wait(request.body.get("WaitTimeSeconds", 0))
                    return statement, session
        raise Fault("ResourceNotFoundException", "Query does not exist.")

    def _submit(self, request: ApiRequest, statement: Statement) -> Record:
        keep_alive = request.body.get("SessionKeepAliveSeconds")
        if (keep_alive or 0) > MAX_KEEP_ALIVE:
            raise Fault("ValidationException", "A session is kept alive for at most 24 hours.")
        if statement.id not in self._statements:
            session = self._session(request)
            with self._lock:
                if statement.id not in self._statements:
                    session.start(statement, keep_alive)
                    self._sessions[session.id] = session
                    self._statements[statement.id] = statement, session
                    self._forget_old()
        statement = self._statements[statement.id][0]
        statement.ended.wait(request.body.get("WaitTimeSeconds", 0))
        return statement.describe()

    def _forget_old(self) -> None:
        self._sessions = {key: kept for key, kept in self._sessions.items() if not kept.closed}
        size = 0
        for age, (statement, _) in enumerate(reversed(list(self._statements.values()))):
            for part in statement.parts or (statement,):
                size += part.size
            if (age >= MAX_KEPT or size > MAX_KEPT_BYTES) and statement.ended.is_set():
                del self._statements[statement.id]
                for part in statement.parts or (statement,):
                    self._pages.drop(part.id)

    def _session(self, request: ApiRequest) -> ApiSession:
        body, caller = request.body, self._account.identity(request)
        if sum(key in body for key in ("WorkgroupName", "ClusterIdentifier", "SessionId")) != 1:
            raise Fault(
                "ValidationException", "Give one of WorkgroupName, ClusterIdentifier and SessionId."
            )
        if "SessionId" in body:
            session = self._sessions.get(body["SessionId"])
            if session is None or session.caller != caller:
                raise Fault("ValidationException", f"Session {body['SessionId']} is expired.")
            return session
        if sum(not kept.closed for kept in list(self._sessions.values())) >= MAX_SESSIONS:
            raise Fault("ActiveSessionsExceededException", f"{MAX_SESSIONS} sessions are open.")
        instance = self._instance(body)
        user, password = self._login(request, instance)
        login = {"port": instance.port, "user": user, "password": password}
        about = {key: body[key] for key in _PLACE if key in body} | {"DbUser": user}
        return ApiSession(login | {"dbname": body["Database"]}, about, caller, self._pages)

    def _instance(self, body: Record) -> Instance:
        if "ClusterIdentifier" in body:
            self._account.get("cluster", body["ClusterIdentifier"], "ValidationException")
            return self._account.instances["cluster", body["ClusterIdentifier"]]
        if "DbUser" in body:
            raise Fault("ValidationException", "DbUser cannot be given for a workgroup.")
        workgroup = self._account.get("workgroup", body["WorkgroupName"], "ValidationException")
        return self._account.instances["namespace", workgroup["namespaceName"]]

    def _login(self, request: ApiRequest, instance: Instance) -> tuple[str, str]:
        if arn := request.body.get("SecretArn"):
            secrets = self._account.client("secretsmanager", request.region)
            try:
                secret = json.loads(secrets.get_secret_value(SecretId=arn)["SecretString"])
                return secret["username"], secret["password"]
            except (ClientError, KeyError, ValueError):
                raise Fault(
                    "ValidationException", f"{arn} is no secret with a username and a password."
                ) from None
        user = request.body.get("DbUser") or self._account.identity(request)
        return user, instance.logins.issue(user, user, 900, create=True)[0]


def _id(request: ApiRequest) -> str:
    """The same for a repeated request, so that the SDK's retry does not run a statement twice."""
    token = request.body.get("ClientToken")
    return str(uuid.uuid5(uuid.NAMESPACE_OID, token) if token else uuid.uuid4())


def _statement(request: ApiRequest, sql: str, name: str) -> Statement:
    if len(sql.encode()) > MAX_STATEMENT_BYTES:
        raise Fault("ValidationException", "Cannot process query string larger than 100kB")
    return Statement(sql, name, {p["name"]: p["value"] for p in request.body.get("Parameters", [])})
