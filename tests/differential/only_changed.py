"""Many steps of one project: `only_changed` on our side, and a full build on stock dbt's."""

import copy
import json
import random
import shutil
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from tests.differential import compare, scenarios, sides
from tests.differential.contents import UNREADABLE, VIEW
from tests.differential.models import SOURCE
from tests.differential.projects import Project

_TABLE = "{{ config(materialized='table') }} "
_OUTSIDE = [
    "create table raw_data.rates as select 1 as id, 0.1::float8 as rate, 'a'::varchar as note",
    "create view raw_data.theirs as select id, rate from raw_data.rates",
]
# Text that the warehouse reads as the time.
NOWS = ("'now()'::timestamp", "'now'::timestamp", "cast('NOW' as timestamp)", "timestamp 'now'")
_KEPT = "grants={'select': ['analyst']}, persist_docs={'relation': true, 'columns': true}"


@dataclass
class WiderProject(Project):
    """With the kinds of input that only a decision to skip can get wrong."""

    now: str | None = None  # one of NOWS

    def files(self):
        column = {"name": "n", "description": "How many."}
        counted = {"name": "counted", "description": "A count.", "columns": [column]}
        files = super().files()
        if self.now:  # Twenty digits are compared as the number of the run that they fall in.
            digits = f"to_char({self.now}, 'YYYYMMDDHH24MISSUS')::varchar(20)"
            files["models/stamped.sql"] = f"{_TABLE}select {digits} as stamp"
        return files | {
            "models/whole.sql": f"select * from {{{{ {SOURCE} }}}}",
            "models/copied.sql": _TABLE + "select * from {{ ref('whole') }}",
            "models/counted.sql": f"{{{{ config(materialized='table', {_KEPT}) }}}} "
            "select count(*) as n from {{ ref('copied') }}",
            "models/counted.yml": json.dumps({"models": [counted]}),
            # With the database's name as an alias, the second source looks like a nested column.
            "models/aliased.sql": f"{_TABLE}select id, x.rate from {{{{ {SOURCE} }}}} "
            "as {{ target.database }} join {{ source('raw_data', 'rates') }} x using (id)",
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
        models = step.run.project.models
        names = ["copied", "counted", "named", *(model.name for model in models)]
        names += [m.name for m in models if m.grants or m.description or m.jinja] * 2
        done = sql.format(table=f"dbt.{draw.choice(names)}")
        step.behind_dbt.append(f"do $$ begin {done}; exception when others then null; end $$")

    return change


def _roll_back(step, draw):
    step.run.project = copy.deepcopy(draw.choice(step.past))


def _run_from_another_dag(step, draw):
    step.run.dag = "other"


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
    "revoke grants": _to_an_output("revoke select on {table} from analyst, auditor"),
    "add a grant": _to_an_output("grant select, insert on {table} to auditor"),
    "overwrite a comment": _to_an_output("comment on table {table} is 'By hand.'"),
    "overwrite a column's comment": _to_an_output("comment on column {table}.n is 'By hand.'"),
    "run from another DAG": _run_from_another_dag,
    "roll back": _roll_back,
}


def differences(ours, stock, folder, seed, steps, tally, through=None):
    """Nothing if they agree after every step. `tally` counts our nodes by their status."""
    draw, today = random.Random(seed), datetime.now(UTC).date()
    (run,) = scenarios.scenario(seed, today, runs=1, through=scenarios.OPERATOR)
    drawn = draw.choices(scenarios.WAYS, [10, 9, 1])[0]  # A task for each model costs the most.
    now = draw.choice([*NOWS, None, None])
    run.project = WiderProject(**vars(run.project) | {"clock": None, "now": now})
    step, story = Step(replace(run, sql=run.sql + _OUTSIDE, faults={}), []), []
    shutil.rmtree(folder, ignore_errors=True)
    ours.reset(only_changed=True)
    stock.reset()
    written = {}
    for number in range(1, steps + 1):
        run = step.run
        scenarios.send(run, through or drawn)
        story.append(f"Step {number}, {run}")
        written = compare.update(folder / "project", written, run.project.files())
        for side in (ours, stock):
            for sql in step.behind_dbt:
                side.database.admin(sql)
        got, right = sides.play(ours, stock, folder / "project", run)
        tally.update(got.nodes.values())
        if wrong := list(_unequal(got, right, ours.tables(), stock.tables())):
            return [*story, *wrong, f"weirline's try {got.tries}: {got.error or 'green'}"]
        step = _next(step, draw)
    return []


def _next(step, draw):
    run = replace(copy.deepcopy(step.run), sql=[], select=None, full_refresh=False, faults={})
    run.dag = "main"
    step = Step(run, [*step.past, step.run.project])
    names = draw.sample([*CHANGES, "roll back", "roll back"], draw.choice([0, 1, 1, 2, 2, 3]))
    for name in names:
        CHANGES[name](step, draw)
    run.change = ", ".join(names) or "no change"
    if draw.random() < 0.12 and (possible := run.project.faults()):
        run.faults = {draw.choice(possible): draw.choice([1, scenarios.ALWAYS])}
    return step


def _unequal(got, right, ours, theirs):
    for id, status in got.nodes.items():
        if status == "unchanged":
            got.nodes[id] = "pass" if id.startswith(("test.", "unit_test.")) else "success"
    yield from compare.outcomes(got, right)
    # Replacing a table drops the views on it, also those that the run does not make again.
    spared = {name for name in ours.keys() - theirs.keys() if ours[name][VIEW]}
    # A late-binding view on one of those can then be read on our side alone.
    broken = {name for name in ours.keys() & theirs.keys() if spared and theirs[name][UNREADABLE]}
    yield from compare.tables(
        {name: ours[name] for name in ours.keys() - spared - broken},
        {name: theirs[name] for name in theirs.keys() - broken},
    )
