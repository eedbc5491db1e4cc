"""Many steps of one project: `only_changed` on our side, and a full build on stock dbt's."""

import copy
import random
import shutil
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from tests.differential import compare, scenarios
from tests.differential.projects import SOURCE, Project

_TABLE = "{{ config(materialized='table') }} "
_OUTSIDE = [
    "create table raw_data.rates as select 1 as id, 0.1::float8 as rate, 'a'::varchar as note",
    "create view raw_data.theirs as select id, rate from raw_data.rates",
]


class WiderProject(Project):
    """With the kinds of input that only a decision to skip can get wrong."""

    def files(self):
        return super().files() | {
            "models/whole.sql": f"select * from {{{{ {SOURCE} }}}}",
            "models/copied.sql": _TABLE + "select * from {{ ref('whole') }}",
            "models/counted.sql": _TABLE + "select count(*) as n from {{ ref('copied') }}",
            "models/named.sql": _TABLE + "select * from raw_data.theirs, {{ ref('counted') }}",
        }


@dataclass
class Step:
    run: scenarios.Run
    past: list[Project]
    behind_dbt: list[str] = field(default_factory=list)  # what the admin does to dbt's own tables


def _in_the_source(sql):
    def change(step, draw):
        step.run.sql.append(sql.format(n=draw.randrange(10**6)))

    return change


def _to_an_output(sql):
    def change(step, draw):
        names = ["copied", "counted", "named", *(model.name for model in step.run.project.models)]
        done = sql.format(table=f"dbt.{draw.choice(names)}")
        step.behind_dbt.append(f"do $$ begin {done}; exception when others then null; end $$")

    return change


def _roll_back(step, draw):
    step.run.project = copy.deepcopy(draw.choice(step.past))


def _as_for_any_run(change):
    return lambda step, draw: change(step.run, draw)


CHANGES = {
    **{change.__name__: _as_for_any_run(change) for change in scenarios.CHANGES},
    "swap two values": _in_the_source(
        "update raw_data.events set n = case id when 0 then (select max(n) from raw_data.events "
        "where id = 1) else (select max(n) from raw_data.events where id = 0) end where id < 2"
    ),
    "add a late row": _in_the_source(
        "insert into raw_data.events (id, happened, n, changed) "
        "values (-{n}, '2020-01-01', 1, '2020-01-01')"
    ),
    "add a column": _in_the_source("alter table raw_data.rates add column c{n} int"),
    "add equal rows": _in_the_source("insert into raw_data.rates (id, rate) values (2, 2), (2, 2)"),
    "nudge a float": _in_the_source("update raw_data.rates set rate = rate * 1.0000000000000004"),
    "redefine a view": _in_the_source(
        "create or replace view raw_data.theirs as select id + {n} as id, rate from raw_data.rates"
    ),
    "drop a table": _to_an_output("drop table {table} cascade"),
    "drop a view": _to_an_output("drop view dbt.whole cascade"),
    "edit a table's rows": _to_an_output("update {table} set n = n + 5"),
    "empty a table": _to_an_output("delete from {table}"),
    "widen a table": _to_an_output("alter table {table} add column stray int"),
    "roll back": _roll_back,
}


def differences(ours, stock, folder, seed, steps, tally):
    """Nothing if they agree after every step. `tally` counts our nodes by their status."""
    draw = random.Random(seed)
    (run,) = scenarios.scenario(seed, datetime.now(UTC).date(), runs=1)
    run.project = WiderProject(**vars(run.project) | {"clock": None})
    step, story = Step(replace(run, sql=run.sql + _OUTSIDE, faults={}), []), []
    shutil.rmtree(folder, ignore_errors=True)
    ours.reset(only_changed=True)
    stock.reset(partial_parse=True)
    written = {}
    for _ in range(steps):
        run = step.run
        story.append(f"{run.change}; faults: {run.faults}")
        written = compare.update(folder / "project", written, run.project.files())
        for side in (ours, stock):
            for sql in step.behind_dbt:
                side.database.admin(sql)
        got, right = ours.play(folder / "project", run), stock.play(folder / "project", run)
        tally.update(got.nodes.values())
        if wrong := list(_unequal(got, right, ours.tables(), stock.tables())):
            (folder / "weirline.log").write_text("\n".join(ours.log))
            return [*story, *wrong]
        step = _next(step, draw)
    return []


def _next(step, draw):
    run = replace(copy.deepcopy(step.run), sql=[], select=None, full_refresh=False, faults={})
    step = Step(run, [*step.past, step.run.project])
    names = draw.sample(list(CHANGES), draw.choice([0, 1, 1, 1, 2]))
    for name in names:
        CHANGES[name](step, draw)
    run.change = ", ".join(names) or "no change"
    if draw.random() < 0.12 and (possible := run.project.faults()):
        run.faults = {draw.choice(possible): draw.choice([1, scenarios.ALWAYS])}
    return step


def _unequal(got, right, ours, theirs):
    for id, status in got.nodes.items():
        if status == "unchanged":
            got.nodes[id] = "pass" if id.startswith("test.") else "success"
    yield from compare.outcomes(got, right)
    # Replacing a table drops the views on it, also those that the run does not make again.
    spared = {name for name in ours.keys() - theirs.keys() if ours[name]["kind v"]}
    yield from compare.tables({name: ours[name] for name in ours.keys() - spared}, theirs)
