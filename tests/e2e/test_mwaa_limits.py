# ruff: noqa: F811
"""What MWAA withholds: more than ten seconds for a call, and the list of plugins from a Viewer."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.fixtures.browser import browser  # noqa: F401
from tests.fixtures.dbt import until
from weirline.local.redshift.postgres import Postgres
from weirline.operate import backfill, backfill_request, rest, runs

DAG = """
    from datetime import UTC, datetime

    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG

    start = datetime(2024, 1, 1, tzinfo=UTC)
    with DAG("limited", schedule="@daily", start_date=start, is_paused_upon_creation=False):
        EmptyOperator(task_id="nothing")
"""


@pytest.fixture(scope="module")
def stack(laptop):
    with laptop.changed({"dags/limited.py": DAG}):
        yield laptop


def test_a_backfill_that_outlasts_its_call_is_made_once_and_followed(laptop, stack, monkeypatch):
    laptop.run("limited", date="2024-03-02").check()
    said = []
    monkeypatch.setattr(backfill_request, "say", said.append)
    with ThreadPoolExecutor(1) as pool, Postgres(laptop.folder / "metadata").connect() as database:
        # With the lock held, Airflow can store the backfill but not its runs.
        with database.transaction():
            database.execute("lock table backfill_dag_run in share mode")
            running = pool.submit(backfill.run, "limited", "2024-03-01", "2024-03-03", timeout=300)
            until(lambda: running.done() or "has stored" in "".join(said), seconds=120)
        ended = running.result()
    assert "has stored" in "".join(said)
    assert {date[:10]: run.state for date, run in ended.items()} == {
        f"2024-03-0{day}": "success" for day in (1, 2, 3)
    }
    assert len(backfill_request.listed("limited")) == 1


def test_each_page_is_reached_without_the_list_of_plugins(laptop, stack, browser):
    run_id = "manual__2024-01-05T00:00:00+00:00"
    rest.call("POST", "/dags/limited/dagRuns", body={"dag_run_id": run_id, "logical_date": None})
    runs.follow("limited", run_id, 120).check()
    page = browser.new_page()
    page.set_default_timeout(120_000)
    # The laptop's login has no such rule, so this is the answer that MWAA's gives a Viewer.
    forbidden = {"status": 403, "json": {"detail": "Forbidden"}}
    page.route("**/api/v2/plugins*", lambda route: route.fulfill(**forbidden))
    task = f"/dags/limited/runs/{quote(run_id, safe='')}/tasks/nothing/details"
    page.goto(laptop.stack.airflow_url + task)
    page.fill("input[name=username]", laptop.stack.airflow_user)
    page.fill("input[name=password]", laptop.stack.airflow_password)
    page.keyboard.press("Enter")

    page.get_by_role("link", name="dbt run").click()
    page.wait_for_url("**/dbt-run/limited/*")
    assert page.title() == f"limited: {run_id}"
    page.go_back()
    page.get_by_role("link", name="dbt docs").click()
    page.wait_for_url("**/dbt-docs/*")
    assert page.title().lower() == "dbt docs"
    page.goto(laptop.stack.airflow_url + task)
    page.get_by_role("link", name="Data monitors").click()
    page.wait_for_url("**/data-monitors/")
    assert page.title().startswith("Data monitors")
