"""The three ways in, through real Airflow."""

import shutil

import boto3

from weirline.aws import s3
from weirline.operate import rest

DAGS = """
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG

    from weirline.airflow import LoadOperator, source_asset

    def count(cursor):
        cursor["n"] = cursor.get("n", 0) + 1
        yield cursor

    with DAG("counting", is_paused_upon_creation=False):
        LoadOperator(task_id="load", table="raw_data.counted", fetch=count)

    with DAG("on-orders", schedule=[source_asset("shop-orders")], is_paused_upon_creation=False):
        EmptyOperator(task_id="hear")
"""


def test_a_run_names_its_files_and_a_refused_one_fails_with_no_alert(laptop, tmp_path):
    def last_run():
        newest = {"order_by": "-run_after", "limit": 1}
        return rest.call("GET", "/dags/weirline-load/dagRuns", newest)["dag_runs"][0]

    sqs, sns = boto3.client("sqs"), boto3.client("sns")
    queue = sqs.create_queue(QueueName="refusals-test")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]
    topic = laptop.deployment.alert_topic_arn
    subscribed = sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn["QueueArn"])

    (path := tmp_path / "Kunden 2026.csv").write_text("Id;Name\n1;Zoë\n1;Al\n2;Bo\n", "utf-16")
    load = "load", path, "--table", "crm_files.people", "--key", "id"
    counts = {"rows_added": 2, "rows_replaced": 0, "rows_deleted": 0}
    assert laptop.json(*load) == {"files": 1, **counts}
    assert path.name in last_run()["note"] and last_run()["conf"]["files"] == [path.name]

    path.write_text("id,name\n3,Bo\nx,Cy\n")
    refused = laptop.cli(*load, check=False)
    assert refused.returncode == 2 and "line 3, column id" in refused.stderr
    assert "retried" not in refused.stderr
    assert last_run()["state"] == "failed"
    assert f"`{path.name} line 3, column id" in last_run()["note"].splitlines()[0]

    path.write_text("id,name\n1,Al\n")
    assert "1 row added, 0 replaced, 2 deleted." in laptop.cli(*load, "--replace").stdout
    assert laptop.sql("select * from crm_files.people") == [{"id": 1, "name": "Al"}]
    alerts = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10).get("Messages", [])
    sns.unsubscribe(SubscriptionArn=subscribed["SubscriptionArn"])
    sqs.delete_queue(QueueUrl=queue)
    assert not [alert for alert in alerts if "weirline-load" in alert["Body"]]


def test_samples_stand_in_for_a_source_and_a_function_keeps_its_cursor(laptop):
    settings = (laptop.root / "weirline.toml").read_text()
    settings += '\n[sources.shop-orders]\nfiles = "s3://acme-raw/orders/*.csv"\nkey = "id"\n'
    try:
        with laptop.changed({"weirline.toml": settings, "dags/counting.py": DAGS}):
            for _ in range(2):
                laptop.run("counting").check()
            laptop.write({"samples/shop-orders/a.csv": "id,total\n1,9.90\n"})
            laptop.sync()
            # This stack follows no schedule, so the run that the asset asks for stays in line.
            assert rest.call("GET", "/dags/on-orders/assets/queuedEvents")["queued_events"]
    finally:
        shutil.rmtree(laptop.root / "samples", ignore_errors=True)
    s3.delete("acme-raw", "orders/a.csv")  # the test of permissions deploys a source there
    assert laptop.sql("select n from raw_data.counted order by n") == [{"n": 1}, {"n": 2}]
    assert laptop.sql("select id, _file from raw_data.shop_orders") == [
        {"id": 1, "_file": "s3://acme-raw/orders/a.csv"}
    ]
