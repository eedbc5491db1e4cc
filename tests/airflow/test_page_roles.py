"""Who may see the two pages, by the roles of the auth manager that MWAA's web server uses."""

import json
import os
import subprocess
import sys

import pytest

from tests.history.conftest import node, store  # noqa: F401
from weirline.aws import s3
from weirline.dbt import docs_site

pytestmark = pytest.mark.slow

FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
# Airflow reads its settings once, so this has a process of its own.
VISIT = """
import json
from airflow.api_fastapi.app import create_app, get_auth_manager
from airflow.utils.db import initdb
from fastapi.testclient import TestClient

initdb()
client = TestClient(create_app("core"), follow_redirects=False)
manager, cookies = get_auth_manager(), {"nobody": "", "forger": "made-up"}
with manager.flask_app.app_context():
    security = manager.security_manager
    security.sync_roles()
    shared = [("can_read", r) for r in ("Website", "DAG Runs", "Task Instances", "Task Logs")]
    for dag in ("shop", "other"):
        security.bulk_sync_roles([{"role": dag, "perms": [*shared, ("can_read", f"DAG:{dag}")]}])
    for role in ("Viewer", "shop", "other"):
        user = security.add_user(role, role, role, f"{role}@example.com", security.find_role(role))
        cookies[role] = manager.generate_jwt(user)
replies = {}
for who, token in cookies.items():
    for path in ("/dbt-run/shop/r", "/dbt-run/~/r", "/dbt-docs/"):
        reply = client.get(path, headers={"Cookie": f"_token={token}"})
        replies[f"{who} {path}"] = reply.status_code, reply.headers.get("location") or reply.text
print(json.dumps(replies))
"""


@pytest.fixture
def bucket(warehouse):
    return warehouse.bucket


def test_a_viewer_sees_both_pages_and_a_user_of_another_dag_neither(store, bucket, tmp_path):  # noqa: F811
    store("r", [node("planted")])
    site = {"Key": docs_site.KEY, "Body": b"planted", "Metadata": {docs_site.WRITTEN_BY: "shop"}}
    s3.client().put_object(Bucket=bucket, **site)
    settings = {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__AUTH_MANAGER": FAB,
        "AIRFLOW__API_AUTH__JWT_SECRET": "k" * 64,
    }
    done = subprocess.run(
        [sys.executable, "-c", VISIT], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    replies = json.loads(done.stdout.splitlines()[-1])

    for path in ("/dbt-run/shop/r", "/dbt-docs/"):
        for who in ("Viewer", "shop"):
            status, text = replies.pop(f"{who} {path}")
            assert (status, "planted" in text) == (200, True)
        status, text = replies[f"other {path}"]
        assert (status, "may read its DAG" in text) == (403, True)
        for who in ("nobody", "forger"):
            status, location = replies[f"{who} {path}"]
            assert (status, location.partition("?")[0]) == (307, "/api/v2/auth/login")
    assert not [visit for visit, (_, text) in replies.items() if "planted" in text]
