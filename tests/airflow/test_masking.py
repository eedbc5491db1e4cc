# ruff: noqa: F811
"""Secrets in a task's arguments reach dbt whole, and nothing that is written."""

import gzip
import hashlib
import json
import shlex
from unittest.mock import Mock

import airflow
import pytest
import yaml
from airflow.sdk import DAG
from airflow.sdk._shared.secrets_masker import reset_secrets_masker
from airflow.sdk.exceptions import AirflowException, AirflowFailException
from airflow.sdk.execution_time.task_runner import _serialize_rendered_fields
from airflow.sdk.log import mask_secret

from tests.airflow.test_operators import Task
from tests.fixtures.dbt import project, worker  # noqa: F401
from weirline import airflow as w
from weirline.airflow import masking
from weirline.airflow.base_operator import DbtBaseOperator
from weirline.aws import s3
from weirline.dbt import docs_site
from weirline.history import page
from weirline.history.reader import Reader
from weirline.history.run_report import RunReport

SECRET = "Planted'\"\\é😀<x>Planted"
PIN = 73915528
NESTED = {"crm": {"user": "shown", "password": SECRET}}
GIVEN = {
    "nested": {"vars": NESTED},
    "in a list": {"vars": {"all": [[NESTED]]}},
    "beneath": {"vars": {"secret": {"a": [SECRET, PIN]}, "user": "shown"}},
    "one begins another": {"vars": json.dumps({"token": ["Plant", "Plant-Planted"], "u": "shown"})},
    "yaml": {"vars": yaml.safe_dump(NESTED | {"token": PIN})},
    "folded yaml": {"vars": "user: shown\npassword: >\n  Planted\n  and Planted"},
    "json": {"vars": json.dumps(NESTED)},
    "json in a var": {"vars": {"crm": json.dumps(NESTED)}},
    "json in env": {"env": {"CRM": json.dumps(NESTED), "PIN_SECRET": PIN}},
    "flags": {"flags": ["--vars", json.dumps(NESTED)]},
    "flags as text": {"flags": shlex.join([f"--vars={json.dumps(NESTED)}"])},
    "args": {"args": NESTED},
    "too long to store": {"vars": json.dumps(NESTED | {"z": "z" * 5000})},
}


@pytest.fixture(autouse=True)
def _no_secret_is_known():
    reset_secrets_masker()
    yield
    reset_secrets_masker()


@pytest.fixture
def untested(monkeypatch):
    monkeypatch.setattr(airflow, "__version__", "3.99.0")
    monkeypatch.setattr(masking, "_PUBLIC", masking._PublicMasker())


@pytest.fixture
def log(monkeypatch):
    """What tasks themselves log, before Airflow has masked any of it."""
    monkeypatch.setattr(DbtBaseOperator, "log", heard := Mock())
    return heard.mock_calls


def leaks(written):
    return [secret for secret in ("Planted", str(PIN)) if secret in str(written)]


@pytest.mark.parametrize("how", GIVEN)
def test_no_secret_is_in_the_rendered_templates_or_the_command_line(project, log, how):
    class Nowhere:
        def run(self, job, env, on_line, stop):
            on_line(f"Stray output: {job} {env}")

    task = Task(w.DbtRunOperationOperator, project, macro="m", runner=Nowhere(), **GIVEN[how])
    rendered = _serialize_rendered_fields(task.operator)
    result = task.operator.invoke(task.context)
    assert not leaks([rendered, log, task.log, result.error])
    assert "shown" in str(rendered) and "run-operation" in str(log)


def test_a_mapped_task_masks_its_arguments_too(project):
    with DAG("d") as dag:
        mapped = w.DbtRunOperator.partial(task_id="t").expand(vars=[json.dumps(NESTED)])
    context = Task(w.DbtRunOperator, project).context | {"dag": dag}
    context["ti"].map_index, context["dag_run"].conf = 0, {}
    mapped.render_template_fields(context)
    rendered = _serialize_rendered_fields(context["task"])
    assert "shown" in rendered["vars"] and not leaks(rendered)


@pytest.mark.parametrize("depth", [0, 8])
def test_what_airflow_knows_is_masked_under_any_name_and_in_any_spelling(project, depth):
    mask_secret(SECRET)  # Reading a connection does this.
    given = {"plain": SECRET, "text": json.dumps({"plain": SECRET})}
    for _ in range(depth):
        given = {"deeper": given}
    task = Task(w.DbtRunOperator, project, vars=given)
    assert not leaks(_serialize_rendered_fields(task.operator))
    assert task.operator.command(task.context).vars == given


