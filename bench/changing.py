"""`only_changed` beside a full `dbt build` and Orchestra, as no source, one or all change."""

import json
import random
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import count

from bench import dags, projects, runs
from bench.rig import Failed, Rig
from weirline import shipped, venvs

SOURCES, ROWS, MODELS = 10, 200_000, 200
CHANGED = {"changed-none": 0, "changed-source": 1, "changed-all": SOURCES}
FULL, ORCHESTRA = "bash_operator", "orchestra"
PIN = "bench/requirements/orchestra.txt"
GROUPS = ("customer % 500", "product", "cast(sold_at as date)", "status", "customer % 7 + product")


def generate(seed: int) -> dict[str, str]:
    """For each source a staging view, summaries of it, and marts. Some marts join two sources."""
    draw, each = random.Random(seed), MODELS // SOURCES
    # Orchestra learns of a change from this column alone.
    fresh = {
        "loaded_at_field": "sold_at",
        "freshness": {"warn_after": {"count": 9, "period": "day"}},
    }
    tables = [{"name": f"sale{number}", "config": fresh} for number in range(SOURCES)]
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


def cases(rig: Rig, seed: int, rounds: int) -> dict[str, runs.Results]:
    """They share their cold run, which builds everything."""
    files, draw, days = generate(seed), random.Random(seed), count()
    runs.publish(rig, files, "changed", "DbtBuildOperator", "task_id='dbt', only_changed=True")
    fill(rig, draw)
    orc = venvs.ensure(ORCHESTRA, shipped.pins("dbt") + shipped.path(PIN).read_text())
    stateful = rig.peer_project(ORCHESTRA, files | {dags.ORCHESTRA_STATE: '{"state": {}}'}, orc)
    texts = {
        FULL: dags.bash(FULL, rig.peer_project(FULL, files, venvs.dbt()), "build"),
        ORCHESTRA: dags.orchestra(ORCHESTRA, stateful, orc),
    }

    found = {}
    with rig.peer(venvs.airflow(), texts, dags.PEER_ENVIRONMENT) as peers:
        sides = [rig.ours("changed"), *peers]
        cold = runs.interleave(sides, 0)
        for case, changed in CHANGED.items():
            results = deepcopy(cold)
            runs.take_turns(
                sides, ["steady"] * rounds, results, partial(change, rig, draw, days, changed)
            )
            if len({contents(rig, side.schema) for side in sides}) > 1:
                raise Failed("The sides did not build the same tables.")
            for row, peer in ((case, FULL), (f"{case}-{ORCHESTRA}", ORCHESTRA)):
                found[row] = {name: results[name] for name in (sides[0].name, peer)}
    return found


def change(rig: Rig, draw: random.Random, days: Iterator[int], sources: int) -> None:
    for number in draw.sample(range(SOURCES), sources):
        rig.admin(
            f"update raw_data.sale{number} set amount = amount + 1, "
            f"sold_at = date '2027-01-01' + {next(days)} where id % 1000 = 1"
        )


def contents(rig: Rig, schema: str) -> tuple[object, ...]:
    summaries = (f"{schema}.m{n:04}" for n in range(MODELS) if n % (MODELS // SOURCES))
    digests = (f"(select md5(string_agg(t::text, '' order by id)) from {s} t)" for s in summaries)
    (found,) = rig.admin(f"select {', '.join(digests)}")
    if not all(found):
        raise Failed(f"A table in {schema} is empty.")
    return found


def fill(rig: Rig, draw: random.Random) -> None:
    user = rig.deployment.warehouse.user
    for schema in ("raw_data", "dbt", FULL, ORCHESTRA):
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
