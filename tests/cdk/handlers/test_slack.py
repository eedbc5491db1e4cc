import json
import os
import runpy
import traceback
import uuid

import boto3
import pytest

from weirline import shipped

slack = runpy.run_path(str(shipped.path("lambda/slack.py")))


@pytest.fixture
def notify(aws, monkeypatch):
    name = f"{uuid.uuid4().hex}/variables/SLACK_WEBHOOK"
    monkeypatch.setenv("WEBHOOK_SECRET", name)

    def notify(webhook, message, subject=None):
        if webhook:
            boto3.client("secretsmanager").create_secret(Name=name, SecretString=webhook)
        slack["handle"]({"Records": [{"Sns": {"Subject": subject, "Message": message}}]}, None)

    return notify


def test_a_failed_run_is_posted_as_plain_text_with_a_link(notify, inbox):
    notify(
        f"{inbox.url}\n", "*model* <!channel>\nhttps://example.com/run?a=1&b=2", "<!here> failed"
    )
    (posted,) = inbox.bodies
    assert posted["text"] == "&lt;!here&gt; failed"
    assert [block["text"] for block in posted["blocks"]] == [
        {"type": "plain_text", "text": "<!here> failed\n*model* <!channel>"},
        {"type": "mrkdwn", "text": "<https://example.com/run?a=1&amp;b=2|Open in Airflow>"},
    ]


def test_an_alarm_is_posted_as_its_description_within_slacks_limit(notify, inbox):
    notify(
        inbox.url, json.dumps({"AlarmName": "shop-dev-failed-runs", "AlarmDescription": "x" * 4000})
    )
    (block,) = inbox.bodies[0]["blocks"]
    assert block["text"]["text"] == ("shop-dev-failed-runs\n" + "x" * 4000)[:3000]


def test_a_missing_webhook_names_the_command_that_stores_it(notify):
    with pytest.raises(RuntimeError, match="weirline secret SLACK_WEBHOOK"):
        notify(None, "hello")


@pytest.mark.parametrize("form", ["{}", "{} x", "'{}'"])
def test_a_refused_post_fails_so_that_it_is_retried_and_does_not_log_the_webhook(
    notify, inbox, form
):
    inbox.refusals.append(500)
    with pytest.raises((OSError, RuntimeError)) as failure:
        notify(form.format(inbox.url), "hello")
    assert inbox.url not in "".join(traceback.format_exception(failure.value))


def test_a_deleted_webhook_is_asked_for_again(notify):
    secrets, name = boto3.client("secretsmanager"), os.environ["WEBHOOK_SECRET"]
    secrets.create_secret(Name=name, SecretString="https://example.invalid")
    secrets.delete_secret(SecretId=name)
    with pytest.raises(RuntimeError, match="Store the webhook"):
        notify(None, "A run failed")
