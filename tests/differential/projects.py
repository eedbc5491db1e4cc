"""A generated dbt project. Every relation in it has the columns id, happened and n.

Failures come from outside the project, as real ones do: a statement fails while the table
`raw_data.faults` names it. So a retry runs the very same files with the very same arguments.
"""

import json
from dataclasses import dataclass, field
from datetime import date, timedelta

SOURCE = "source('raw_data', 'events')"
DAYS = 3  # a microbatch model begins this many days ago
START, END = "start", "end"  # the names by which the run's hooks are made to fail

KINDS = {
    "table": {"materialized": "table"},
    "view": {"materialized": "view"},
    "ephemeral": {"materialized": "ephemeral"},
    "keyed": {"materialized": "incremental", "unique_key": "id"},
    "watermark": {"materialized": "incremental"},
    "append": {"materialized": "incremental", "incremental_strategy": "append"},
    "microbatch": {
        "materialized": "incremental",
        "incremental_strategy": "microbatch",
        "event_time": "happened",
        "batch_size": "day",
    },
}
# What a model adds to n. A value reaches it as dbt renders the model, or by way of its config,
# which is settled when the project is parsed.
TERMS = (
    "0",
    "{{ var('step') }}",
    "{{ var('cutoff').day }}",
    "{{ env_var('STEP') }}",
    "{{ env_var('SOMETIMES', 0) }}",
    "{{ own_step() }}",
    "{{ config.get('meta', {}).get('step', 0) }}",
)
SETTINGS = (
    "var('step')",
    "env_var('STEP')",
    "env_var('SOME' ~ 'TIMES', 0)",
    "own_step()",
)
_DIGITS = ".strftime('%Y%m%d%H%M%S%f')"
CLOCKS = (
    f"run_started_at{_DIGITS}",
    f"modules.datetime.datetime.now(){_DIGITS}",
    f"modules['date' ~ 'time'].datetime.today(){_DIGITS}",
    f"context['run_' ~ 'started_at']{_DIGITS}",
    "py_current_timestring()",
    "own_clock()",
)


def trap(name):
    """A statement that divides by zero while the fault `name` is set."""
    return f"select 1 / (1 - count(*)) from raw_data.faults where name = '{name}'"


@dataclass
class Model:
    name: str
    kind: str
    parents: list[str]  # names of nodes, or SOURCE
    term: str = "0"
    setting: str = "0"
    constant: int = 0
    hook: str = "pre_hook"  # where it can be made to fail
    test: str | None = None  # "unique", "warn" or "singular"
    switch: str | None = None  # a condition for its being enabled
    schema: str | None = None

    def faults(self):
        if self.kind == "microbatch":
            own = [f"{self.name}/{ago}" for ago in range(1, DAYS + 1)]
        else:
            own = [] if self.kind == "ephemeral" else [self.name]
        return own + [f"{self.name}_holds"] * (self.test == "singular")

    def files(self, today):
        config = {name: repr(value) for name, value in KINDS[self.kind].items()}
        config["meta"] = f"{{'step': {self.setting}}}"
        total = f"n + {self.constant} + {self.term}"
        if self.kind == "microbatch":
            config["begin"] = repr(str(today - timedelta(DAYS)))
            batch = f"'{self.name}/' || datediff(day, happened, '{today}'::timestamp)::varchar"
            total += f" + 1 / (select 1 - count(*) from raw_data.faults where name = {batch})"
        elif self.kind != "ephemeral":
            config[self.hook] = repr(trap(self.name))
        if self.switch:
            config["enabled"] = self.switch
        if self.schema:
            config["schema"] = repr(self.schema)
        inputs = [name if name == SOURCE else f"ref('{name}')" for name in self.parents]
        rows = " union all ".join(f"select id, happened, n from {{{{ {i} }}}}" for i in inputs)
        sql = (
            f"{{{{ config({', '.join(f'{name}={value}' for name, value in config.items())}) }}}}\n"
            f"select id, happened, ({total})::bigint as n from ({rows}) as given\n"
        )
        if self.kind == "watermark":
            sql += (
                "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
            )
        yield f"models/{self.name}.sql", sql
        if self.test == "singular":
            yield (
                f"tests/{self.name}_holds.sql",
                f"select id from {{{{ ref('{self.name}') }}}}, raw_data.faults "
                f"where name = '{self.name}_holds'",
            )
        elif self.test:  # it fails of itself, once rows have been appended or joined
            test = {"unique": {"config": {"severity": "warn" if self.test == "warn" else "error"}}}
            described = {"name": self.name, "columns": [{"name": "id", "data_tests": [test]}]}
            yield f"models/{self.name}.yml", json.dumps({"models": [described]})


