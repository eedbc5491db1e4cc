"""Who may see the plugin's pages, by the roles of the auth manager that MWAA's web server uses."""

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
import json, sys
from airflow.api_fastapi.app import create_app, get_auth_manager
from airflow.utils.db import initdb
from fastapi.testclient import TestClient

exec(sys.argv[1])
initdb()
client = TestClient(create_app("core"), follow_redirects=False)
manager, cookies = get_auth_manager(), {"nobody": "", "forger": "made-up"}
with manager.flask_app.app_context():
    security = manager.security_manager
    security.sync_roles()
    shared = [("can_read", r) for r in ("Website", "DAG Runs", "Task Instances", "Task Logs")]
    for dag in ("shop", "other", "ads"):
        security.bulk_sync_roles([{"role": dag, "perms": [*shared, ("can_read", f"DAG:{dag}")]}])
    for role in ("Viewer", "shop", "other", "ads"):
        user = security.add_user(role, role, role, f"{role}@example.com", security.find_role(role))
        cookies[role] = manager.generate_jwt(user)
replies = {}
for who, token in cookies.items():
    for path in sys.argv[2:]:
        reply = client.get(path, headers={"Cookie": f"_token={token}"})
        replies[f"{who} {path}"] = reply.status_code, reply.headers.get("location") or reply.text
print(json.dumps(replies))
"""
# It gives each user three boards in turn: one of two DAGs, an empty one, and a bucket's error.
BOARDS = """
from itertools import cycle
from unittest.mock import Mock
from tests.fixtures import boards
from weirline.history.monitors.board import Finding
from weirline.releases import watching

shared = Finding("raw.orders", "volume", 0, "Halved.", "shop", ["marts.sales", "ads.roi"], ["Deck"])
own = Finding("marts.sales", "stale", 0, "Late.", "shop", exposures=["Till"])
ended = Finding("ads.roi", "nulls", 0, "Emptied.", "ads", ended=1)
dags = {"raw.orders": "shop", "marts.sales": "shop", "ads.roi": "ads", "raw.by_hand": ""}
tables = [boards.table(name, dag=dag) for name, dag in dags.items()]
full = boards.board(*tables, findings=[shared, own], over=[ended])
watching.board = Mock(side_effect=cycle([full, boards.board(), OSError("planted")]))
"""


def visit(home, paths, set_up=""):
    settings = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__AUTH_MANAGER": FAB,
        "AIRFLOW__API_AUTH__JWT_SECRET": "k" * 64,
    }
    done = subprocess.run(
        [sys.executable, "-c", VISIT, set_up, *paths],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture
def bucket(warehouse):
    return warehouse.bucket


def test_a_viewer_sees_both_pages_and_a_user_of_another_dag_neither(store, bucket, tmp_path):  # noqa: F811
    store("r", [node("planted")])
    site = {"Key": docs_site.KEY, "Body": b"planted", "Metadata": {docs_site.WRITTEN_BY: "shop"}}
    s3.client().put_object(Bucket=bucket, **site)
    replies = visit(tmp_path, ["/dbt-run/shop/r", "/dbt-run/~/r", "/dbt-docs/"])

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


def test_the_monitors_show_each_user_the_tables_of_their_own_dags(bucket, tmp_path):
    full, empty, broken = paths = [f"/data-monitors/?{number}" for number in range(3)]
    replies = visit(tmp_path, paths, BOARDS)

    of_shop = {"raw.orders", "marts.sales", "Halved.", "Till"}
    of_ads = {"ads.roi", "Emptied."}
    everything = of_shop | of_ads | {"Deck", "raw.by_hand"}
    for who, expected in {"Viewer": everything, "shop": of_shop, "ads": of_ads}.items():
        status, text = replies[f"{who} {full}"]
        assert (status, {word for word in everything if word in text}) == (200, expected)
        assert ("This view is partial" in text) == (who != "Viewer")
    status, text = replies[f"other {full}"]
    assert (status, "may read its DAG" in text) == (403, True)
    for who in ("nobody", "forger"):
        status, location = replies[f"{who} {full}"]
        assert (status, location.partition("?")[0]) == (307, "/api/v2/auth/login")

    status, text = replies[f"Viewer {empty}"]
    assert (status, "Nothing is known yet" in text) == (200, True)
    status, text = replies[f"Viewer {broken}"]
    assert (status, "could not be read" in text, "planted" in text) == (503, True, False)
