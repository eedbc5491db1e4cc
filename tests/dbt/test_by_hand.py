import json
import socket
from functools import partial

import pytest

from tests.fixtures.dbt import write
from tests.fixtures.live_release import go_live
from weirline.dbt import by_hand as module
from weirline.dbt.by_hand import command_of
from weirline.deployment import SCHEMA_VARIABLE, VARIABLE
from weirline.errors import BadInput, WeirlineError
from weirline.local import analyst
from weirline.releases import layout
from weirline.warehouse import data_api
from weirline.warm import place

pytestmark = pytest.mark.slow

FILES = {"dbt_project.yml": "name: p", "models/a.sql": "select '{{ env_var('WHO') }}'::text as who"}


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    """Warm, as the command is."""
    folder = tmp_path_factory.mktemp("warm")
    yield partial(module.by_hand, warm_folder=folder)
    place.stop_all(folder)


def test_dbt_runs_on_the_working_folder_with_the_stacks_profile(by_hand, tmp_path, warehouse):
    lines = []
    by_hand(["--fail-fast", "run", "-s", "a"], write(tmp_path, FILES), {"WHO": "me"}, lines.append)
    assert warehouse.query("select who from dbt.a") == [("me",)]
    assert (tmp_path / "target/compiled/p/models/a.sql").exists()
    assert "PASS=1" in lines[-1]

    lines.clear()
    by_hand(
        ["compile", "--quiet", "-s", "a"],
        tmp_path,
        {"WHO": "my_id", "SORT_KEY": "my_id"},
        lines.append,
    )
    assert lines == ["select 'my_id'::text as who"]

    by_hand(["docs", "generate", "--no-compile"], tmp_path, {"WHO": "me"}, print)
    assert (tmp_path / "target/index.html").exists()
    for _ in ("parsed", "kept"):
        (tmp_path / "target/manifest.json").unlink()
        by_hand(["docs", "generate", "--static"], tmp_path, {"WHO": "me"}, print)
        manifest = json.loads((tmp_path / "target/manifest.json").read_text())
        assert manifest["nodes"]["model.p.a"]["compiled_code"] == "select 'me'::text as who"


def test_a_caller_without_grants_is_told_so(by_hand, tmp_path, warehouse, monkeypatch):
    on_aws = warehouse.deployment.model_copy(update={"env": "dev"})
    monkeypatch.setenv(VARIABLE, on_aws.model_dump_json())
    warehouse.admin("alter schema dbt owner to reader")
    with pytest.raises(WeirlineError, match=r"(?s)permission denied.*your own IAM identity"):
        by_hand(["run"], write(tmp_path, FILES), {"WHO": "me"}, print)


