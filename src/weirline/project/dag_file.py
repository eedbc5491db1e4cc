"""Write the short DAG file that runs a dbt project with a task per model."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from weirline import config
from weirline.config.fields import Cron
from weirline.errors import BadInput
from weirline.releases import contents

_ONLY_CHANGED, _TEST_FIRST = ", only_changed=True", ", test_first=True"
_TEXT = '''\
"""Build the dbt project, with a task for each model. `weirline sync` keeps the graph current."""

from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, CronDataIntervalTimetable

from weirline.airflow import DbtTaskGroup

with DAG(
    "{dag_id}",
    schedule=CronDataIntervalTimetable("{schedule}", timezone="UTC"),
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=False,
):
    # Workers come and go. A retry does only what has not passed.
    DbtTaskGroup(retries=2, retry_delay=timedelta(seconds=10){options})
'''


def write(
    root: Path, schedule: str = "@daily", only_changed: bool = False, test_first: bool = False
) -> tuple[Path, str]:
    """Write a DAG named after the dbt project. Return its path and its id."""
    try:
        schedule = TypeAdapter(Cron).validate_python(schedule)
    except ValidationError:
        example = "Every day at 06:00 is '0 6 * * *'."
        raise BadInput(f"{schedule!r} is not a cron schedule of five fields. {example}") from None
    dag_id = contents.project_name(root / config.load(root).dbt.project)
    path = root / "dags" / f"{dag_id}_dag.py"
    options = _ONLY_CHANGED * only_changed + _TEST_FIRST * test_first
    text = _TEXT.format(dag_id=dag_id, schedule=schedule, options=options)
    old = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else text
    if _without_choices(old) != _without_choices(text):
        raise BadInput(f"{path} has been edited. Change its schedule there, or delete it first.")
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path, dag_id


def _without_choices(text: str) -> list[str]:
    lines = text.replace(_ONLY_CHANGED, "").replace(_TEST_FIRST, "").splitlines()
    return [line for line in lines if "schedule=CronDataInterval" not in line]