@pytest.mark.parametrize("text", ["{password: Planted", "password: *Planted", 'token: "Planted'])
def test_vars_that_are_not_yaml_are_refused_without_their_secret(project, text):
    task = Task(w.DbtRunOperator, project, vars=text)
    with pytest.raises(AirflowFailException, match="not valid YAML at line 1") as caught:
        task.execute()
    assert not leaks([caught.value, _serialize_rendered_fields(task.operator)])


class Echo:
    """A runner that prints what dbt would be given."""

    def run(self, job, env, on_line, stop):
        self.job, self.env = job, env
        on_line(f"Stray output: {job} {env}")


PLAIN = {
    "under any name": {"vars": {"plain": SECRET, "number": PIN}, "env": {"PLAIN": SECRET}},
    "in flags": {"flags": ["--vars", json.dumps({"plain": SECRET})]},
    "from a template": {"args": {"plain": "{{ 'Plan' + 'ted-here' }}"}},
    "from a function": {"vars": lambda context, jinja_env: {"plain": SECRET}},
}


@pytest.mark.parametrize("how", GIVEN | PLAIN)
def test_on_another_airflow_no_private_value_is_stored_or_logged(project, untested, log, how):
    given = (GIVEN | PLAIN)[how]
    task = Task(w.DbtRunOperationOperator, project, macro="m", runner=Echo(), **given)
    del task.operator.on_line  # so that dbt's lines reach the log
    rendered = _serialize_rendered_fields(task.operator)
    with pytest.raises(AirflowException) as caught:
        task.execute()
    assert {rendered[name] for name in given} == {"***"}
    assert "Planted" in str([task.operator.runner.job, task.operator.runner.env])
    assert "Stray output" in str([log, caught.value])
    assert not leaks([rendered, log, task.xcom, caught.value])


@pytest.mark.parametrize("given", [{"plain": SECRET}, lambda context, jinja_env: {"plain": SECRET}])
def test_on_another_airflow_a_mapped_task_stores_no_private_value(project, untested, given):
    with DAG("d") as dag:
        mapped = w.DbtRunOperator.partial(task_id="t", vars=given).expand(env=[{"A": SECRET}])
    context = Task(w.DbtRunOperator, project).context | {"dag": dag}
    context["ti"].map_index, context["dag_run"].conf = 0, {}
    mapped.render_template_fields(context)
    assert not leaks(_serialize_rendered_fields(context["task"]))
    assert context["task"].command(context).vars == {"plain": SECRET}


@pytest.mark.slow
def test_dbt_gets_nested_secrets_whole_and_nothing_stored_holds_one(project, warehouse, log):
    quoted = "replace('\\\\', '\\\\\\\\') | replace(\"'\", \"''\")"
    password = f"'{{{{ var('crm').password | {quoted} }}}}'"
    hook = "select {{ var('keys').token[0] }} as pin"
    project.write(
        {"dbt_project.yml": json.dumps({"name": "p", "profile": "p", "on-run-start": hook})}
    )
    project.models(
        kept=f"""{{{{ config(materialized='table', meta=var('keys')) }}}}
            {{{{ log(var('crm'), true) }}}} {{{{ log(toyaml(var('crm')), true) }}}}
            select md5({password}) as digest, {{{{ var('keys').token[0] }}}} + 1 as next,
              '{{{{ tojson(var('crm')) | {quoted} }}}}'::varchar as whole""",
        broken=f"select {password}::int as id",
    )
    # The last is a word of the docs' own scripts.
    given = NESTED | {"keys": {"token": [PIN, "function"]}}
    task = Task(w.DbtBuildOperator, project, vars=given, only_changed=True, flags="--debug")
    task.context["ti"].max_tries = 1
    with pytest.raises(AirflowException, match=r"model\.p\.broken") as caught:
        task.execute()
    docs = Task(w.DbtDocsGenerateOperator, project, vars=given).execute()

    digest = hashlib.md5(SECRET.encode()).hexdigest()
    assert warehouse.admin("select digest, next from dbt.kept") == [(digest, PIN + 1)]
    assert not leaks([log, task.log, task.xcom, caught.value, docs.log])
    for key in s3.keys(warehouse.bucket, ""):
        body = s3.get(warehouse.bucket, key)[0]
        assert not leaks(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body), key
    reader = Reader(warehouse.bucket)
    shown = page.page(RunReport.of(reader, *reader.runs("r")))
    assert "md5(" in shown and not leaks(shown)
    assert b"function(" in s3.get(warehouse.bucket, docs_site.KEY)[0]
