"""With `only_changed` or `state:modified`, a run leaves what a full build would."""

import itertools
import json
import shutil
import threading

import pytest

from tests.dbt.engine.test_only_changed import SOURCE, built, run  # noqa: F401
from tests.dbt.overlay.test_project_shapes import settings
from tests.dbt_project.project import Project as Starter
from tests.dbt_project.project import quote
from tests.fixtures.dbt import until
from weirline import shipped
from weirline.aws import s3
from weirline.dbt.engine.only_changed import table_hashes
from weirline.dbt.engine.only_changed.catalog import Catalog
from weirline.dbt.job import Attempt, Profile
from weirline.history.record import unpack

# ruff: noqa: F811
pytestmark = pytest.mark.slow

STARTED = "2027-01-01T00:00:00+00:00"


@pytest.fixture
def may_read(warehouse):
    """Whether a user of this test's own may read the table dbt.a."""
    name = f"ann_{warehouse.deployment.warehouse.database}"
    warehouse.admin(f"create user {name}")

    def ask():
        return warehouse.admin(f"select has_table_privilege('{name}', 'dbt.a', 'select')")[0][0]

    ask.name = name
    return ask


def test_a_source_is_an_input_whatever_its_alias(project, warehouse, run):
    database = warehouse.deployment.warehouse.database
    warehouse.query("create table raw_data.reading as select 1 as id, 5 as n")
    tables = [{"name": "sale"}, {"name": "reading"}]
    project.write(
        {"models/sources.yml": json.dumps({"sources": [{"name": "raw_data", "tables": tables}]})}
    )
    joined = f"from {SOURCE} as {database} join {{}} x using (id)"
    project.models(
        declared="select n " + joined.replace("{}", "{{ source('raw_data', 'reading') }}"),
        named="select n " + joined.replace("{}", f"{database}.raw_data.reading"),
    )
    run()
    assert built(run()) == set()
    warehouse.query("update raw_data.reading set n = 6")
    assert built(run()) == {"declared", "named"}


def test_a_grant_of_a_release_that_is_rolled_back_goes(project, run, may_read):
    project.models(a="select 1 as id")
    run()
    project.models(a=f"{{{{ config(grants={{'select': ['{may_read.name}']}}) }}}} select 1 as id")
    project.run().check()  # as another DAG would
    assert may_read()
    project.models(a="select 1 as id")
    assert "grants or comments" in run().check().nodes["model.p.a"].reason
    assert not may_read()


def test_what_a_hooks_macro_granted_is_granted_again(project, warehouse, run, may_read):
    share = (
        f"{{% macro share() %}}grant select on {{{{ this }}}} to {may_read.name}{{% endmacro %}}"
    )
    project.write({"macros/m.sql": share})
    project.models(a="{{ config(post_hook='{{ share() }}') }} select 1 as id")
    run(), run()
    assert built(run()) == set()
    warehouse.query(f"revoke select on dbt.a from {may_read.name}")
    run().check()
    assert may_read()


def test_a_hooks_jinja_runs_once_in_each_run(project, warehouse, run):
    warehouse.query("create table raw_data.log (id int)")
    warehouse.query("create table raw_data.t0 (id int)")
    renames = """{% macro renames() %}{% if execute %}
        {% set old = api.Relation.create(this.database, 'raw_data', 't' ~ var('n'), 'table') %}
        {% set new = old.incorporate(path={'identifier': 't' ~ (var('n') + 1)}) %}
        {% do adapter.rename_relation(old, new) %}
    {% endif %}{% endmacro %}"""
    notes = """{% macro notes() %}
        {% if load_result('main') %}insert into raw_data.log values (1){% endif %}{% endmacro %}"""
    project.write({"macros/m.sql": renames + notes})
    project.models(
        a="{{ config(post_hook='{{ renames() }}') }} select 1 as id",
        b="{{ config(post_hook='{{ notes() }}') }} select 1 as id",
    )
    for number in range(3):
        run(vars={"n": number}).check()
    assert warehouse.query("select count(*) from raw_data.log") == [(3,)]
    assert warehouse.query("select count(*) from raw_data.t3") == [(0,)]


