"""The warm process keeps a parsed project. No job may be able to tell."""

import json
import pickle
import subprocess
import time
from pathlib import Path

import pytest

from tests.fixtures.dbt import until, write
from weirline import venvs
from weirline.dbt.engine.workspace import ParseInputs
from weirline.dbt.job import PASSWORD, Profile
from weirline.dbt.runner import Local
from weirline.dbt.speedups.kept_parse import FACTS, MANIFEST, Facts, KeptParse
from weirline.deployment import VARIABLE
from weirline.warm import memory

pytestmark = pytest.mark.slow

OFFLINE = {"host": "127.0.0.1", "port": 1, "dbname": "d", "user": "u"}
ALIAS = ("--output=json", "--output-keys=alias")
# Parsing shows this, and no later step renders a model for `ls`.
PARSED = "{{ log('being parsed', info=true) }} select 1"


def alias(project, settings=None, target=None, flags=(), **named):
    until(lambda: not project.jobs())  # a job hands over what it has parsed as it exits
    project.lines.clear()
    profile = Profile(target=target, settings=OFFLINE | (settings or {}))
    result = project.run("ls", job={"profile": profile}, flags=(*ALIAS, *flags), **named).check()
    return json.loads(result.output[0])["alias"]


def test_a_project_is_parsed_again_exactly_when_something_it_read_has_changed(project, monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)  # A deployment would name the target.
    made_of = "var('v', 'v') ~ env_var('E', 'e') ~ target.name ~ target.schema ~ suffix()"
    project.models(a=f"{{{{ config(alias={made_of}) }}}} {PARSED}")
    project.write({"macros/m.sql": "{% macro suffix() %}1{% endmacro %}"})
    assert alias(project) == "vedefaultdbt1"
    assert "being parsed" in project.log

    assert alias(project, env={"UNREAD": "x"}) == "vedefaultdbt1"
    assert "being parsed" not in project.log

    assert alias(project, env={"E": "E"}) == "vEdefaultdbt1"
    assert alias(project) == "vedefaultdbt1"
    assert alias(project, vars={"v": "V"}) == "Vedefaultdbt1"
    assert alias(project, target="prod") == "veproddbt1"
    assert alias(project, {"schema": "s"}) == "vedefaults1"
    project.write({"macros/m.sql": "{% macro suffix() %}2{% endmacro %}"})
    assert alias(project) == "vedefaultdbt2"
    alias(project, flags=("--no-partial-parse",))
    assert "being parsed" in project.log


STAMP = "{% macro stamp() %}t{{ invocation_id[:8] }}{% endmacro %}"
NAMING = "{% macro generate_alias_name(custom, node) %}{{ stamp() }}{% endmacro %}"
SETTING = "t{{ run_started_at.microsecond }}{{ invocation_id[:8] }}"


@pytest.mark.parametrize(
    ("sql", "files"),
    [
        ("{{ config(alias=stamp()) }}", {}),
        ("{{ config(alias='archive_' ~ py_current_timestring()) }}", {}),
        ("{{ config(alias='t' ~ context['run_' ~ 'started_at'].microsecond) }}", {}),
        ("{{ config(alias='t' ~ context.get('invocation' ~ '_id')) }}", {}),
        ("{% set f = modules.datetime.datetime|attr('now') %}{{ config(alias=f()|string) }}", {}),
        ("{{ config(alias='t' ~ range(99999)|random ~ range(99999)|random) }}", {}),
        ("{% set a %}t{{ invocation_id }}{% endset %}{{ config(alias=a) }}", {}),
        ("{{ config(alias=render('t{{ invocation_id }}')) }}", {}),
        ("", {"macros/n.sql": NAMING}),
        ("", {"models/a.yml": f"models: [{{name: a, config: {{alias: '{SETTING}'}}}}]"}),
        ("", {"dbt_project.yml": f"{{name: p, profile: p, models: {{+alias: '{SETTING}'}}}}"}),
        (
            "{{ config(alias=var('v')) }}",
            {"dbt_project.yml": f"{{name: p, profile: p, vars: {{v: '{SETTING}'}}}}"},
        ),
    ],
)
def test_what_parsing_made_from_the_invocation_is_never_kept(project, sql, files):
    project.models(a=sql + PARSED)
    project.write({"macros/m.sql": STAMP, **files})
    first = alias(project)
    assert alias(project) != first


def test_a_model_is_enabled_once_its_time_has_come(project):
    project.models(a="select 1")
    alias(project)  # the warm process is ready
    due = time.time() + 3
    project.models(b=f"{{{{ config(enabled=run_started_at.timestamp() > {due}) }}}} select 1")
    job = {"profile": Profile(settings=OFFLINE)}
    assert project.run("ls", job=job).output == ("p.a",) or time.time() > due
    until(lambda: time.time() > due and not project.jobs())
    assert project.run("ls", job=job).output == ("p.a", "p.b")


