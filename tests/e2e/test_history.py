# ruff: noqa: F811
"""A run's history and a preview, through a real Airflow, the command line and a browser."""

import gzip
import os
import sys
from urllib.parse import quote

from tests.fixtures import dag_runs
from tests.fixtures.browser import browser  # noqa: F401
from tests.fixtures.github import github  # noqa: F401
from tests.project.test_workflow import run_step
from weirline.aws import s3

SECRET = "Planted-in-sql-41"
DAG = """
    from airflow.sdk import DAG

    from weirline.airflow import DbtTaskGroup, LoadOperator

    with DAG("recorded", is_paused_upon_creation=False):
        load = LoadOperator(task_id="load", table="raw_data.visit", fetch=[{"id": 1}], key="id")
        load >> DbtTaskGroup(
            select="path:models/recorded",
            vars={"key": "{{ var.value.RECORDED_PASSWORD }}"},
            only_changed=True,
        )

    with DAG("modified", is_paused_upon_creation=False):
        DbtTaskGroup(select="state:modified+,path:models/recorded", exclude="resource_type:test")
"""
TABLE = "{{ config(materialized='table') }}"
TESTED = "models: [{name: visit, columns: [{name: id, data_tests: [unique]}]}]"
FILES = {
    "dags/recorded.py": DAG,
    "dbt/models/recorded/visit.sql": f"{TABLE} select id from raw_data.visit union all select 1",
    "dbt/models/recorded/keyed.sql": f"{TABLE} select '{{{{ var('key', 0) }}}}'::varchar as key",
    "dbt/models/recorded/visit.yml": TESTED,
}


def test_what_ran_is_kept_shown_and_used(laptop, browser, github, tmp_path):
    laptop.cli("secret", "RECORDED_PASSWORD", feed=SECRET)
    with laptop.changed(FILES):
        failed = laptop.run("recorded")
        rows = {row["node"]: row for row in laptop.json("history", "--run", failed.run_id)}
        assert {name: (row["state"], row["rows"]) for name, row in rows.items()} == {
            "raw_data.visit": ("success", 1),
            "visit": ("success", 2),
            "keyed": ("success", 1),
            "unique_visit_id": ("fail", None),
        }
        failing = laptop.cli("history", "unique_visit_id", "--sql").stdout
        assert laptop.json("sql", "-", feed=failing) == [{"unique_field": 1, "n_records": 2}]
        look_at(laptop, browser, failed)
        laptop.run("modified").check()

        laptop.write({"dbt/models/recorded/visit.sql": f"{TABLE} select id from raw_data.visit"})
        preview_in_a_pull_request(laptop, github)
        laptop.sync()
        modified = laptop.run("modified").check()
        states = {
            row["node"]: row["state"] for row in laptop.json("history", "--run", modified.run_id)
        }
        assert (states, dag_runs.assets(modified)) == (
            {"visit": "success", "keyed": "unchanged"},
            ["visit"],
        )
        hotfix_and_take_it_back(laptop, modified)
        laptop.run("recorded").check()
        quiet = laptop.run("recorded").check()
        assert not [name for name in dag_runs.assets(quiet) if not name.startswith("sources/")]
        assert "Its SQL, all that it reads" in quiet.log("dbt.visit")
        assert [row["state"] for row in laptop.json("history", "visit", "--dag", "recorded")] == [
            "unchanged",
            "success",
            "success",
        ]

    laptop.cli("history", "--run", failed.run_id, "--output", tmp_path / "run.html")
    assert "*****" in (page := (tmp_path / "run.html").read_text())
    bucket = laptop.deployment.bucket
    bodies = [s3.get(bucket, key)[0] for key in s3.keys(bucket, "")]
    texts = [gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body for body in bodies]
    assert SECRET.encode() not in b"".join([*texts, page.encode()])


def hotfix_and_take_it_back(laptop, run):
    """What a task has built by itself counts as modified in the group's next run."""
    with laptop.changed({"dbt/models/recorded/keyed.sql": f"{TABLE} select 'hotfix' as key"}):
        dag_runs.end(dag_runs.clear(run, "dbt.keyed")).check()
    assert dag_runs.assets(laptop.run("modified").check()) == ["keyed"]


def look_at(laptop, browser, run):
    stack, path = laptop.stack, f"recorded/{quote(run.run_id, safe='')}"
    page = browser.new_page()
    page.set_default_timeout(120_000)
    page.goto(f"{stack.airflow_url}/dbt-run/{path}")
    page.fill("input[name=username]", stack.airflow_user)
    page.fill("input[name=password]", stack.airflow_password)
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="What failed").wait_for()
    page.goto(f"{stack.airflow_url}/dags/recorded/runs/{quote(run.run_id, safe='')}")
    page.get_by_role("link", name="dbt run").click()
    tab = page.frame_locator("iframe")
    tab.locator("section.failed").get_by_role("link", name="unique_visit_id").click()
    assert "having count(*) > 1" in tab.locator("pre.sql:visible").inner_text()
    rows = tab.locator("summary", has_text="visit critical success")
    assert "2 rows" in rows.filter(has_not_text="raw_data").last.inner_text()
    page.close()  # Airflow's UI would go on polling.


def preview_in_a_pull_request(laptop, github):
    live = laptop.json("releases")
    programs = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    environ = os.environ | github.variables("1a") | {"TARGET": "local", "PATH": programs}
    for step in ("Preview", "Comment"):
        done = run_step("preview", step, laptop.root, {}, **environ)
        assert done.returncode == 0, done.stderr
    (comment,) = github.comments
    assert "| <code>visit</code> | modified | 2 → 1 row, 1 removed (50.0%) |" in comment["body"]
    assert laptop.json("releases") == live
