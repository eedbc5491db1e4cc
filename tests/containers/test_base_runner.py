import copy
import subprocess
import sys
from threading import Event

import pytest

from weirline.airflow import DockerRunner, FargateRunner, KubernetesRunner
from weirline.errors import BadInput


def test_a_dag_file_that_makes_the_runners_imports_nothing_heavy():
    script = """
import sys
from weirline.airflow import DockerRunner, FargateRunner, KubernetesRunner
DockerRunner("i"), FargateRunner(), KubernetesRunner("i")
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    packages = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert {name for name in packages if name[0] != "_"} - {"sitecustomize"} == {"weirline"}


def test_a_runner_is_stored_the_same_at_each_parse_and_without_its_arguments():
    runner = DockerRunner("dbt:1", tls_client_key="Marker")
    assert repr(runner) == repr(copy.deepcopy(runner)) == "DockerRunner(dbt:1)"


@pytest.mark.parametrize(
    ("kind", "package", "module"),
    [
        (DockerRunner, "docker", "docker.operators.docker"),
        (KubernetesRunner, "cncf-kubernetes", "cncf.kubernetes.operators.pod"),
    ],
)
def test_a_missing_provider_is_named_with_the_setting_that_adds_it(
    kind, package, module, monkeypatch
):
    monkeypatch.setitem(sys.modules, f"airflow.providers.{module}", None)
    with pytest.raises(BadInput) as caught:
        kind("i").launcher({})
    setting = f'requirements = ["apache-airflow-providers-{package}"] under [env.NAME.airflow]'
    assert setting in str(caught.value)


def test_fargate_without_its_setting_names_the_setting(warehouse):
    with pytest.raises(BadInput, match="Set `fargate = true`"):
        FargateRunner().run("{}", {}, print, Event())


@pytest.mark.parametrize(
    "make",
    [
        lambda: DockerRunner("i", environment={"PASSWORD": "x"}),
        lambda: KubernetesRunner("i", env_vars={"PASSWORD": "x"}),
        lambda: FargateRunner(overrides={"containerOverrides": []}),
        lambda: FargateRunner(deferrable=True),
    ],
)
def test_an_argument_that_the_runner_must_decide_is_refused_at_parse(make):
    with pytest.raises(BadInput, match=r"itself.*the task's `env`"):
        make()


def test_a_misspelt_argument_is_named_without_its_value():
    with pytest.raises(BadInput, match="tls_key") as caught:
        DockerRunner("i", tls_key="Marker").launcher({})
    assert "Marker" not in str(caught.value)
