"""Bad data that no test looks for, from a real load to the alert topic."""

import json
import time

import boto3

DAGS = """
    from airflow.sdk import DAG, Asset

    from weirline.airflow import DbtRunOperator, LoadOperator

    def visits(params):
        for number in range(params["rows"]):
            yield {"id": number, "page": None if params["blank"] else "home"}

    with DAG("visits", params={"rows": 1000, "blank": False}, is_paused_upon_creation=False):
        LoadOperator(task_id="load", table="raw_data.visits", fetch=visits)

    with DAG("on-visits", schedule=[Asset("misspelt")], is_paused_upon_creation=False):
        DbtRunOperator(task_id="dbt", select="visit_count")
"""
YAML = """
    sources: [{name: web, schema: raw_data, tables: [{name: visits}]}]
    models: [{name: visit_count, config: {meta: {monitors: {stale: 1s}}}}]
    exposures:
      - {name: traffic, type: dashboard, owner: {name: data}, depends_on: ["ref('visit_count')"]}
"""
FILES = {
    "dags/visits.py": DAGS,
    "dbt/models/web.yml": YAML,
    "dbt/models/visit_count.sql": "select count(*) as n from {{ source('web', 'visits') }}",
}


def test_a_halved_load_an_emptied_column_and_an_idle_dag_each_send_one_alert(laptop):
    sqs, sns = boto3.client("sqs"), boto3.client("sns")
    queue = sqs.create_queue(QueueName="monitors-test")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]
    topic = laptop.deployment.alert_topic_arn
    subscribed = sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn["QueueArn"])

    def alerts():
        """Other tests' tables may have findings of their own."""
        laptop.run("weirline-monitors").check()
        taken = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10, VisibilityTimeout=999)
        notices = (json.loads(each["Body"]) for each in taken.get("Messages", []))
        return {n["Subject"]: n["Message"] for n in notices if "visit" in n["Subject"]}

    with laptop.changed(FILES):
        for rows in (1000,) * 5 + (500,):
            laptop.run("visits", conf={"rows": rows}).check()
        ((subject, message),) = alerts().items()
        assert subject == "[local] raw_data.visits: an unusual number of rows"
        assert "brought 500 rows, and usually about 1,000" in message
        assert "Behind it: dbt.visit_count. Exposures: traffic." in message
        assert message.endswith("/data-monitors/#table-raw_data.visits")
        listed = laptop.cli("monitors", check=False)
        assert listed.returncode == 1 and "raw_data.visits: volume" in listed.stdout

        laptop.run("visits", conf={"blank": True}).check()
        laptop.run("on-visits").check()
        time.sleep(2)
        assert sorted(alerts()) == [
            "[local] Over: raw_data.visits: an unusual number of rows",
            "[local] dbt.visit_count: stale",
            "[local] raw_data.visits: empty values",
        ]
        (check,) = (c for c in laptop.json("status", check=False) if c["check"] == "monitors")
        assert check["ok"] and "page is empty in 100% of 1,000 rows" in check["detail"]
    sns.unsubscribe(SubscriptionArn=subscribed["SubscriptionArn"])
    sqs.delete_queue(QueueUrl=queue)
