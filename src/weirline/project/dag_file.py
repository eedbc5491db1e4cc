"""Write the short DAG file that runs a dbt project with a task per model."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from weirline import config
from weirline.config import sources
from weirline.config.fields import Cron, nearest
from weirline.config.project_settings import ON_LOADS
from weirline.errors import BadInput
from weirline.releases import contents

_ONLY_CHANGED, _TEST_FIRST = ", only_changed=True", ", test_first=True"
_SCHEDULE = re.compile(r"^    schedule=(?P<timetable>\w+)\((?P<schedule>.*)\),$", re.MULTILINE)
_TEXT = '''\
"""Build the dbt project, with a task for each model. `weirline sync` keeps the graph current."""

from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, {timetable}

from weirline.airflow import DbtTaskGroup{helper}

with DAG(
    "{dag_id}",
    schedule={timetable}({schedule}),
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=False,
):
    # Workers come and go. A retry does only what has not passed.
    DbtTaskGroup(retries=2, retry_delay=timedelta(seconds=10){options})
'''


def write(
    root: Path,
    schedule: str | None = "@daily",
    only_changed: bool = False,
    test_first: bool = False,
    after: Sequence[str] = (),
) -> tuple[Path, str]:
    """Write a DAG named after the dbt project. Return its path and its id.

    With neither `schedule` nor `after`, the present file keeps its schedule and its options.
    """
    settings = config.load(root)
    dag_id = contents.project_name(root / settings.dbt.project)
    path = root / "dags" / f"{dag_id}_dag.py"
    old = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else None
    if after or (schedule or "").strip().lower() == ON_LOADS:
        when = _after_any(settings, after)
    elif schedule:
        when = _on(schedule)
    elif old is None:
        raise BadInput(f"There is no {path} to keep the schedule of. Give --schedule or --after.")
    else:
        when = _as_before(path, old)
        only_changed |= _ONLY_CHANGED in old
        test_first |= _TEST_FIRST in old
    options = _ONLY_CHANGED * only_changed + _TEST_FIRST * test_first
    text = _TEXT.format(dag_id=dag_id, options=options, **when)
    if old is not None and _without_choices(old) != _without_choices(text):
        raise _edited(path)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path, dag_id


def _edited(path: Path) -> BadInput:
    return BadInput(f"{path} has been edited. Make the change there, or delete it first.")


def _as_before(path: Path, old: str) -> dict[str, str]:
    if not (found := _SCHEDULE.search(old)):
        raise _edited(path)
    helper = ", source_asset" if "source_asset(" in found["schedule"] else ""
    return {**found.groupdict(), "helper": helper}


def _on(schedule: str) -> dict[str, str]:
    try:
        cron = TypeAdapter(Cron).validate_python(schedule)
    except ValidationError:
        example = "Every day at 06:00 is '0 6 * * *'."
        raise BadInput(f"{schedule!r} is not a cron schedule of five fields. {example}") from None
    arguments = f'"{cron}", timezone="UTC"'
    return {"timetable": "CronDataIntervalTimetable", "schedule": arguments, "helper": ""}


def _after_any(settings: config.Config, given: Sequence[str]) -> dict[str, str]:
    """A list of assets would wait for all of them, and one that never changes would hold it up."""
    names = [name.strip().lower() for name in given] or list(settings.sources)
    if not names:
        raise BadInput("weirline.toml has no source. Name loaded tables with --after SCHEMA.TABLE.")
    for name in (name for name in names if name not in settings.sources):
        if "." not in name:
            hint = nearest(name, list(settings.sources)) if settings.sources else ""
            raise BadInput(
                f"There is no source {name!r:.60}. Write a table as SCHEMA.TABLE. {hint}"
            )
        sources.table_name(name)
    arguments = ", ".join(f'source_asset("{name}")' for name in dict.fromkeys(names))
    return {"timetable": "AssetAny", "schedule": arguments, "helper": ", source_asset"}


def _without_choices(text: str) -> list[str]:
    for choice in (_ONLY_CHANGED, _TEST_FIRST, ", source_asset"):
        text = text.replace(choice, "")
    lines = text.replace("AssetAny", "CronDataIntervalTimetable").splitlines()
    return [line for line in lines if "schedule=CronDataInterval" not in line]