def test_a_caller_without_a_route_is_told_so(by_hand, tmp_path, warehouse, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        deployment = warehouse.deployment
        far = deployment.warehouse.model_copy(update={"port": closed.getsockname()[1]})
        monkeypatch.setenv(
            VARIABLE, deployment.model_copy(update={"warehouse": far}).model_dump_json()
        )
        with pytest.raises(WeirlineError, match="needs a route into its network"):
            by_hand(["run"], tmp_path, {}, print)


LIVE = {
    "dbt_project.yml": "{name: p, models: {+materialized: table}}",
    "macros/schema.sql": """{% macro generate_schema_name(custom, node) -%}
        {{ custom or target.schema }} {%- endmacro %}""",
    "models/a.sql": "select {{ var('id') + 0 }} as id",
    "models/b.sql": "{{ config(schema='marts') }} select id from {{ ref('a') }}",
    "models/c.sql": "select id from {{ ref('b') }}",
    "snapshots/s.sql": """{% snapshot s %} {{ config(target_schema='history', unique_key='id',
        strategy='check', check_cols='all') }} select id from {{ ref('c') }} {% endsnapshot %}""",
    layout.VARIABLES: "{}",
}


def test_a_schema_of_ones_own_reads_live_parents_and_writes_no_live_table(
    by_hand, tmp_path, warehouse
):
    project = write(tmp_path / "p", LIVE)
    go_live(warehouse.bucket, project, tmp_path / "bundle")
    by_hand(["run", "--vars", "{id: 1}"], project, {}, print)

    # An edit that also brings a package, which is not installed yet.
    edit = "{{ config(schema='marts') }} select id + {{ lib.ten() }} as id from {{ ref('a') }}"
    write(project, {"models/b.sql": edit, "packages.yml": "packages: [{local: ../lib}]"})
    macro = "{% macro ten() %}10{% endmacro %}"
    write(tmp_path / "lib", {"dbt_project.yml": "name: lib", "macros/ten.sql": macro})
    write(project, {"models/clean.sql": "select 0 as id"})  # Its name is also a verb.
    write(project, {"models/c.sql": "select id / 0 as id from {{ ref('b') }}"})
    with pytest.raises(WeirlineError, match="division by zero"):
        by_hand(["build", "--vars={id: 2}", "-s", "b+", "clean"], project, {}, print, "Ann")
    write(project, {"models/c.sql": LIVE["models/c.sql"]})
    by_hand(["retry"], project, {}, print)  # It stays in that schema.

    ids = {
        "dbt.a": 1,
        "marts.b": 1,
        "dbt.c": 1,
        "ann_marts.b": 11,
        "ann.c": 11,
        "ann.clean": 0,
        "ann_history.s": 11,
    }
    made = warehouse.admin(
        "select schemaname || '.' || tablename from pg_tables "
        "where schemaname ~ '^(ann|dbt|marts|history)'"
    )
    assert {name: warehouse.query(f"select id from {name}")[0][0] for (name,) in made} == ids
    with pytest.raises(BadInput, match="could build in marts, which the live release uses"):
        by_hand(["run", "--vars", "{id: 2}"], project, {}, print, "MARTS")
    # A schema that weirline.toml names is not live before a sync.
    with pytest.raises(BadInput, match="could build in dbt, which the live release uses"):
        by_hand(["run", "--vars", "{id: 2}"], project, {SCHEMA_VARIABLE: "next"}, print, "dbt")


def test_on_a_laptop_the_warehouse_keeps_a_schema_of_ones_own_from_live_tables(
    by_hand, tmp_path, warehouse
):
    project = write(tmp_path / "p", LIVE | {"models/a.sql": "select 1 as id"})
    go_live(warehouse.bucket, project, tmp_path / "bundle")
    warehouse.query("create table dbt.a as select 1 as id")
    warehouse.query("create schema uploads")
    warehouse.query("create table uploads.a as select 5 as id")
    (tmp_path / ".weirline").mkdir()
    stack, lines = warehouse.deployment.warehouse, []

    def dbt(schema, *words):
        login = partial(analyst.login, tmp_path, stack)
        by_hand(words, project, {}, lines.append, schema, own_login=login)

    hook = "{{ config(post_hook=\"delete from {{ ref('a') }}\") }}"
    write(project, {"models/hooked.sql": f"{hook} select 1 as id"})
    with pytest.raises(WeirlineError, match=r"(?s)permission denied.*only to schemas that it"):
        dbt("ann", "run", "-s", "hooked", "b")
    with pytest.raises(WeirlineError, match="permission denied for schema uploads"):
        dbt("uploads", "run", "-s", "a")
    assert warehouse.query("select a.id, u.id from dbt.a, uploads.a as u") == [(1, 5)]
    drafted = data_api.stream(stack, stack.reader_secret_arn, "select id from ann_marts.b")
    assert [dict(row) for row in drafted] == [{"id": 1}]

    lines.clear()
    dbt("ann", "ls", "--quiet", "-s", "state:modified")
    assert lines == ["p.hooked"]


@pytest.mark.parametrize("results", ["{}", "[]", '{"args": {"which": "run"}, "results": []}'])
def test_what_another_dbt_has_left_is_not_retried_in_the_live_schemas(
    by_hand, tmp_path, warehouse, results
):
    write(tmp_path, FILES | {"other/run_results.json": results})
    with pytest.raises(BadInput, match="other was no build by `weirline dbt`"):
        by_hand(["retry", "--target-path", "other"], tmp_path, {}, print)


def test_a_retry_after_a_draft_that_never_ran_builds_no_live_table(by_hand, tmp_path, warehouse):
    write(tmp_path, FILES | {"models/a.sql": "select nonsense"})
    with pytest.raises(WeirlineError, match="nonsense"):
        by_hand(["run"], tmp_path, {}, print)
    with pytest.raises(BadInput, match="cannot name a schema"):
        by_hand(["run"], tmp_path, {}, print, "my draft")
    with pytest.raises(BadInput, match="nothing to retry"):
        by_hand(["retry"], tmp_path, {}, print)


def test_a_flags_value_is_not_taken_for_the_verb():
    command = command_of(["--target", "test", "run", "-s", "deps"])
    assert (command.verb, command.flags) == ("run", ("--target", "test", "-s", "deps"))


@pytest.mark.parametrize("name", ["", "1st", 'a"; drop', "pg_temp", "é", "a" * 64])
def test_a_name_that_is_no_schemas_is_refused(by_hand, tmp_path, warehouse, name):
    with pytest.raises(BadInput, match="cannot name a schema"):
        by_hand(["run"], tmp_path, {}, print, name)
