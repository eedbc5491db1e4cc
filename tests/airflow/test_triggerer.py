import json
from types import SimpleNamespace

import pytest
from airflow.jobs.triggerer_job_runner import TriggerRunnerSupervisor
from airflow.sdk import DAG, BaseOperator
from airflow.serialization.serialized_objects import DagSerialization

from weirline.airflow import internals, triggerer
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

    triggerer.build_api_at_boot(str(tmp_path))
    TriggerRunnerSupervisor.run(SimpleNamespace(client=SimpleNamespace(get=taken.append)))

    assert taken == steps


def test_triggers_share_a_dag_only_while_it_is_the_same(monkeypatch):
    def serialized(retries):
        with DAG("d") as dag:
            BaseOperator(task_id="t", retries=retries)
        return json.loads(json.dumps(DagSerialization.to_dict(dag)))

    monkeypatch.setattr(DagSerialization, "from_dict", DagSerialization.from_dict)
    internals.share_dags()

    first, same, edited = (DagSerialization.from_dict(serialized(n)) for n in (1, 1, 2))

    assert first is same
    assert [dag.get_task("t").retries for dag in (first, edited)] == [1, 2]