def test_a_change_is_seen_in_any_folder_that_dbt_reads(project):
    named = "{{{{ config(alias='{}') }}}} select 1".format
    project.write({"dbt_project.yml": "{name: p, model-paths: [../common]}"})
    for name in ("one", "two"):
        project.write({"../common/.old/a.sql": named(name)})
        assert alias(project) == name


def test_a_project_that_a_flag_names_is_parsed_each_time(project, tmp_path):
    other = tmp_path / "other"
    for name in ("one", "two"):
        model = f"{{{{ config(alias='{name}') }}}} select 1"
        write(other, {"dbt_project.yml": "name: p", "models/a.sql": model})
        assert alias(project, flags=("--project-dir", str(other))) == name


@pytest.mark.parametrize("whole", ["model | string", "model.values() | join"])
def test_a_parse_that_read_a_whole_model_has_read_its_text(project, whole):
    for word in ("one", "two"):
        project.models(a=f"{{{{ config(alias=({whole}).split('-' * 2)[1]) }}}} 1 --{word}--")
        assert alias(project) == word


def test_the_model_that_a_generic_test_is_given_is_no_models_text(project):
    test = "{% test t(model) %} select * from {{ model }} {% endtest %}"
    project.write({"macros/t.sql": test, "models/a.yml": "models: [{name: a, data_tests: [t]}]"})
    for word in ("one", "two"):
        project.models(a=f"{PARSED} as {word}")
        alias(project)
    assert "being parsed" not in project.log


def test_a_kept_warning_is_shown_and_fails_as_the_flags_say(project, tmp_path):
    project.write({"models/a.sql": "select 1", "models/a.yml": "models: [{name: ghost}]"})
    job = {"profile": Profile(settings=OFFLINE), "artifacts": str(tmp_path)}
    for flags, is_shown in ((), True), (("--quiet",), False):
        for _ in range(2):
            alias(project, flags=flags)
            assert ("ghost" in project.log) == is_shown

    # To compare with a state, the project is first parsed by another command, with other flags.
    project.run("ls", job=job).check()
    strict = ("--warn-error", "--state", str(tmp_path))
    for term in ("state:unmodified", "a"):
        until(lambda: not project.jobs())
        assert "ghost" in project.run("ls", job=job, select=(term,), flags=strict).explain()


def is_kept(folder, facts, env, is_release=False):
    """The parse of a job that began before any file was written."""
    parse = KeptParse(ParseInputs("key", folder, env, folder, 0, True, is_release))
    for name in (FACTS, MANIFEST):
        Path(parse.hints()["parse"], name).write_bytes(pickle.dumps(facts))
    parse.call_ended()
    return bool(memory.recall("key"))


