"""A model of a generated project, with its tests and its YAML."""

import json
from dataclasses import dataclass
from datetime import timedelta

from tests.differential import macros

SOURCE = "source('raw_data', 'events')"
DAYS = 3  # a microbatch model begins this many days ago

KINDS = {
    "table": {"materialized": "table"},
    "view": {"materialized": "view"},
    "late": {"materialized": "view", "bind": False},
    "own": {"materialized": "rebuilt"},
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
    jinja: str | None = None  # which of macros.HOOKS it has
    spaces: int = 1  # how many there are within a string in its SQL
    clears: bool = False  # If it appends, rendering it deletes a row that it will add again.
    # The rest is in its YAML.
    bonus: int = 0  # a value in its `meta`, which its SQL reads
    contract: str | None = None  # the type that it promises for n, which is a bigint
    unit_test: str | None = None  # "passes" or "fails"
    grants: list[str] | None = None
    description: str | None = None  # it is kept as comments

    def faults(self):
        if self.kind == "microbatch":
            own = [f"{self.name}/{ago}" for ago in range(1, DAYS + 1)]
        else:
            own = [] if self.kind == "ephemeral" else [self.name]
        return own + [f"{self.name}_holds"] * (self.test == "singular")

    @property
    def inputs(self):
        return [name if name == SOURCE else f"ref('{name}')" for name in self.parents]

    def files(self, today):
        config = {name: repr(value) for name, value in KINDS[self.kind].items()}
        config["meta"] = f"{{'step': {self.setting}}}"
        total = f"n + {self.constant} + {self.term} + strpos('a{' ' * self.spaces}b', 'b')"
        total += " + {{ config.get('meta', {}).get('bonus', 0) }}"
        if self.kind == "microbatch":
            config["begin"] = repr(str(today - timedelta(DAYS)))
            batch = f"'{self.name}/' || datediff(day, happened, '{today}'::timestamp)::varchar"
            total += f" + 1 / (select 1 - count(*) from raw_data.faults where name = {batch})"
        elif self.kind != "ephemeral":
            config |= {when: repr(hooks) for when, hooks in self._hooks().items() if hooks}
        if self.switch:
            config["enabled"] = self.switch
        if self.schema:
            config["schema"] = repr(self.schema)
        rows = " union all ".join(f"select id, happened, n from {{{{ {i} }}}}" for i in self.inputs)
        sql = (
            f"{{{{ config({', '.join(f'{name}={value}' for name, value in config.items())}) }}}}\n"
            f"select id, happened, ({total})::bigint as n from ({rows}) as given\n"
        )
        if self.kind == "append" and self.clears:
            sql += "{% do run_query('delete from ' ~ this ~ ' where id = 0') if is_incremental() %}"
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
        yield f"models/{self.name}.yml", json.dumps(self._properties())

    def _hooks(self):
        hooks = {"pre_hook": [], "post_hook": []}
        hooks[self.hook].append(trap(self.name))
        if self.jinja and (self.jinja != "own rows" or self.kind in ("table", "own")):
            hooks["post_hook"].append(macros.HOOKS[self.jinja])
        return hooks

    def _properties(self):
        id, happened, n = columns = [{"name": name} for name in ("id", "happened", "n")]
        config = {"meta": {"bonus": self.bonus}}
        model = {"name": self.name, "config": config, "columns": columns}
        if self.test in ("unique", "warn"):  # it fails of itself, once rows are appended or joined
            severity = "warn" if self.test == "warn" else "error"
            id["data_tests"] = [{"unique": {"config": {"severity": severity}}}]
        if self.grants is not None:
            config["grants"] = {"select": self.grants}
        if self.description:
            config["persist_docs"] = {"relation": True, "columns": True}
            model["description"], n["description"] = self.description, f"n: {self.description}"
        if self.kind in ("ephemeral", "microbatch"):
            return {"models": [model]}
        if self.contract:
            config |= {"contract": {"enforced": True}, "on_schema_change": "fail"}
            id |= {"data_type": "integer", "constraints": [{"type": "not_null"}]}
            happened["data_type"], n["data_type"] = "timestamp", self.contract
        if self.unit_test and not self.switch:
            return {"models": [model], "unit_tests": [self._unit_test()]}
        return {"models": [model]}

    def _unit_test(self):
        row = "select 1 as id, '2024-01-01'::timestamp as happened, 1 as n"
        return {
            "name": "keeps_ids",
            "model": self.name,
            "overrides": {"macros": {"is_incremental": False}},
            "given": [{"input": each, "format": "sql", "rows": row} for each in self.inputs],
            "expect": {"rows": [{"id": 1 if self.unit_test == "passes" else 2}] * len(self.inputs)},
        }
