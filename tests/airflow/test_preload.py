import json
from types import SimpleNamespace

import pytest
from airflow.jobs.triggerer_job_runner import TriggerRunnerSupervisor

from weirline.airflow import preload
from weirline.releases import layout


@pytest.mark.parametrize(
    ("published", "steps"),
    [({"triggers": True}, ["health", "run"]), ({"triggers": False}, ["run"]), (None, ["run"])],
)
def test_the_triggerer_builds_its_api_at_boot_only_if_a_task_will_defer(
    tmp_path, monkeypatch, published, steps
):
    taken = []
    monkeypatch.setattr(TriggerRunnerSupervisor, "run", lambda _: taken.append("run"))
    if published:
        (tmp_path / layout.STANDBY).write_text(json.dumps(published))

    preload.for_triggers(str(tmp_path))
    TriggerRunnerSupervisor.run(SimpleNamespace(client=SimpleNamespace(get=taken.append)))

    assert taken == steps
