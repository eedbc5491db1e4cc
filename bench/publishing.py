"""What `test_first` adds to a run. The peer is weirline without it."""

import json
import random
import time
from dataclasses import replace
from itertools import count

from bench import changing, dags, projects, runs
from bench.rig import Failed, Rig, Side
from weirline.progress import say

WITHOUT = "without"
ROWS, DELTA = 10_000_000, 1000
NAMING = "{% macro generate_schema_name(custom, node) %}{{ var('into', 'dbt') }}{% endmacro %}"
GROWING = """{{ config(materialized='incremental', unique_key='id') }}
select * from raw_data.events
{% if is_incremental() %} where batch > (select max(batch) from {{ this }}) {% endif %}
"""


def changed_all(rig: Rig, seed: int, rounds: int) -> runs.Results:
    """The work of `changed-all`."""
    draw, days = random.Random(seed), count()
    sides = _both(rig, changing.generate(seed), "only_changed=True")
    changing.fill(rig, draw)
    results = runs.interleave(
        sides, rounds, lambda: changing.change(rig, draw, days, changing.SOURCES)
    )
    if len({changing.contents(rig, side.schema) for side in sides}) > 1:
        raise Failed("The sides did not build the same tables.")
    return results


def large_increment(rig: Rig, seed: int, rounds: int) -> runs.Results:
    """Each steady run replaces half of a small batch in a large table, and adds the other half."""
    tests = {
        "models": [{"name": "events", "columns": [{"name": "id", "data_tests": ["not_null"]}]}]
    }
    files = {"models/events.sql": GROWING, "models/events.yml": json.dumps(tests)}
    files["dbt_project.yml"] = f"name: {projects.NAME}\nprofile: {projects.NAME}\n"
    sides, user = _both(rig, files, ""), rig.deployment.warehouse.user
    rig.admin(
        f'drop schema if exists raw_data cascade; create schema raw_data authorization "{user}"; '
        f"create table raw_data.events as select id, 0 as batch, id % {seed + 900} as amount "
        f'from generate_series(1, {ROWS}) as id; alter table raw_data.events owner to "{user}"'
    )
    results, batches = runs.interleave(sides, 0), count(1)

    def change() -> None:
        batch = next(batches)
        ids = f"generate_series({ROWS + (batch - 2) * DELTA // 2 + 1}, {ROWS + batch * DELTA // 2})"
        rig.admin(f"insert into raw_data.events select id, {batch}, 1 from {ids} as id")

    before = _rows_written(rig)
    runs.take_turns(sides, ["steady"] * rounds, results, change)
    written = (_rows_written(rig) - before) // rounds
    say(f"With test_first, a run wrote {written:,} rows for a batch of {DELTA:,}.")
    sums = {tuple(rig.admin(f"select count(*), sum(amount) from {s.schema}.events")) for s in sides}
    if len(sums) > 1 or not DELTA <= written <= 10 * DELTA:
        raise Failed("The sides differ, or test_first has copied more than the batch.")
    return results


def _both(rig: Rig, files: dict[str, str], arguments: str) -> list[Side]:
    given = {"first": "test_first=True", WITHOUT: f"vars={{'into': '{WITHOUT}'}}"}
    texts = {
        f"dags/{id}.py": dags.weirline(id, "DbtBuildOperator", f"task_id='dbt', {own}, {arguments}")
        for id, own in given.items()
    }
    project = files | {"macros/naming.sql": NAMING}
    rig.publish({f"dbt/{path}": text for path, text in project.items()} | texts, 0)
    rig.admin(f"drop schema if exists {WITHOUT}, weirline_candidates_dbt cascade")
    rig.admin("drop table if exists weirline.versions")
    return [rig.ours("first"), replace(rig.ours(WITHOUT), name=WITHOUT, schema=WITHOUT)]


def _rows_written(rig: Rig) -> int:
    """To the live table, its twin and its versions. A session reports its counts as it ends."""
    time.sleep(2)
    ((written,),) = rig.admin(
        "select sum(n_tup_ins + n_tup_upd + n_tup_del) from pg_stat_user_tables "
        "where schemaname in ('dbt', 'weirline_candidates_dbt')"
    )
    return int(written)
