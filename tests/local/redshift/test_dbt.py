"""dbt-redshift, unchanged, with each kind of node and each strategy."""

import json
import subprocess

import pytest
import yaml

from weirline import venvs

EVENTS = "select * from {{ ref('events') }}"
MODELS = {
    "events": "{{ config(materialized='table', event_time='at', dist='id', sort=['at', 'id']) }}"
    "select id, name, at from {{ source('loaded', 'event') }}",
    "late": "{{ config(bind=false) }}" + EVENTS,
    "stored": "{{ config(materialized='materialized_view', sort='at', auto_refresh=var('auto')) }}"
    "select * from {{ source('loaded', 'event') }}",
    "merged": "{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id',"
    " on_schema_change='append_new_columns') }}"
    "select * {% if is_incremental() %}, 1 as added {% endif %} from {{ ref('events') }}",
    "replaced": "{{ config(materialized='incremental', unique_key='id', grants={'select': "
    "['reader']}) }} select id, name::varchar({{ 40 if is_incremental() else 3 }}) as name "
    "from {{ ref('events') }}",
    "batched": "{{ config(materialized='incremental', incremental_strategy='microbatch', "
    "event_time='at', begin='2026-01-01', batch_size='day') }}" + EVENTS,
    "promised": "{{ config(materialized='table', contract={'enforced': true}) }}"
    "select 1 as id, json_parse('[]') as doc from {{ ref('events') }}",
    "listed": "select {{ listagg('name', \"'|'\", 'order by id', 2) }} as names, "
    "{{ datediff('min(at)', 'max(at)', 'hour') }} as hours from {{ ref('events') }}",
}
PROPERTIES = """
sources:
  - name: loaded
    schema: public
    tables:
      - name: event
        config:
          loaded_at_field: at
          freshness: {warn_after: {count: 1, period: day}}
snapshots:
  - name: history
    relation: ref('events')
    config: {unique_key: id, strategy: check, check_cols: all}
models:
  - name: promised
    description: It's "documented" \\ here
    config: {persist_docs: {relation: true}}
    columns:
      - {name: id, data_type: int, constraints: [{type: primary_key}], data_tests: [not_null]}
      - {name: doc, data_type: super}
unit_tests:
  - name: names_are_joined
    model: listed
    given:
      - input: ref('events')
        rows: [{id: 1, name: a, at: 2026-01-01}]
    expect:
      rows: [{hours: 0}]
"""


@pytest.mark.slow
def test_a_project_builds_twice_and_is_documented(warehouse, tmp_path):
    where = warehouse.deployment.warehouse
    profile = {"type": "redshift", "method": "iam_role", "schema": "dbt", "threads": 2}
    profile |= {"host": where.host, "port": where.port, "dbname": where.database}
    profile |= {"user": where.user}
    profile |= {"is_serverless": True, "serverless_work_group": where.identifier}
    files = {f"models/{name}.sql": sql for name, sql in MODELS.items()} | {
        "dbt_project.yml": "{name: p, profile: p, vars: {auto: false}}",
        "profiles.yml": yaml.safe_dump({"p": {"target": "t", "outputs": {"t": profile}}}),
        "models/properties.yml": PROPERTIES,
        "seeds/coins.csv": "id,name,share,listed\n1,比特币,0.25,2026-01-01\n2,,,\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")

    def dbt(*arguments):
        command = [venvs.dbt() / "bin" / "dbt", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr

    period = ["--event-time-start", "2026-01-01", "--event-time-end", "2026-01-03"]
    warehouse.query("create table event (id int, name varchar(40), at timestamp)")
    warehouse.query("insert into event values (1, 'a', '2026-01-01 23:00')")
    dbt("build", *period)
    warehouse.query("update event set name = 'changed'")
    warehouse.query("insert into event values (2, 'b', '2026-01-02 01:00')")
    dbt("build", *period)
    dbt("run", "--select", "stored", "events", "listed", "--vars", "{auto: true}")
    dbt("source", "freshness")
    dbt("docs", "generate", "--no-compile")

    for model in ("late", "stored", "merged", "replaced", "batched"):
        rows = warehouse.query(f"select id, name from dbt.{model} order by id")
        assert rows == [(1, "changed"), (2, "b")], model
    assert warehouse.query("select * from dbt.listed") == [("changed|b", 2)]
    assert warehouse.query("select sum(added) from dbt.merged") == [(2,)]
    assert warehouse.query("select id from dbt.promised") == [(1,), (1,)]
    assert warehouse.query("select count(*), count(dbt_valid_to) from dbt.history") == [(3, 1)]
    assert warehouse.query("select name from dbt.coins order by id") == [("比特币",), (None,)]
    catalog = json.loads((tmp_path / "target/catalog.json").read_text())
    assert warehouse.query("select autorefresh from svv_mv_info") == [("t",)]
    assert catalog["nodes"]["model.p.late"]["metadata"]["type"] == "LATE BINDING VIEW"
    assert catalog["nodes"]["model.p.stored"]["metadata"]["type"] == "MATERIALIZED VIEW"
    promised = catalog["nodes"]["model.p.promised"]
    assert promised["columns"]["doc"]["type"] == "super"
    assert promised["metadata"]["comment"] == 'It\'s "documented" \\ here'
