"""Each check passes on a sound environment, and fails with its fix when one thing is broken."""

import json
import time
from datetime import UTC, datetime, timedelta
from unittest import mock

import boto3
import pytest

from weirline import config
from weirline.aws import s3
from weirline.operate import mwaa_state, secret, status
from weirline.quotes import health
from weirline.releases import pointer

NOW = datetime.now(UTC).isoformat()
DAG = {"dag_id": "bitcoin-price", "is_paused": False}
RUN = {"dag_id": "bitcoin-price", "dag_run_id": "r", "state": "success", "end_date": NOW}
HEALTHY = {"scheduler": {"status": "healthy"}, "triggerer": {"status": "healthy"}}


class Sound:
    """A deployed environment with nothing wrong: moto, MWAA's API, and a real warehouse."""

    def __init__(self, mwaa, warehouse, name):
        self.mwaa, self.warehouse, self.stack = mwaa, warehouse, f"{name}-dev"
        self.config = config.Config(name=name, quotes=config.Quotes(), env={"dev": {}})
        topic = boto3.client("sns").create_topic(Name=name)["TopicArn"]
        own = {"airflow_name": self.stack, "alert_topic_arn": topic}
        own["warehouse"] = warehouse.deployment.warehouse
        self.deployment = mwaa.deployment.model_copy(update=own)
        mwaa.environment["Name"] = self.stack
        mwaa.routes |= {
            "GET /version": {"version": "3.3.1"},
            "GET /monitor/health": HEALTHY,
            "GET /importErrors": {"import_errors": [], "total_entries": 0},
            "GET /plugins/importErrors": {"import_errors": []},
            "GET /dags/~/dagRuns": {"dag_runs": [RUN]},
        }
        self.list_dags([DAG])
        outputs = {"Deployment": {"Value": self.deployment.model_dump_json()}}
        template = {"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}, "Outputs": outputs}
        boto3.client("cloudformation").create_stack(
            StackName=self.stack, TemplateBody=json.dumps(template)
        )
        move = pointer.Move("abc", "d", "g", 7, "sync", NOW)
        pointer.write(self.deployment.bucket, pointer.Pointer((move,), None, None), {})
        s3.put(self.deployment.bucket, "releases/abc.zip", b"")
        warehouse.admin("drop table if exists dbt.quote")
        warehouse.query("create table dbt.quote (last_updated timestamp)")
        self.quote(minutes_old=6)

    def list_dags(self, dags, failed=()):
        def answer(call):
            found = failed if "last_dag_run_state" in call["QueryParameters"] else dags
            return {"dags": list(found), "total_entries": len(found)}

        self.mwaa.routes["GET /dags"] = answer

    def quote(self, minutes_old):
        at = datetime.now(UTC).replace(tzinfo=None) - timedelta(minutes=minutes_old)
        self.warehouse.query("delete from dbt.quote")
        self.warehouse.query("insert into dbt.quote values (%s)", at)

    def log(self, stream, line):
        logs, group = boto3.client("logs"), f"airflow-{self.stack}-Worker"
        if not logs.describe_log_groups(logGroupNamePrefix=group)["logGroups"]:
            logs.create_log_group(logGroupName=group)
        logs.create_log_stream(logGroupName=group, logStreamName=stream)
        event = {"timestamp": int(time.time() * 1000), "message": line}
        logs.put_log_events(logGroupName=group, logStreamName=stream, logEvents=[event])

    def checks(self):
        own = health.status(self.config, self.deployment)
        return {check.check: check for check in status.checks(self.config, self.deployment, own)}

    def fails(self, name, *words):
        failed = {check.check: check.detail for check in self.checks().values() if not check.ok}
        assert list(failed) == [name], failed
        assert all(word in failed[name] for word in words), failed


@pytest.fixture
def sound(module_warehouse, mwaa, project):
    project("[quotes]\n[env.dev]")
    return Sound(mwaa, module_warehouse, project.name)


def answer_with(operation, reply):
    """For a state that moto never reaches."""
    boto3.DEFAULT_SESSION.events.register(
        f"before-call.{operation}", lambda **_: (mock.Mock(status_code=200), reply)
    )


def test_a_sound_environment_passes_and_says_when_the_api_is_keyless(sound, cli):
    done = cli("status", "--env", "dev", "--json")
    details = {check["check"]: check["detail"] for check in json.loads(done.out)}
    assert done.status == 0, done.out
    assert details["UI"] == "https://example.airflow.invalid"
    assert details["live release"].startswith("abc, with 7 models")
    assert "minutes ago" in details["newest quote"]
    assert "keyless" in details["API key"]
    secret.store(secret.location(sound.deployment.secrets_prefix, "API_KEY"), "key")
    assert "keyless" not in sound.checks()["API key"].detail


@pytest.mark.parametrize(("env", "fix"), [("dev", "cdk deploy"), ("local", "weirline up")])
def test_with_no_stack_the_answer_is_still_a_list_of_checks(cloud, project, cli, env, fix):
    project("[env.dev]")
    done = cli("status", "--env", env, "--json")
    (only,) = json.loads(done.out)
    assert (done.status, only["check"], only["ok"]) == (1, "stack", False)
    assert fix in only["detail"]


def test_wait_checks_again_until_all_is_well(sound, cli, monkeypatch):
    monkeypatch.setattr("weirline.cli.operate.time", mock.Mock(monotonic=time.monotonic))
    sound.mwaa.in_turn("GET /dags/~/dagRuns", *[{"dag_runs": []}] * 2, {"dag_runs": [RUN]})
    done = cli("status", "--env", "dev", "--wait", "600")
    assert (done.status, done.err) == (0, "Waiting for: last run\n")


def test_a_deploy_that_was_rolled_back_fails(sound):
    stacks = {"Stacks": [{"StackStatus": "UPDATE_ROLLBACK_COMPLETE"}]}
    answer_with("cloudformation.DescribeStacks", stacks)
    sound.fails("stack", "deploy again")


@pytest.mark.parametrize(
    ("change", "name", "words"),
    [
        ({"Status": "UNAVAILABLE"}, "MWAA", ["UNAVAILABLE", "Deploy again"]),
        ({"WebserverUrl": None}, "UI", ["Wait"]),
        (
            {"LastUpdate": {"Status": "FAILED", "Error": {"ErrorMessage": "No route"}}},
            "last update",
            ["No route", "deploy again"],
        ),
    ],
)
def test_mwaas_own_troubles_fail(sound, change, name, words):
    sound.mwaa.environment |= change
    sound.fails(name, *words)


@pytest.mark.parametrize(
    ("stream", "line"),
    [
        ("requirements_install", "ERROR: pip installation exited with a non-zero error code."),
        ("startup_script_execution", "weirline: ERROR: dbt's environment could not be built"),
    ],
)
def test_a_failed_install_fails_until_a_newer_container_succeeds(sound, stream, line):
    sound.log(f"{stream}_ip-2_1.log", line)
    sound.fails("installs", line, "weirline doctor")
    sound.log(f"{stream}_ip-1_2.log", "Successfully installed")
    assert sound.checks()["installs"].ok


def test_a_web_server_that_is_down_is_asked_once_and_hides_no_other_check(sound):
    sound.mwaa.routes["GET /version"] = sound.mwaa.airflow_refuses(500, "Down")
    sound.fails("web server", "log")
    assert len(sound.mwaa.calls) == 1


def test_a_silent_component_fails(sound):
    sound.mwaa.routes["GET /monitor/health"] = HEALTHY | {"triggerer": {"status": "unhealthy"}}
    sound.fails("heartbeats", "triggerer", "CloudWatch")


def test_a_dag_or_plugin_that_does_not_import_fails(sound):
    dag = {"filename": "x.py", "stack_trace": "No module named 'y'"}
    sound.mwaa.routes |= {
        "GET /importErrors": {"import_errors": [dag], "total_entries": 1},
        "GET /plugins/importErrors": {"import_errors": [{"source": "p.py", "error": "Broken"}]},
    }
    sound.fails("import errors", "x.py", "No module named 'y'", "p.py", "weirline sync")


def test_a_failed_paused_or_never_run_dag_fails(sound):
    sound.list_dags([DAG], failed=[{"dag_id": "quote-marts"}])
    sound.fails("last run", "weirline run quote-marts --env dev")
    sound.list_dags([DAG | {"is_paused": True}])
    sound.fails("last run", "--unpause")
    sound.list_dags([DAG])
    sound.mwaa.routes["GET /dags/~/dagRuns"] = {"dag_runs": [RUN | {"state": "failed"}]}
    sound.fails("last run", "bitcoin-price failed")
    sound.list_dags([])
    assert sound.checks()["last run"].ok  # Nobody can run a removed DAG again.
    sound.mwaa.routes["GET /dags/~/dagRuns"] = {"dag_runs": []}
    sound.fails("last run", "No run has ended")
    watched = RUN | {"dag_id": "weirline-monitors"}
    sound.mwaa.routes["GET /dags/~/dagRuns"] = {"dag_runs": [watched]}
    sound.fails("last run", "No run has ended")


def test_a_file_that_weirline_load_refused_is_no_trouble_of_the_environment(sound):
    load = {"dag_id": "weirline-load"}
    sound.list_dags([DAG, DAG | load], failed=[load])
    sound.mwaa.routes["GET /dags/~/dagRuns"] = {"dag_runs": [RUN | load | {"state": "failed"}]}
    assert sound.checks()["last run"].ok


def test_a_release_that_is_gone_fails(sound):
    s3.delete(sound.deployment.bucket, "releases/abc.zip")
    sound.fails("live release", "weirline rollback --env dev")


def test_an_old_quote_fails_unless_load_every_explains_it_and_so_does_none(sound):
    sound.quote(minutes_old=40)
    sound.fails("newest quote", "allows 15 minutes", "weirline run bitcoin-price --env dev")
    sound.config = sound.config.model_copy(update={"quotes": config.Quotes(load_every="1h")})
    assert sound.checks()["newest quote"].ok
    sound.warehouse.query("delete from dbt.quote")
    sound.fails("newest quote", "empty")
    sound.warehouse.query("drop table dbt.quote")
    sound.fails("newest quote", "does not exist", "weirline run")


def test_a_key_that_cannot_be_looked_up_fails(sound, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_SECRETS_MANAGER", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    sound.fails("API key", "Could not be checked")


def test_a_firing_alarm_fails(sound, project):
    cloudwatch, name = boto3.client("cloudwatch"), {"AlarmName": project.name}
    cloudwatch.put_metric_alarm(
        **name,
        AlarmDescription="Do this.",
        AlarmActions=[sound.deployment.alert_topic_arn],
        EvaluationPeriods=1,
        ComparisonOperator="LessThanThreshold",
    )
    cloudwatch.set_alarm_state(**name, StateValue="ALARM", StateReason="A test")
    sound.fails("alarms", project.name, "Do this.")


def test_an_address_that_has_not_confirmed_fails(sound):
    pending = {"Endpoint": "data@example.com", "SubscriptionArn": "PendingConfirmation"}
    answer_with("sns.ListSubscriptionsByTopic", {"Subscriptions": [pending]})
    sound.fails("alerts", "data@example.com", "link")


def test_an_address_that_has_unsubscribed_is_not_counted(sound):
    gone = {"Endpoint": "data@example.com", "SubscriptionArn": "Deleted"}
    answer_with("sns.ListSubscriptionsByTopic", {"Subscriptions": [gone]})
    assert "Nobody is told" in mwaa_state.subscribers(sound.deployment.alert_topic_arn)
