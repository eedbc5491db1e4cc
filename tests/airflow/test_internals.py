"""Airflow's internals are used in one file, and on the tested version alone."""

import ast
import asyncio
import inspect
from pathlib import Path

import airflow
import airflow.sdk
import pytest
from airflow.sdk._shared.secrets_masker import DEFAULT_SENSITIVE_FIELDS
from airflow.triggers.base import BaseTrigger

import weirline
from weirline.airflow import internals, masking, triggers
from weirline.errors import BadInput

SOURCE = Path(weirline.__file__).parent
# What Airflow's manual calls public, beside the names of `airflow.sdk` itself.
PUBLIC = (
    "airflow.listeners.hookimpl",
    "airflow.providers.standard.operators.",
    "airflow.sdk.exceptions.",
    "airflow.sdk.log.mask_secret",
    "airflow.sdk.plugins_manager.AirflowPlugin",
    "airflow.triggers.base.",
)
BASES = (airflow.sdk.BaseOperator, airflow.sdk.DAG, airflow.sdk.TaskGroup, BaseTrigger)
PRIVATE = {name for base in BASES for name in dir(base) if name[0] == "_" and name[-1] != "_"}


def breaches(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (start + alias.name for alias in node.names):
                in_sdk = name.removeprefix("airflow.sdk.") in airflow.sdk.__all__
                is_public = in_sdk or name.startswith(PUBLIC)
                if name.split(".")[0] in ("airflow", "sqlalchemy") and not is_public:
                    yield name
        elif isinstance(node, ast.Attribute) and node.attr in PRIVATE:
            yield node.attr
        elif isinstance(node, ast.FunctionDef) and node.name in PRIVATE:
            yield node.name


@pytest.mark.parametrize(
    "source",
    [
        "from airflow.models.xcom import XComModel",
        "def f():\n    from airflow.sdk.log import redact",
        "from airflow.sdk import execution_time",
        "import airflow.sdk._shared",
        "from sqlalchemy import update",
        "class Task:\n    def _do_render_template_fields(self): ...",
        "task._set_relatives(other)",
    ],
)
def test_the_rule_sees_a_use_of_internals(source):
    assert list(breaches(source))


def test_no_other_file_uses_airflows_internals():
    found = {}
    for file in SOURCE.rglob("*.py"):
        name = file.relative_to(SOURCE).as_posix()
        if name == "airflow/internals.py" or name.startswith("local/"):  # it boots a pinned image
            continue
        uses = list(breaches(file.read_text()))
        # Elsewhere, a private name that Airflow happens to share is weirline's own.
        found[name] = [use for use in uses if name.startswith("airflow/") or use not in PRIVATE]
    assert "airflow/task_group/following.py" in found
    assert {name: uses for name, uses in found.items() if uses} == {}


@pytest.mark.parametrize(
    ("core", "sdk", "tested"),
    [
        (airflow.__version__, airflow.sdk.__version__, True),
        ("3.3.9", "1.3.9", True),
        ("3.4.0", "1.4.0", False),
        ("3.2.2", "1.2.2", False),
        ("3.30.0", "1.3.1", False),
        ("3.3.1", "1.4.0", False),
    ],
)
def test_only_the_installed_minor_version_is_tested(monkeypatch, core, sdk, tested):
    monkeypatch.setattr(airflow, "__version__", core)
    monkeypatch.setattr(airflow.sdk, "__version__", sdk)
    assert internals.is_tested() == tested


def test_on_another_version_each_use_does_nothing_or_refuses(monkeypatch):
    monkeypatch.setattr(airflow, "__version__", "3.99.0")
    uses = [
        use
        for name, use in inspect.getmembers(internals, inspect.isfunction)
        if use.__module__ == internals.__name__ and name[0] != "_" and name != "is_tested"
    ]
    assert internals.rewrite_tasks in uses
    for use in [*uses, internals.Masker]:
        # Each has arguments or a result, so one that was really called would show it.
        try:
            assert use() is None, use
        except BadInput as error:
            assert "needs Airflow 3.3" in str(error) and "3.99.0" in str(error)


def test_a_trigger_that_outlives_an_upgrade_sends_its_task_to_a_worker(monkeypatch):
    async def events():
        return [event.payload async for event in triggers.FollowTrigger().run()]

    monkeypatch.setattr(airflow, "__version__", "3.99.0")
    assert asyncio.run(events()) == [None]


def test_without_airflows_masker_the_same_names_are_sensitive(monkeypatch):
    monkeypatch.setattr(airflow, "__version__", "3.99.0")
    monkeypatch.setenv("AIRFLOW__CORE__SENSITIVE_VAR_CONN_NAMES", "pin, Iban")
    monkeypatch.setattr(masking, "_PUBLIC", masking._PublicMasker())
    monkeypatch.setattr(masking, "mask_secret", lambda secrets: None)
    names = {f"My-{name}".upper() for name in [*DEFAULT_SENSITIVE_FIELDS, "pin", "iban"]}
    given = {name: f"value of {name}" for name in [*names, "region"]}
    assert masking.mask(given) == {given[name] for name in names}
