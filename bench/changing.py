"""`only_changed` beside a full `dbt build`, when no source, one or all have changed."""

import json
import random

from bench import dags, meter, projects, runs
from bench.rig import Failed, Rig
from weirline import venvs

SOURCES, ROWS, MODELS = 10, 200_000, 200
GROUPS = ("customer % 500", "product", "cast(sold_at as date)", "status", "customer % 7 + product")


def generate(seed: int) -> dict[str, str]:
    """For each source a staging view, summaries of it, and marts. Some marts join two sources."""
    draw, each = random.Random(seed), MODELS // SOURCES
    tables = [{"name": f"sale{number}"} for number in range(SOURCES)]
    files = {
        "dbt_project.yml": f"name: {projects.NAME}\nprofile: {projects.NAME}\n",
        "models/sources.yml": json.dumps({"sources": [{"name": "raw_data", "tables": tables}]}),
    }
    for number in range(MODELS):
        source, place = divmod(number, each)
        first = source * each
        if place == 0:
            kind = "view"
            sql = f"select * from {{{{ source('raw_data', 'sale{source}') }}}} where amount > 0"
        elif place <= each // 2:
            kind = "table"
            sql = (
                "select dense_rank() over (order by grouping_key) as id, amount from ("
                f"select {draw.choice(GROUPS)} as grouping_key, sum(amount) as amount "
                f"from {{{{ ref('m{first:04}') }}}} where id % {draw.randint(20, 90)} <> 0 "
                "group by 1) as summed"
            )
        else:
            kind, other = "table", draw.randrange(source + 1) * each if place % 4 == 0 else first
            parents = [f"m{start + draw.randint(1, each // 2):04}" for start in (first, other)]
            sql = projects.joined(list(dict.fromkeys(parents)), draw)
        files[f"models/m{number:04}.sql"] = f"{{{{ config(materialized='{kind}') }}}}\n{sql}"
    return files


def case(rig: Rig, seed: int, rounds: int, *, changed: int) -> dict[str, meter.Series]:
    files, draw, name = generate(seed), random.Random(seed), "bash_operator"
    runs.publish(rig, files, "changed", "DbtBuildOperator", "task_id='dbt', only_changed=True")
    user = rig.deployment.warehouse.user
    for schema in ("raw_data", "dbt", name):
        rig.admin(
            f'drop schema if exists {schema} cascade; create schema {schema} authorization "{user}"'
        )
    for number in range(SOURCES):
        rig.admin(
            f"""select setseed({draw.random()}); create table raw_data.sale{number} as
            select id, (random() * 20000)::int as customer, (random() * 300)::int as product,
                timestamp '2026-01-01' + (random() * 3e7)::int * interval '1 second' as sold_at,
                ('status ' || id % 5)::varchar(20) as status,
                (random() * 500)::numeric(12, 2) as amount
            from generate_series(1, {ROWS}) as id;
            alter table raw_data.sale{number} owner to "{user}"; analyze raw_data.sale{number}"""
        )

    def change() -> None:
        for number in draw.sample(range(SOURCES), changed):
            rig.admin(f"update raw_data.sale{number} set amount = amount + 1 where id % 1000 = 1")

    text = dags.bash(name, rig.peer_project(name, files, venvs.dbt()), "build")
    with rig.peer(venvs.airflow(), {name: text}, dags.PEER_ENVIRONMENT) as peers:
        sides = [rig.ours("changed"), *peers]
        results = runs.interleave(sides, rounds, change)
    summaries = [n for n in range(MODELS) if n % (MODELS // SOURCES)]
    ours, theirs = (
        [rig.admin(f"select * from {side.schema}.m{n:04} order by id") for n in summaries]
        for side in sides
    )
    if ours != theirs or not all(ours):
        raise Failed("The sides did not build the same tables.")
    return results
