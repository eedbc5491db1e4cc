"""What MWAA and CloudWatch know of an environment, whether or not its Airflow answers."""

from typing import TYPE_CHECKING

import boto3

from weirline.errors import WeirlineError
from weirline.operate import rest
from weirline.operate.checks import refuse
from weirline.progress import several

if TYPE_CHECKING:
    from mypy_boto3_mwaa.type_defs import EnvironmentTypeDef as Described

# The streams that each container writes as it starts, and the text of a failure in them.
INSTALLS = {
    "requirements_install": "pip installation exited with a non-zero error code",
    "startup_script_exe": "weirline: ERROR",
}
_PASSING = ("CREATING", "CREATING_SNAPSHOT", "UPDATING", "ROLLING_BACK", "MAINTENANCE")


def describe(name: str) -> "Described":
    return rest.mwaa().get_environment(Name=name)["Environment"]


def state(environment: "Described") -> str:
    status = environment["Status"]
    # A failed update is rolled back, and leaves the environment usable.
    if status in ("AVAILABLE", "UPDATE_FAILED"):
        return f"{environment['Name']} is available."
    fix = "Wait: this takes up to 40 minutes." if status in _PASSING else "Deploy again."
    raise WeirlineError(f"{environment['Name']} is {status}. {fix}")


def last_update(environment: "Described") -> str:
    update = environment.get("LastUpdate")
    if not update:
        return "None since it was created."
    when = f"{update['CreatedAt']:%F %R %Z}" if "CreatedAt" in update else "the last deploy"
    if update["Status"] == "FAILED":
        raise WeirlineError(
            f"The update of {when} failed, and MWAA went back to the earlier settings: "
            f"{update.get('Error', {}).get('ErrorMessage', 'it gave no reason')}\n"
            "Mend that, then run `weirline doctor` and deploy again."
        )
    if update["Status"] == "PENDING":
        raise WeirlineError(f"The update of {when} is under way. Wait up to 30 minutes.")
    return f"The update of {when} succeeded."


def ui(environment: "Described") -> str:
    address = environment.get("WebserverUrl")
    if not address:
        raise WeirlineError("It has no address yet. Wait until MWAA is available.")
    private = environment.get("WebserverAccessMode") == "PRIVATE_ONLY"
    url = address if "://" in address else f"https://{address}"
    return url + (" (from inside the VPC only)" if private else "")


def installs(environment: "Described") -> str:
    """MWAA starts a container whose packages failed to install, and says so only in its log."""
    groups = [f"airflow-{environment['Name']}-{part}" for part in ("Worker", "Scheduler")]
    read, problems = 0, []
    for group in groups:
        for prefix, failure in INSTALLS.items():
            lines = _newest_stream(group, prefix)
            read += bool(lines)
            if any(failure in line for line in lines):
                errors = [line for line in lines if "error" in line.lower()][:4]
                problems += [f"In the log group {group}, {prefix}*:", *errors]
    if problems:
        problems.append(
            "Mend the requirements in weirline.toml, run `weirline doctor`, and deploy."
        )
    refuse(problems)
    return "The newest containers logged no failure." if read else "No install log is kept."


def alarms(topic: str) -> str:
    listing = boto3.client("cloudwatch").get_paginator("describe_alarms")
    found = list(listing.paginate(ActionPrefix=topic).search("MetricAlarms"))
    refuse(
        [
            f"{alarm['AlarmName']} is firing. {alarm.get('AlarmDescription', '')}"
            for alarm in found
            if alarm["StateValue"] == "ALARM"
        ]
    )
    return f"None of {len(found)} is firing."


def subscribers(topic: str) -> str:
    listing = boto3.client("sns").get_paginator("list_subscriptions_by_topic")
    listed = listing.paginate(TopicArn=topic).search("Subscriptions")
    found = [one for one in listed if one["SubscriptionArn"] != "Deleted"]  # it has unsubscribed
    refuse(
        [
            f"{one['Endpoint']} gets no alerts yet. Follow the link in the email that AWS sent it."
            for one in found
            if one["SubscriptionArn"] == "PendingConfirmation"
        ]
    )
    if not found:
        return "Nobody is told of failures. Set alerts.email or alerts.slack in weirline.toml."
    return f"{several(len(found), 'confirmed target')}."


def _newest_stream(group: str, prefix: str) -> list[str]:
    logs = boto3.client("logs")
    # Streams cannot be both filtered by name and ordered by time.
    listing = logs.get_paginator("describe_log_streams")
    try:
        pages = listing.paginate(logGroupName=group, logStreamNamePrefix=prefix)
        newest = max(pages.search("logStreams"), key=lambda s: s["creationTime"], default=None)
    except logs.exceptions.ResourceNotFoundException:
        return []
    if newest is None:
        return []
    events = logs.get_paginator("filter_log_events").paginate(
        logGroupName=group, logStreamNames=[newest["logStreamName"]]
    )
    return [message.strip() for message in events.search("events[].message")]
