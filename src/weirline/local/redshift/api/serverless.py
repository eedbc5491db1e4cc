"""The Redshift Serverless API. Every change is complete by the time its call returns."""

import uuid
from datetime import UTC, datetime

from weirline.local.redshift.api.account import Account, ApiRequest, Fault, Record, lifetime
from weirline.local.redshift.tls import HOST

SNAPSHOT = "namespace snapshot"
LIMIT = "usage limit"


class Serverless:
    def __init__(self, account: Account) -> None:
        self._account = account

    def get_credentials(self, request: ApiRequest) -> Record:
        workgroup = self._account.get("workgroup", request.body["workgroupName"])
        seconds = lifetime(request.body.get("durationSeconds"), "ValidationException")
        user = self._account.identity(request)
        logins = self._account.instances["namespace", workgroup["namespaceName"]].logins
        password, expires = logins.issue(user, user, seconds, create=True)
        return {"dbUser": user, "dbPassword": password, "expiration": expires}

    def create_namespace(self, request: ApiRequest) -> Record:
        name = request.body["namespaceName"]
        self._account.claim("namespace", name)
        record = {"dbName": "dev", "adminUsername": "admin"} | _new(request, "namespace")
        self._account.create("namespace", name, record["dbName"])
        self._set_admin(record, request)
        self._account.records["namespace"][name] = record
        return {"namespace": record}

    def get_namespace(self, request: ApiRequest) -> Record:
        return {"namespace": self._account.get("namespace", request.body["namespaceName"])}

    def update_namespace(self, request: ApiRequest) -> Record:
        record = self.get_namespace(request)["namespace"]
        record.update(_public(request))
        self._set_admin(record, request)
        return {"namespace": record}

    def delete_namespace(self, request: ApiRequest) -> Record:
        answer, name = self.get_namespace(request), request.body["namespaceName"]
        if any(w["namespaceName"] == name for w in self._account.records["workgroup"].values()):
            raise Fault("ConflictException", f"The namespace {name} still has a workgroup.")
        if final := request.body.get("finalSnapshotName"):
            self._snapshot(request, name, final)
        self._account.delete("namespace", name)
        return answer

    def create_workgroup(self, request: ApiRequest) -> Record:
        name = request.body["workgroupName"]
        self._account.claim("workgroup", name)
        self._account.get("namespace", request.body["namespaceName"])
        self._account.records["workgroup"][name] = _new(request, "workgroup")
        return self.get_workgroup(request)

    def get_workgroup(self, request: ApiRequest) -> Record:
        record = self._account.get("workgroup", request.body["workgroupName"])
        port = self._account.instances["namespace", record["namespaceName"]].port
        return {"workgroup": record | {"port": port, "endpoint": {"address": HOST, "port": port}}}

    def update_workgroup(self, request: ApiRequest) -> Record:
        self._account.get("workgroup", request.body["workgroupName"]).update(request.body)
        return self.get_workgroup(request)

    def delete_workgroup(self, request: ApiRequest) -> Record:
        answer = self.get_workgroup(request)
        del self._account.records["workgroup"][request.body["workgroupName"]]
        return answer

    def create_snapshot(self, request: ApiRequest) -> Record:
        body = request.body
        return {"snapshot": self._snapshot(request, body["namespaceName"], body["snapshotName"])}

    def get_snapshot(self, request: ApiRequest) -> Record:
        name = request.body.get("snapshotName") or request.body["snapshotArn"].rpartition("/")[2]
        return {"snapshot": self._account.get(SNAPSHOT, name)}

    def list_snapshots(self, request: ApiRequest) -> Record:
        return {"snapshots": self._list(SNAPSHOT, request, "namespaceName", "namespaceArn")}

    def restore_from_snapshot(self, request: ApiRequest) -> Record:
        record = self.get_namespace(request)["namespace"]
        self.get_workgroup(request)
        snapshot = self.get_snapshot(request)["snapshot"]["snapshotName"]
        self._account.restore("namespace", record["namespaceName"], snapshot)
        # The admin is now the snapshot's, whose password the old secret does not hold.
        record.pop("adminPasswordSecretArn", None)
        self._set_admin(record, request)
        return {"namespace": record, "snapshotName": snapshot}

    def create_usage_limit(self, request: ApiRequest) -> Record:
        record = {"period": "monthly", "breachAction": "log"} | _new(request, "usageLimit")
        self._account.records[LIMIT][record["usageLimitId"]] = record
        return {"usageLimit": record}

    def list_usage_limits(self, request: ApiRequest) -> Record:
        return {"usageLimits": self._list(LIMIT, request, "resourceArn", "usageType")}

    def update_usage_limit(self, request: ApiRequest) -> Record:
        record = self._account.get(LIMIT, request.body["usageLimitId"])
        record.update(request.body)
        return {"usageLimit": record}

    def delete_usage_limit(self, request: ApiRequest) -> Record:
        record = self._account.get(LIMIT, request.body["usageLimitId"])
        del self._account.records[LIMIT][record["usageLimitId"]]
        return {"usageLimit": record}

    def _list(self, kind: str, request: ApiRequest, *filters: str) -> list[Record]:
        wanted = {key: request.body[key] for key in filters if key in request.body}
        return [r for r in self._account.records[kind].values() if wanted.items() <= r.items()]

    def _snapshot(self, request: ApiRequest, namespace: str, name: str) -> Record:
        source = self._account.get("namespace", namespace)
        self._account.claim(SNAPSHOT, name)
        self._account.snapshot("namespace", namespace, name)
        record = {key: source[key] for key in ("namespaceName", "namespaceArn", "adminUsername")}
        self._account.records[SNAPSHOT][name] = record
        record.update(
            snapshotName=name,
            snapshotArn=request.arn("redshift-serverless", f"snapshot/{name}"),
            snapshotCreateTime=datetime.now(UTC).isoformat(),
            status="AVAILABLE",
        )
        return record

    def _set_admin(self, record: Record, request: ApiRequest) -> None:
        admin = ("namespace", record["namespaceName"], record["adminUsername"])
        if password := request.body.get("adminUserPassword"):
            self._account.set_admin(*admin, password)
        elif request.body.get("manageAdminPassword") and "adminPasswordSecretArn" not in record:
            record["adminPasswordSecretArn"] = self._account.manage_admin(*admin, request.region)


def _public(request: ApiRequest) -> Record:
    return {key: value for key, value in request.body.items() if key != "adminUserPassword"}


def _new(request: ApiRequest, kind: str) -> Record:
    identifier = str(uuid.uuid4())
    return _public(request) | {
        f"{kind}Id": identifier,
        f"{kind}Arn": request.arn("redshift-serverless", f"{kind.lower()}/{identifier}"),
        "creationDate": datetime.now(UTC).isoformat(),
        "status": "AVAILABLE",
    }