@dataclass
class Project:
    today: date
    models: list[Model] = field(default_factory=list)
    seed: list[int] | None = None  # the seed's values of n
    snapshot: str | None = None  # its strategy
    package: int | None = None  # what the package's macro returns
    own_step: int = 1
    clock: tuple[str, str] | None = None  # how the clock is read, and the config that it reaches
    start: str | None = None  # "check", or the model whose newest day the start hook deletes
    end: str | None = None  # "check" or "results"

    def faults(self):
        hooks = [START] * bool(self.start) + [END] * bool(self.end)
        return [name for model in self.models for name in model.faults()] + hooks

    def files(self):
        """By their paths from the project's folder."""
        events = {"name": "events", "config": {"event_time": "happened"}}
        files = {
            "dbt_project.yml": json.dumps(
                {
                    "name": "p",
                    "profile": "p",
                    "on-run-start": self._start_hooks(),
                    "on-run-end": self._end_hooks(),
                }
            ),
            "models/sources.yml": json.dumps(
                {"sources": [{"name": "raw_data", "tables": [events]}]}
            ),
            "macros/own.sql": _MACROS
            % (f"{self.own_step} + common.step()" if self.package else self.own_step),
        }
        for model in self.models:
            files.update(model.files(self.today))
        if self.seed:
            rows = (f"{100 + id},2024-01-01 12:00:00,{n}\n" for id, n in enumerate(self.seed))
            files["seeds/fixed.csv"] = "id,happened,n\n" + "".join(rows)
        if self.snapshot:
            config = {"unique_key": "id", "strategy": self.snapshot}
            config |= (
                {"check_cols": ["n"]} if self.snapshot == "check" else {"updated_at": "changed"}
            )
            snapshot = {"name": "history", "relation": SOURCE, "config": config}
            files["snapshots/history.yml"] = json.dumps({"snapshots": [snapshot]})
        if self.package:
            files |= {
                "packages.yml": "packages: [{local: ../common}]",
                "../common/dbt_project.yml": "name: common",
                "../common/macros/step.sql": (
                    f"{{% macro step() %}}{{{{ return({self.package}) }}}}{{% endmacro %}}"
                ),
                "../common/models/shared.sql": (
                    "select 200 id, '2024-01-01'::timestamp happened, {{ common.step() }} n"
                ),
            }
        if self.clock:
            reading, place = self.clock
            value = f"'archive_' ~ {reading}" if place == "alias" else f"{{'at': {reading}}}"
            files["models/archive.sql"] = (
                f"{{{{ config(materialized='table', {place}={value}) }}}}\n"
                "select '{{ config.get('meta', {}).get('at') }}'::varchar as parsed"
            )
        return files

    def _start_hooks(self):
        if self.start in (None, "check"):
            return [trap(START)] if self.start else []
        return [
            trap(START),
            f"{{{{ delete_since('{self.start}', '{self.today - timedelta(1)}') }}}}",
        ]

    def _end_hooks(self):
        return {None: [], "check": [trap(END)], "results": [trap(END), "{{ note(results) }}"]}[
            self.end
        ]


# Both hooks may run twice with no harm, as they must under `dbt retry`.
_MACROS = """
{%% macro own_step() %%}{{ return(%s) }}{%% endmacro %%}

{%% macro own_clock() %%}{{ return(dbt.py_current_timestring()) }}{%% endmacro %%}

{%% macro delete_since(name, day) %%}
  {%% if execute and adapter.get_relation(target.database, target.schema, name) %%}
    delete from {{ target.schema }}.{{ name }} where happened >= '{{ day }}'
  {%% endif %%}
{%% endmacro %%}

{%% macro note(results) %%}
  {%% for result in results if result.status == 'success' and result.node.name[0] == 'm' %%}
    delete from raw_data.built where name = '{{ result.node.name }}';
    insert into raw_data.built values ('{{ result.node.name }}');
  {%% endfor %%}
{%% endmacro %%}
"""