def test_a_steady_hook_that_writes_elsewhere_is_caught_as_it_is_sent(project, warehouse, run):
    warehouse.query("create table raw_data.log (name varchar)")
    hook = "insert into raw_data.log values ('{{ this.name }}')"
    project.models(a=f'{{{{ config(post_hook="{hook}") }}}} select 1 as id')
    reasons = [run().check().nodes["model.p.a"].reason for _ in range(3)]
    assert warehouse.query("select count(*) from raw_data.log") == [(3,)]
    assert "may write to other tables" in reasons[-1]


def test_the_time_as_text_is_built_each_time(project, run):
    project.models(a="select 'now()'::timestamp as at")
    run()
    assert built(run()) == {"a"}


@pytest.mark.parametrize(
    ("rows", "write", "undo"),
    [
        (0, "delete from raw_data.sale", "insert into raw_data.sale select * from raw_data.kept"),
        (0, "update raw_data.sale set id = -id", "update raw_data.sale set id = -id"),
        (
            table_hashes.HASHED_AGAIN_UP_TO,
            "truncate raw_data.sale",
            "insert into raw_data.sale select * from raw_data.kept",
        ),
    ],
)
def test_a_write_that_is_undone_within_the_run_is_mended_by_the_next(
    project, warehouse, run, rows, write, undo
):
    warehouse.admin(f"insert into raw_data.sale select n from generate_series(1, {rows}) as n")
    warehouse.query("create table raw_data.kept as select * from raw_data.sale")
    total = f"select coalesce(sum(id), 0) as n from {SOURCE}"
    project.models(first=total, a=f"-- {{{{ ref('first') }}}}\n{total}")
    project.models(last="select * from {{ ref('a') }}")
    project.run(select=("first", "a", "last")).check()
    (right,) = warehouse.query("select n from dbt.a")

    # A model's last step is to rename its table, which waits for whoever reads the old one.
    def holding(table):
        connection = warehouse.instance.postgres.connect(warehouse.deployment.warehouse.database)
        connection.execute(f"begin; lock dbt.{table} in access share mode")
        return connection

    def is_held_at(table):
        waiting = f"select 1 from pg_locks where not granted and relation = 'dbt.{table}'::regclass"
        return warehouse.admin(waiting)

    with holding("first") as first, holding("last") as last:
        running = run(start=True)
        until(lambda: is_held_at("first"))
        writer = threading.Thread(target=warehouse.query, args=[write])
        writer.start()
        writer.join(1)  # TRUNCATE waits for the first model, and then goes before the next.
        first.execute("commit")
        writer.join()
        until(lambda: is_held_at("last"))
        warehouse.query(undo)
        last.execute("commit")
    running.result().check()
    assert warehouse.query("select n from dbt.a") != [right]

    run().check()
    assert warehouse.query("select n from dbt.last") == [right]


def test_a_comment_that_is_overwritten_comes_back(project, warehouse, run):
    described = {
        "name": "a",
        "description": "Ours",
        "columns": [{"name": "id", "description": "Key"}],
    }
    described["config"] = {"persist_docs": {"relation": True, "columns": True}}
    project.write({"models/a.yml": json.dumps({"models": [described]})})
    project.models(a="select 1 as id")
    run()
    for what in ("table dbt.a", "column dbt.a.id"):
        assert built(run()) == set()
        warehouse.query(f"comment on {what} is 'Theirs'")
        assert built(run()) == {"a"}
    comments = "obj_description('dbt.a'::regclass), col_description('dbt.a'::regclass, 1)"
    assert warehouse.admin(f"select {comments}") == [("Ours", "Key")]


def test_the_starters_marts_are_skipped_when_nothing_is_new(project, warehouse):
    Starter(warehouse).load(quote(0), quote(5, 101))
    shutil.copytree(shipped.path("dbt"), project.folder, dirs_exist_ok=True)
    marts = {"select": ("+tag:marts",), "exclude": ("test_type:unit",)}
    for number in range(3):
        job = {"attempt": Attempt("marts", f"run{number}", STARTED, "dbt"), "only_changed": True}
        result = project.run(job=job, **marts).check()
    assert len(result.nodes) > 15
    assert {id: n.reason for id, n in result.nodes.items() if n.status != "unchanged"} == {}


