"""The alert topic, and alarms that live outside Airflow so that they fire when it is down."""

from typing import Any

from aws_cdk import Aws
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sns_subscriptions as subscriptions
from constructs import Construct

from weirline.cdk.environment import Settings
from weirline.sources import freshness

_HOUR, _DAY = 3600, 24 * 3600
_LONGEST_WARM_UP_MINUTES = 2880
_REACHES = "GreaterThanOrEqualToThreshold"
_Alarm = cloudwatch.CfnAlarm


class Alerts(Construct):
    def __init__(self, scope: Construct, id: str, settings: Settings) -> None:
        super().__init__(scope, id)
        self.topic = sns.Topic(self, "Topic", enforce_ssl=True)
        self.arn = self.topic.topic_arn
        # The policy that enforces TLS replaces the default one, which is what let alarms publish.
        self.topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[self.arn],
                conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
            )
        )
        for address in settings.env.alerts.email:
            self.topic.add_subscription(subscriptions.EmailSubscription(address))

    def subscribe(self, function: lambda_.Function) -> None:
        self.topic.add_subscription(subscriptions.LambdaSubscription(function))


class Alarms(Construct):
    def __init__(self, scope: Construct, id: str, settings: Settings, *, alerts: Alerts) -> None:
        super().__init__(scope, id)
        name, warehouse = settings.name, settings.env.warehouse
        self._name, self._topic_arn = name, alerts.arn
        self._on_silence(
            "no-scheduler-heartbeat",
            "Airflow's scheduler has been silent for 15 minutes. Run `weirline status`.",
            seconds=900,
            dimensions={"Environment": name, "Function": "Scheduler"},
            namespace="AmazonMWAA",
            metric_name="SchedulerHeartbeat",
            statistic="Sum",
            comparison_operator="LessThanThreshold",
            threshold=1,
        )
        for alarm in freshness.alarms(settings.project, settings.env_name):
            self._on_silence(
                alarm.name,
                alarm.description,
                seconds=alarm.period,
                dimensions={"Environment": name, **alarm.dimensions},
                namespace=freshness.NAMESPACE,
                metric_name=alarm.metric,
                statistic="Minimum",
                comparison_operator=_REACHES,
                threshold=alarm.threshold,
            )
        self._on_event(
            "failed-runs",
            "A DAG run failed. Airflow's UI has its log.",
            # MWAA has this metric for each DAG alone. A query covers DAGs that a sync adds, too.
            # A person is waiting on each run of weirline's own two, which a refusal fails.
            f"SELECT COUNT(DAGDurationFailed) FROM AmazonMWAA WHERE \"Environment\" = '{name}' "
            "AND \"DAG\" != 'weirline-load' AND \"DAG\" != 'weirline-repair'",
            seconds=300,
            threshold=1,
        )
        if warehouse.kind == "serverless" and not warehouse.existing:
            outcome = (
                "refuses queries" if warehouse.over_limit == "stop" else "runs on, and is billed"
            )
            self._on_event(
                "usage-limit",
                f"The warehouse has used this month's {warehouse.monthly_rpu_hours} RPU-hours, and "
                f"{outcome}. Raise warehouse.usage_limit. `weirline cost` shows what wakes it.",
                'SELECT MAX(UsageLimitConsumed) FROM "AWS/Redshift-Serverless" '
                f"WHERE \"Workgroup\" = '{name}'",
                seconds=_HOUR,
                threshold=warehouse.monthly_rpu_hours,
            )

    def _on_silence(
        self, id: str, description: str, *, seconds: int, dimensions: dict[str, str], **more: Any
    ) -> None:
        """Fire when every period of the last `seconds` breaches or has no data."""
        # A new alarm has no data yet, and would fire at once.
        minutes = min(seconds // 60, _LONGEST_WARM_UP_MINUTES)
        self._alarm(
            id,
            description,
            seconds,
            period=_period(seconds),
            dimensions=[_Alarm.DimensionProperty(name=k, value=v) for k, v in dimensions.items()],
            treat_missing_data="breaching",
            warm_up_configuration=_Alarm.WarmUpConfigurationProperty(
                warm_up_period_duration_in_minutes=minutes
            ),
            **more,
        )

    def _on_event(
        self, id: str, description: str, query: str, *, seconds: int, threshold: int
    ) -> None:
        """Fire when any period of the last `seconds` reaches the threshold."""
        metric = _Alarm.MetricDataQueryProperty(
            id="q", expression=query, period=_period(seconds), return_data=True
        )
        self._alarm(
            id,
            description,
            seconds,
            metrics=[metric],
            comparison_operator=_REACHES,
            threshold=threshold,
            datapoints_to_alarm=1,
            treat_missing_data="notBreaching",
        )

    def _alarm(self, id: str, description: str, seconds: int, **more: Any) -> None:
        _Alarm(
            self,
            id,
            alarm_name=f"{self._name}-{id}",
            alarm_description=description,
            evaluation_periods=-(-seconds // _period(seconds)),
            alarm_actions=[self._topic_arn],
            **more,
        )


def _period(seconds: int) -> int:
    """CloudWatch looks a few periods past an alarm's window, so a long one makes it late."""
    return 60 if seconds <= _HOUR else 300 if seconds <= _DAY else _HOUR
