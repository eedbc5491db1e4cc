# ruff: noqa: F811
import json
from urllib.parse import quote

import boto3
import pytest
import requests

from tests.fixtures.browser import browser  # noqa: F401
from tests.fixtures.dbt import until

THEIRS = """
    from datetime import UTC, datetime, timedelta

    from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
    from airflow.sdk import DAG, Variable, task

    from weirline.airflow import DbtRunOperator

    with DAG("theirs", is_paused_upon_creation=False):

        @task(retries=1, retry_delay=timedelta(0))
        def call():
            raise ValueError(f"<b>refused</b> {Variable.get('ALERTS_PASSWORD')}")

        call()
        DbtRunOperator(task_id="dbt", select="broken_for_alerts")

    # Airflow refuses to import this wherever a plugin has a listener.
    with DAG("waits"):
        DateTimeSensorAsync(task_id="wait", target_time="2020-01-01", end_from_trigger=True)
"""
PASSWORD = "Planted-password-77"
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="120" height="40"><circle r="40"/></svg>'


def test_a_failed_run_of_a_users_dag_sends_one_alert_with_nodes_errors_and_a_link(laptop):
    sqs, sns = boto3.client("sqs"), boto3.client("sns")
    queue = sqs.create_queue(QueueName="alerts-test")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]
    topic = laptop.deployment.alert_topic_arn
    subscribed = sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn["QueueArn"])

    def received(seconds):
        reply = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10, WaitTimeSeconds=seconds)
        notices = [json.loads(message["Body"]) for message in reply.get("Messages", [])]
        return [notice for notice in notices if "theirs" in (notice.get("Subject") or "")]

    laptop.cli("secret", "ALERTS_PASSWORD", feed=PASSWORD)
    broken = {"dbt/models/broken_for_alerts.sql": "select no_such_column"}
    with laptop.changed({"dags/theirs.py": THEIRS, **broken}):
        run = laptop.run("theirs")
        (alert,) = until(lambda: received(5))
    assert received(1) == []
    sns.unsubscribe(SubscriptionArn=subscribed["SubscriptionArn"])
    sqs.delete_queue(QueueUrl=queue)

    assert alert["Subject"] == "[local] theirs failed"
    assert "Task call\n  ValueError: <b>refused</b> ***\n" in alert["Message"]
    assert "model.quotes.broken_for_alerts: " in alert["Message"]
    assert '"no_such_column" does not exist' in alert["Message"]
    link = f"{laptop.stack.airflow_url}/dags/theirs/runs/{quote(run.run_id, safe='')}"
    assert alert["Message"].splitlines()[-1] == link


def test_the_dbt_docs_open_inside_airflow_and_only_behind_its_login(laptop, browser):
    stack = laptop.stack
    boto3.client("s3").delete_object(Bucket=stack.bucket, Key="docs/index.html")
    page = browser.new_page()
    page.set_default_timeout(120_000)
    page.goto(stack.airflow_url)
    page.fill("input[name=username]", stack.airflow_user)
    page.fill("input[name=password]", stack.airflow_password)
    page.keyboard.press("Enter")
    page.get_by_label("Plugins").click()
    page.get_by_text("dbt docs").click()
    site = page.frame_locator("iframe")
    site.get_by_text("weirline run dbt-docs").wait_for()

    project = (laptop.root / "dbt/dbt_project.yml").read_text() + "\nasset-paths: [assets]\n"
    overview = (laptop.root / "dbt/models/docs.md").read_text()
    overview = overview.replace("__ %}", "__ %}![the way](assets/the%20way.svg)\n", 1)
    files = {"dbt/dbt_project.yml": project, "dbt/models/docs.md": overview}
    with laptop.changed(files | {"dbt/assets/the way.svg": PICTURE}):
        laptop.run("dbt-docs").check()
    page.reload()
    picture = site.get_by_alt_text("the way")
    until(lambda: picture.evaluate("image => image.naturalWidth") == 120)

    site.locator(".launcher-btn").click()
    site.locator("input[placeholder='...']").first.fill("fct_gap")
    site.locator("#submit-graph-selection").click()
    site.locator("#submit-graph-selection:not(.dirty-submit)").wait_for()
    site.locator("canvas").first.click(button="right", position={"x": 30, "y": 200}, force=True)
    with page.expect_download() as exported:
        site.get_by_text("Export PNG").click()
    assert exported.value.path().read_bytes().startswith(b"\x89PNG")
    with pytest.raises(Exception, match="SecurityError"):
        picture.evaluate("() => top.document.cookie + document.cookie")

    page.reload()
    site.locator("input[placeholder^=Search]").fill("fct_gap")
    site.get_by_text("One row per hole").first.click()
    site.get_by_text("How many quotes were due").first.wait_for()

    for path in ("", "/", "/docs", "/openapi.json", "/../dbt-docs/"):
        for cookies in ({}, {"_token": "made-up"}):
            reply = requests.get(f"{stack.airflow_url}/dbt-docs{path}", cookies=cookies, timeout=60)
            assert "fct_gap" not in reply.text
            assert path != "/" or "/auth/login" in reply.url
            assert path not in ("/docs", "/openapi.json") or reply.status_code == 404