@pytest.fixture
def with_own_profile(project, warehouse, run):
    place = warehouse.deployment.warehouse
    user = f"plain_{place.database}"
    warehouse.instance.logins.set_password(user, "Plain-password-1")
    warehouse.admin(f'grant "{place.user}" to {user}')
    output = {"type": "redshift", "host": place.host, "port": place.port, "dbname": place.database}
    output |= {"user": user, "password": "Plain-password-1", "schema": "dbt"}
    project.write({"profiles.yml": json.dumps({"mine": {"target": "t", "outputs": {"t": output}}})})
    numbers = itertools.count()

    def again():
        attempt = Attempt("shop", f"run{next(numbers)}", STARTED, "dbt")
        job = {"attempt": attempt, "only_changed": True, "profile": Profile(".")}
        return project.start(job=job).result(timeout=90)

    return again


def test_a_profile_of_the_teams_own_is_asked_through_dbt(project, warehouse, with_own_profile):
    project.models(a=f"select * from {SOURCE}", b="select count(*) as n from {{ ref('a') }}")
    assert [built(with_own_profile()), built(with_own_profile())] == [{"a", "b"}, set()]
    warehouse.query("update raw_data.sale set amount = 7")
    assert built(with_own_profile()) == {"a", "b"}


def test_a_scan_that_fails_on_a_nodes_session_holds_up_no_other_node(project, with_own_profile):
    table = {"name": "sale", "config": {"meta": {"change_marker": "max(nonsense)"}}}
    sources = {"sources": [{"name": "raw_data", "tables": [table]}]}
    project.write({"models/sources.yml": json.dumps(sources)})
    project.models(a=f"select * from {SOURCE}", b=f"select * from {SOURCE}", c="select 1 as id")
    statuses = [node.status for _, node in sorted(with_own_profile().nodes.items())]
    assert statuses == ["error", "error", "success"]


def test_a_grant_of_an_end_hook_follows_its_variable(project, warehouse, run, may_read):
    hook = "grant select on all tables in schema dbt to {{ var('bi-user') }}"
    project.write({"dbt_project.yml": json.dumps({"name": "p", "on-run-end": hook})})
    project.models(a="{{ config(materialized='table') }} select 1 as id")
    run(vars={"bi-user": may_read.name, "day": 1})
    assert (built(run(vars={"bi-user": may_read.name, "day": 2})), may_read()) == (set(), True)
    run(vars={"bi-user": "reader"}).check()
    assert not may_read()


def test_a_grant_that_another_models_hook_no_longer_makes_goes(project, run, may_read):
    project.write(settings(**{"on-run-end": "select 1"}))
    hook = f"grant select on all tables in schema dbt to {may_read.name}"
    for start in (f"{{{{ config(post_hook='{hook}') }}}}", ""):
        project.models(a="select 1 as id", b=start + "select * from {{ ref('a') }}")
        run().check()
        assert may_read() == bool(start)


def test_a_function_of_the_teams_in_a_hook_is_never_trusted(project, warehouse, run):
    warehouse.admin("create function public.is_blocked(int) returns boolean return false")
    hook = "delete from {{ this }} where public.is_blocked(id)"
    project.models(a=f"{{{{ config(post_hook='{hook}') }}}} select 1 as id")
    run()
    assert "a function of yours" in run().check().nodes["model.p.a"].reason


def test_a_secret_that_masks_the_overlays_words_holds_up_nothing(project, run):
    project.models(a="select 1 as id")
    env = {"DBT_ENV_SECRET_A": "weirline", "DBT_ENV_SECRET_B": "built"}
    run(start=True, env=env).result(timeout=90).check()
    assert built(run(env=env)) == set()


