"""What a sync publishes for the monitors, and what they read back."""

from datetime import UTC, datetime

import pytest

from tests.releases.test_bundle import write
from tests.releases.test_orphans import keep_releases
from weirline import config
from weirline.aws import s3
from weirline.errors import BadInput
from weirline.history import monitors
from weirline.history.monitors.layout import Layout, Node, Schedule
from weirline.history.monitors.tuning import KINDS, Tuning
from weirline.operate import workload
from weirline.releases import bundle, layout, monitored, publishing

pytestmark = pytest.mark.slow

SCHEMA = """
sources:
  - name: raw
    database: elsewhere
    schema: Raw_Data
    meta: {monitors: {stale: 2d}}
    tables:
      - name: events
        columns:
          - name: id
            data_tests: [{relationships: {arguments: {to: "source('raw', 'logs')", field: id}}}]
      - {name: logs, identifier: Log, config: {meta: {monitors: off}}}
  - {name: other, tables: [{name: rates}]}
models:
  - name: a
    meta: {monitors: {volume: 3x}}
    columns:
      - name: id
        data_tests: [{relationships: {arguments: {to: "ref('b')", field: id}}}]
exposures:
  - {name: sales, label: Sales board, type: dashboard, owner: {name: x}, depends_on: ["ref('b')"]}
  - {name: feed, type: application, owner: {name: x}, depends_on: ["ref('b')"]}
"""
DAGS = """
from datetime import UTC, datetime, timedelta, timezone
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator, ShortCircuitOperator
from airflow.sdk import DAG, Asset, CronTriggerTimetable
from airflow.timetables import trigger
from weirline.airflow import *
from weirline.airflow.quotes import save_quote

X, Y, Z, RARE = map(Asset, ("x", "y", "z", "rare"))

with DAG("first", schedule=CronTriggerTimetable("0 6 * * *", timezone="Europe/Paris")):
    DbtTaskGroup(select="+b")
    EmptyOperator(task_id="emit", outlets=[X])
    gate = ShortCircuitOperator(task_id="gate", python_callable=bool)
    gate >> EmptyOperator(task_id="gated", outlets=[RARE])
    EmptyOperator(task_id="hooked", outlets=[RARE], pre_execute=print)
with DAG("either", schedule=X | Z):
    DbtRunOperator(task_id="run", outlets=[Y], full_refresh="{{ params.all }}")
with DAG("ring", schedule=[Y]):
    DbtSnapshotOperator(task_id="snapshot", outlets=[Z])
with DAG("both", schedule=[X, Y]):
    DbtBuildOperator(task_id="build", flags="--select c --fail-fast")
with DAG("seldom", schedule=[RARE]):
    DbtBuildOperator(task_id="build", selector="plain")
with DAG("unknown", schedule="@daily", start_date=datetime.now(timezone(timedelta(hours=2)))):
    python = PythonOperator(task_id="python", python_callable=list)
    for number, chosen in enumerate([
        {"select": "{{ params.m }}"}, {"select": "state:modified"}, {"select": python.output},
        {"selector": "changed"}, {"selector": "refers"}, {"selector": "nonesuch"}, {"select": []},
        {"select": "nothing"}, {"select": "bad:method"}, {"flags": "{{ params.f }}"},
        {"dir": "/elsewhere"}, {"exclude": python.output}, {"flags": python.output},
        {"selector": python.output},
    ]):
        DbtBuildOperator(task_id=f"t{number}", **chosen)
    DbtRunOperator.partial(task_id="mapped").expand(select=python.output)
    DbtTaskGroup(selector="changed")
    DbtTestOperator(task_id="test")
with DAG(
    "loads",
    schedule=timedelta(hours=2),
    default_args={"start_date": datetime(2100, 1, 1, tzinfo=UTC)},
    end_date=datetime(2101, 1, 1, tzinfo=UTC),
):
    LoadOperator(task_id="load", table="Rates", fetch=list)
    PythonOperator(task_id="save", python_callable=save_quote)
cron = DAG("old-cron", schedule=trigger.CronTriggerTimetable("0 6 * * *", timezone="Europe/Paris"))
gap = DAG("old-interval", schedule=trigger.DeltaTriggerTimetable(timedelta(hours=1)))
with DAG("manual"):
    DbtBuildOperator(task_id="build")
"""
FILES = {
    "weirline.toml": 'name = "shop"\n[sources.orders]\nfiles = "s3://drops/orders/"\n',
    "dbt/dbt_project.yml": """
name: shop
profile: shop
models: {shop: {quiet: {+meta: {monitors: {nulls: 50%}}}}}
sources: {shop: {other: {+meta: {monitors: {schema: false}}}}}
""",
    "dbt/selectors.yml": """
selectors:
  - {name: plain, definition: a}
  - {name: changed, definition: "state:modified+"}
  - {name: refers, definition: {union: [{method: selector, value: changed}]}}
""",
    "dbt/models/schema.yml": SCHEMA,
    "dbt/models/a.sql": "select id from {{ source('raw', 'events') }}",
    "dbt/models/e.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('a') }}",
    "dbt/models/b.sql": "select * from {{ ref('e') }}",
    "dbt/models/quiet/c.sql": "select 1 as id",
    "dbt/models/off.sql": "{{ config(enabled=false, meta={'monitors': [1]}) }} select 1",
    "dbt/snapshots/past.sql": """{% snapshot past %}
{{ config(unique_key='id', strategy='check', check_cols='all', meta={'monitors': false}) }}
select 1 as id {% endsnapshot %}""",
    "dbt/tests/agree.sql": "select * from {{ ref('b') }}, {{ ref('c') }}",
    "dags/shop.py": DAGS,
}
A, B, C = (f"model.shop.{name}" for name in "abc")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write(tmp_path_factory.mktemp("monitored"), FILES)


