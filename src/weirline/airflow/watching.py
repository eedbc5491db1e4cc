"""The task of the DAG that watches the tables. It reads the bucket, and never the warehouse."""

import logging

from airflow.sdk import conf

log = logging.getLogger(__name__)


def watch() -> dict[str, int]:
    from weirline.airflow import alerts
    from weirline.airflow.links import MONITORS_PATH
    from weirline.deployment import Deployment
    from weirline.history.monitors.messages import Message
    from weirline.history.monitors.page import anchor
    from weirline.releases import watching

    deployment = Deployment.current()

    def send(message: Message) -> None:
        log.info("%s\n%s", message.subject, message.text)
        place = f"#{anchor(message.table)}" if message.table else ""
        alerts.tell(deployment, message.subject, message.text, f"{MONITORS_PATH}/{place}")

    # A laptop starts DAGs by itself only with `weirline up --schedule`.
    follows_schedules = conf.getboolean("scheduler", "use_job_schedule", fallback=True)
    board = watching.alert(deployment.bucket, send, follows_schedules)
    return {"tables": len(board.tables), "findings": len(board.findings)}