def test_a_model_whose_jinja_writes_in_a_transaction_is_built(project, warehouse, run):
    helper = "drop table if exists dbt.aid; create table dbt.aid as select {{ var('n') }} as n"
    project.models(a=f"{{% call statement() %}}{helper}{{% endcall %}} select * from dbt.aid")
    for n in (1, 2):
        run(start=True, vars={"n": n}).result(timeout=90).check()
    assert warehouse.query("select n from dbt.a") == [(2,)]


def test_a_hook_that_grants_by_yaml_follows_an_edit_to_it(project, run, may_read):
    hook = f"""{{% if execute and not graph.nodes['model.p.a'].description %}}
        grant select on dbt.a to {may_read.name}; {{% endif %}}
        select {{{{ results[0].adapter_response.rows_affected if results else 0 }}}}"""
    project.write(settings(**{"on-run-end": hook}))
    project.write({"macros/log.sql": "{% macro log(text, info=false) %}{% endmacro %}"})
    project.models(a="select 1 as id")
    run(start=True).result(timeout=90).check()
    assert (built(run()), may_read()) == (set(), True)
    project.write({"models/a.yml": "models: [{name: a, description: Private}]"})
    run().check()
    assert not may_read()


def test_a_foreign_key_that_fell_with_its_parent_is_made_again(project, warehouse, run):
    project.models(a="select 1 as id", b="select id from {{ ref('a') }}")
    # The laptop's warehouse leaves a contract's keys out, so a trigger adds this one to each build.
    warehouse.admin(
        """create function public.link() returns event_trigger security definer language plpgsql as
        $$ begin
          if current_query() like '%"b__dbt_tmp" rename to%' and to_regclass('dbt.key') is null then
            create unique index key on dbt.a (id);
            alter table dbt.b add foreign key (id) references dbt.a (id);
          end if;
        end $$;
        create event trigger link on ddl_command_end when tag in ('ALTER TABLE')
        execute function public.link()"""
    )
    run().check()
    assert built(run()) == set()
    project.models(a="select 2 - 1 as id")
    assert built(run()) == {"a", "b"}
    assert warehouse.admin("select count(*) from pg_constraint where contype = 'f'") == [(1,)]


def test_a_seed_may_have_a_hook_that_creates(project, run):
    hook = "create or replace view {{ this.schema }}.beside as select * from {{ this }}"
    project.write({"dbt_project.yml": json.dumps({"name": "p", "seeds": {"+post-hook": hook}})})
    project.write({"seeds/s.csv": "id\n1\n"})
    run().check()
    assert "may write to other tables" in run().check().nodes["seed.p.s"].reason


def test_a_reason_and_an_error_show_no_secret(project, warehouse, run):
    source = {"name": "s", "schema": "{{ env_var('PLACE') }}", "tables": [{"name": "gone"}]}
    project.write({"models/more.yml": json.dumps({"sources": [source]})})
    project.models(a="-- {{ source('s', 'gone') }}\nselect 1 as id")
    project.models(b="select * from {{ env_var('PLACE') }}.gone")
    nodes = run(env={"PLACE": "Hunter2", "DBT_ENV_SECRET_PLACE": "Hunter2"}).nodes
    assert "it reads *****.gone" in nodes["model.p.a"].reason
    assert '"*****.gone" does not exist' in nodes["model.p.b"].message
    for key in s3.keys(warehouse.bucket, "history/runs/"):
        assert "hunter2" not in str(unpack(s3.get(warehouse.bucket, key)[0])).lower()


def test_looking_at_one_view_waits_for_no_other_that_is_being_replaced(warehouse):
    for name in ("a", "b"):
        warehouse.query(f"create view dbt.{name} as select '{name}'::text as word")
    warehouse.query("set statement_timeout to 3000")
    catalog = Catalog(warehouse.query, ())
    with warehouse.instance.postgres.connect(warehouse.deployment.warehouse.database) as other:
        other.execute("begin; lock table dbt.b")
        before = catalog.describe("dbt.a")
    warehouse.query("create or replace view dbt.a as select 'new'::text as word")
    assert Catalog(warehouse.query, ()).describe("dbt.a").digest != before.digest