def test_a_parse_is_kept_without_the_values_of_its_variables(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_new", {})
    assert is_kept(tmp_path, Facts([PASSWORD], [], [], [], {}, {}), {PASSWORD: "marker"})
    assert b"marker" not in memory.export()


@pytest.mark.parametrize(
    ("is_release", "has_profile", "kept"),
    [(True, False, True), (True, True, False), (False, False, False)],
)
def test_only_a_releases_own_files_may_be_as_new_as_the_job(
    tmp_path, monkeypatch, is_release, has_profile, kept
):
    monkeypatch.setattr(memory, "_new", {})
    write(tmp_path, {"models/a.sql": "select 1", "theirs/profiles.yml": ""})
    folders = [("models", True), *[(str(tmp_path / "theirs"), False)] * has_profile]
    assert is_kept(tmp_path, Facts([], folders, [], [], {}, {}), {}, is_release) == kept


def test_audit_columns_and_hooks_are_new_in_each_run_of_the_kept_project(project, warehouse):
    project.models(
        a="select 1 as id",
        b="""{{ log('being parsed', info=true) if not execute }}
        {{ config(unique_key='invocation_id', post_hook="select '{{ invocation_id }}'") }}
        select '{{ invocation_id }}'::varchar as invocation_id,
        '{{ run_started_at.astimezone(modules.pytz.timezone("UTC")) | string }}'::varchar as began,
        '{% if execute %}{{ stamp() }}{% endif %}'::varchar as stamped,
        '{{ modules.datetime.datetime.now().isoformat() }}'::varchar as seen
        from {{ ref('a') }}""",
    )
    project.write(
        {
            "dbt_project.yml": """{name: p, profile: p, on-run-end: ["{{ note() }}"],
                models: {+materialized: table, +pre-hook: "select '{{ run_started_at }}'"}}""",
            "macros/m.sql": STAMP,
            "macros/n.sql": """{% macro note() %}
                select '{{ invocation_id if execute }}' from {{ ref('a') }}{% endmacro %}""",
            "models/b.yml": "models: [{name: b, columns: [{name: invocation_id}]}]",
        }
    )
    rows = []
    for _ in range(2):
        until(lambda: not project.jobs())
        project.run().check()
        rows += warehouse.query("select * from dbt.b")
    assert project.log.count("being parsed") == 1
    assert all(first != second for first, second in zip(*rows, strict=True))


def test_warm_fresh_and_plain_dbt_write_the_same_sql(project, warehouse, tmp_path):
    """Macros that shadow each other, from the project, a package and dbt, reach the same names."""
    project.write(
        {
            "packages.yml": "packages: [{local: pkg}]",
            "dbt_packages/pkg/dbt_project.yml": "name: pkg",
            "dbt_packages/pkg/macros/m.sql": """
                {% macro who() %}'pkg'{% endmacro %}
                {% macro only_pkg() %}{{ pkg.who() }}{% endmacro %}""",
            "dbt_packages/pkg/models/theirs.sql": """
                select {{ who() }} as a, {{ mine() }} as b, {{ p.who() }} as c""",
            "macros/m.sql": """
                {% macro who() %}'root'{% endmacro %}
                {% macro mine() %}'{{ this.name }}'{% endmacro %}
                {% macro type_int() %}bigint{% endmacro %}""",
            "models/ours.sql": """
                select {{ who() }} as a, {{ pkg.only_pkg() }} as b, {{ mine() }} as c,
                1::{{ type_int() }} as d, 1::{{ dbt.type_int() }} as e, ';' as f,
                {{ graph.nodes | length }} as g, '{{ invocation_args_dict.which }}' as h""",
            "models/a.yml": "models: [{name: ours, columns: [{name: a, data_tests: [unique]}]}]",
        }
    )
    place = warehouse.deployment.warehouse
    warehouse.instance.logins.set_password("plain", "Plain-password-1")
    warehouse.admin(f'grant "{place.user}" to plain')
    output = {"type": "redshift", "host": place.host, "port": place.port, "dbname": place.database}
    output |= {"user": "plain", "password": "Plain-password-1", "schema": "dbt"}
    project.write({"profiles.yml": json.dumps({"mine": {"target": "t", "outputs": {"t": output}}})})

    def written(folder):
        return {
            path.relative_to(folder): path.read_text()
            for path in folder.rglob("*.sql")
            if path.is_file()
        }

    elsewhere = ["--target-path", tmp_path / "plain", "--log-path", tmp_path / "logs"]
    subprocess.run([venvs.dbt() / "bin/dbt", "build", *elsewhere], cwd=project.folder, check=True)
    assert len(written(tmp_path / "plain")) == 6
    for name, warm in (("fresh", False), ("first", True), ("second", True)):
        job = {"profile": Profile(folder="."), "artifacts": str(tmp_path / name)}
        project.run(job=job, runner=Local(warm=warm)).check()
        assert written(tmp_path / name) == written(tmp_path / "plain")


def test_every_kind_of_node_works_from_the_kept_project(project, warehouse, tmp_path):
    project.write(
        {
            "seeds/s.csv": "id\n1\n",
            "tests/fixtures/given.csv": "id\n5\n",
            "models/d.md": "{% docs d %}Described.{% enddocs %}",
            "models/off.sql": "{{ config(enabled=false) }} select 1",
            "models/a_v1.sql": f"{PARSED} as id from {{{{ source('raw', 't') }}}}",
            "models/b.sql": "select id from {{ ref('a', v=1) }} join {{ ref('s') }} using (id)",
            "models/a.yml": """
groups: [{name: g, owner: {name: o}}]
sources: [{name: raw, schema: public, tables: [{name: t}]}]
models:
  - {name: a, description: "{{ doc('d') }}", versions: [{v: 1}], config: {group: g}}
  - name: b
    columns: [{name: id, data_tests: [{relationships: {arguments: {to: ref('s'), field: id}}}]}]
exposures: [{name: x, type: dashboard, owner: {name: o}, depends_on: [ref('b')]}]
snapshots:
  - {name: snap, relation: ref('b'), config: {unique_key: id, strategy: check, check_cols: all}}
unit_tests:
  - name: u
    model: b
    given:
      - {input: "ref('a', v=1)", format: csv, fixture: given}
      - {input: ref('s'), rows: [{id: 5}]}
    expect: {rows: [{id: 5}]}
""",
        }
    )
    warehouse.query("create table public.t as select 1 as id")
    results = []
    for _ in range(2):
        until(lambda: not project.jobs())
        project.lines.clear()
        result = project.run(select=("group:g+ s",), job={"artifacts": str(tmp_path)}).check()
        manifest = json.loads((tmp_path / "manifest.json").read_text())
        parts = {key: sorted(part) for key, part in manifest.items() if isinstance(part, dict)}
        results.append((sorted(result.nodes), parts, project.log.count("being parsed")))

    (nodes, parts, rendered), kept = results
    assert len(nodes) == 6
    assert kept == (nodes, parts, rendered - 1)
