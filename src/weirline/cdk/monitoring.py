"""The alert topic, and alarms that live outside Airflow so that they fire when it is down."""

from typing import Any

from aws_cdk import Aws
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sns_subscriptions as subscriptions
from constructs import Construct

from weirline.cdk.functions import Functions
from weirline.cdk.iam import Grant, arn, through
from weirline import config
from weirline.quotes import schedule

_HOUR, _DAY = 3600, 24 * 3600
_Alarm = cloudwatch.CfnAlarm


class Alerts(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        settings: config.Alerts,
        functions: Functions,
        secrets_prefix: str,
        kms_key: str | None,
    ) -> None:
        super().__init__(scope, id)
        self.topic = sns.Topic(self, "Topic", enforce_ssl=True)
        # The policy that enforces TLS replaces the default one, which is what let alarms publish.
        self.topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[self.topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
            )
        )
        for address in settings.email:
            self.topic.add_subscription(subscriptions.EmailSubscription(address))
        if settings.slack:
            secret = f"{secrets_prefix}/variables/SLACK_WEBHOOK"
            reading = Grant(
                "secretsmanager: GetSecretValue", [arn("secretsmanager", f"secret:{secret}-??????")]
            )
            function = functions.make(
                "Slack",
                [reading, *through(kms_key, "Decrypt", "secretsmanager")],
                scope=self,
                handler="slack.handle",
                environment={"WEBHOOK_SECRET": secret},
            )
            self.topic.add_subscription(subscriptions.LambdaSubscription(function))


class Alarms(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        topic_arn: str,
        quotes: config.Quotes | None,
        warehouse: config.Warehouse,
    ) -> None:
        super().__init__(scope, id)
        self._name, self._topic_arn = name, topic_arn
        self._alarm(
            "no-scheduler-heartbeat",
            "Airflow's scheduler has been silent for 15 minutes. Run `weirline status`.",
            _metric(
                "AmazonMWAA",
                "SchedulerHeartbeat",
                "Sum",
                900,
                Environment=name,
                Function="Scheduler",
            ),
        )
        if quotes and (seconds := quiet_seconds(quotes.schedule)):
            self._alarm(
                "no-fresh-quotes",
                f"No fresh quote has arrived for {seconds // 60} minutes. Run `weirline status`.",
                _metric("Weirline", "QuoteAge", "Minimum", seconds, Environment=name),
                reaches=seconds,
            )
        self._alarm(
            "failed-runs",
            "A DAG run failed. Airflow's UI has its log.",
            # MWAA has this metric for each DAG alone. A query covers DAGs that a sync adds, too.
            _query(
                f"SELECT COUNT(DAGDurationFailed) FROM AmazonMWAA WHERE \"Environment\" = '{name}'",
                900,
            ),
            reaches=1,
        )
        if warehouse.kind == "serverless" and not warehouse.existing:
            outcome = (
                "refuses queries" if warehouse.over_limit == "stop" else "runs on, and is billed"
            )
            self._alarm(
                "usage-limit",
                f"The warehouse has used this month's {warehouse.monthly_rpu_hours} RPU-hours, and "
                f"{outcome}. Raise warehouse.usage_limit, or set quotes.load_every.",
                _query(
                    'SELECT MAX(UsageLimitConsumed) FROM "AWS/Redshift-Serverless" '
                    f"WHERE \"Workgroup\" = '{name}'",
                    _HOUR,
                ),
                reaches=warehouse.monthly_rpu_hours,
            )

    def _alarm(self, id: str, description: str, metric: dict[str, Any], reaches: int = 0) -> None:
        """Fire when the metric `reaches` a value or, by default, when it is zero."""
        # A query finds nothing until its event happens. The other metrics arrive all the time.
        silence = "notBreaching" if "metrics" in metric else "breaching"
        _Alarm(
            self,
            id,
            alarm_name=f"{self._name}-{id}",
            alarm_description=description,
            comparison_operator="GreaterThanOrEqualToThreshold" if reaches else "LessThanThreshold",
            threshold=reaches or 1,
            evaluation_periods=1,
            treat_missing_data=silence,
            alarm_actions=[self._topic_arn],
            **metric,
        )


def quiet_seconds(cron: str) -> int | None:
    """How long without a new quote means trouble. None if no alarm can look so far back."""
    longest = int(schedule.step(cron).total_seconds())
    if longest <= _HOUR // 3:
        return 3 * longest
    # CloudWatch looks back for more than a day only in whole hours.
    seconds = (longest // _HOUR + 2) * _HOUR
    return seconds if seconds <= 7 * _DAY else None


def _metric(
    namespace: str, name: str, statistic: str, seconds: int, **dimensions: str
) -> dict[str, Any]:
    return {
        "namespace": namespace,
        "metric_name": name,
        "dimensions": [_Alarm.DimensionProperty(name=k, value=v) for k, v in dimensions.items()],
        "statistic": statistic,
        "period": seconds,
    }


def _query(text: str, seconds: int) -> dict[str, Any]:
    query = _Alarm.MetricDataQueryProperty(
        id="q", expression=text, period=seconds, return_data=True
    )
    return {"metrics": [query]}