@pytest.fixture
def live(root, bucket):
    publishing.sync(bucket, bundle.build(root, "local"))
    return monitored.live(bucket)


def test_each_node_has_its_table_tests_and_exposures(live):
    tests = {id: [test.split(".")[2][:6] for test in n.tests] for id, n in live.nodes.items()}
    assert {id: names for id, names in tests.items() if names} == {
        A: ["relati"],
        B: ["agree"],
        C: ["agree"],
        "source.shop.raw.events": ["source"],
    }
    assert live.nodes["model.shop.e"] == Node("dbt.e", "ephemeral", (A,))
    assert live.nodes["source.shop.raw.logs"].table == "raw_data.log"
    assert live.nodes[B].exposures == ("Sales board", "feed")


def test_a_tuning_comes_from_wherever_dbt_takes_meta(live):
    assert {id: node.tuning for id, node in live.nodes.items() if node.tuning != Tuning()} == {
        A: Tuning(volume=3),
        C: Tuning(nulls=0.5),
        "snapshot.shop.past": Tuning(off=KINDS),
        "source.shop.raw.events": Tuning(stale=2 * 86_400),
        "source.shop.raw.logs": Tuning(off=KINDS),
        "source.shop.other.rates": Tuning(off=("schema",)),
    }


def test_each_dag_has_its_schedule_and_what_it_surely_makes(live):
    paris = (("0 6 * * *", "Europe/Paris"),)
    starts, ends = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2100, 2101))
    loaded = ("load.public.quote", "load.raw_data.rates")
    expected = {
        "first": Schedule(paris, makes=(A, B)),
        "either": Schedule(paris, waits_for=("x", "z"), makes=(A, B, C)),
        "ring": Schedule(paris, waits_for=("y",), makes=("snapshot.shop.past",)),
        "both": Schedule(waits_for=("x", "y"), makes=(C,)),
        "seldom": Schedule(waits_for=("rare",), makes=(A,)),
        "unknown": Schedule((("0 0 * * *", "Etc/GMT-2"),)),
        "loads": Schedule(every=7_200, starts=starts, ends=ends, makes=loaded),
        "old-cron": Schedule(paris),
        "old-interval": Schedule(every=3_600),
        "manual": Schedule(),
        "weirline-load": Schedule(),
    }
    assert {id: live.dags[id] for id in expected} == expected
    assert live.dags["load-orders"].makes == ("load.raw_data.orders",)


def test_the_monitors_own_dag_does_not_wake_the_warehouse(root):
    first = next(dag for dag in bundle.schedules(root, "local") if dag["id"] == "first")
    priced = workload.scheduled([first, first | {"id": monitors.DAG}], config.load(root))
    assert [dag.id for dag in priced] == ["first"]


def test_a_wrong_tuning_refuses_the_sync(root):
    write(root, {"dbt/models/d.sql": "{{ config(meta={'monitors': {'stail': '6h'}}) }} select 1"})
    with pytest.raises(BadInput, match=r"model\.shop\.d.*'stail'. Did you mean stale"):
        bundle.build(root, "local")
    (root / "dbt/models/d.sql").unlink()


def test_an_earlier_release_gives_what_it_has(bucket):
    assert monitored.live(bucket) == Layout()
    keep_releases(bucket, old={"a": ("a", "table")})
    assert monitored.live(bucket) == Layout("old", {"model.p.a": Node("dbt.a", "table")})
    s3.delete(bucket, layout.PREFIX + layout.dags_file("old"))
    assert monitored.live(bucket) == Layout("old")
