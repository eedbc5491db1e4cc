"""A generated project. Every relation in it has the columns id, label and n, and one row an id.

A second build of a project changes nothing. So whatever a build does change is an edit's doing.
"""

import json
from dataclasses import dataclass, field

SOURCE, SEED = "events", "fixed"
KINDS = {
    "table": {"materialized": "table"},
    "view": {"materialized": "view"},
    "late": {"materialized": "view", "bind": False},
    "ephemeral": {"materialized": "ephemeral"},
    "keyed": {"materialized": "incremental", "unique_key": "id"},
    "grouped": {"materialized": "table", "unique_key": "label"},  # Masking makes rows share it.
    "watermark": {"materialized": "incremental"},
}
HAVE_ROWS = ("table", "grouped", "keyed", "watermark")
RAW_TABLES = (
    "create table raw_data.events (id int, label varchar(60), n int)",
    "create table raw_data.totals (model varchar(20), total bigint)",
)
# The ways in which a model gets the number that it adds to n.
TERMS = {
    "none": "0",
    "var": "{{ var('step') }}",
    "computed var": "{{ var('st' ~ 'ep') }}",
    "env": "{{ env_var('RATE', '0') }}",
    "macro": "{{ bonus() }}",
    "macro at run time": "{% if execute %}{{ context['bon' ~ 'us']() }}{% else %}0{% endif %}",
    "query": "{{ largest(ref('fixed')) }}",
    "graph": "{{ weight_of('fixed') }}",
    "command": "{{ var('step') if invocation_args_dict.which in ('run', 'build') else 0 }}",
}
HOOKS = {
    "update": ["update {{ this }} set n = case when id = %(id)d then 0 else n /* as is */ end"],
    "macro": ["{{ stamp(this) }}"],
    "var": ["delete from {{ this }} where id = {{ var('step') }}"],
    "grant": ["grant select on {{ this }} to public"],
    "other table": [
        "delete from raw_data.totals where model = '%(name)s'",
        "insert into raw_data.totals select '%(name)s', sum(n) + %(id)d from {{ this }}",
    ],
}
_FIXED_MACROS = """
{% macro masked(column) -%}
  {%- if execute and model.columns[column].config.meta.pii -%} '***'
  {%- else -%} a.{{ column }} {%- endif -%}
{%- endmacro %}
{% macro largest(relation) -%}
  {{ run_query('select max(n) from ' ~ relation)[0][0] if execute else 0 }}
{%- endmacro %}
{% macro weight_of(seed) -%}
  {{ graph.nodes['seed.p.' ~ seed].config.meta.weight if execute else 0 }}
{%- endmacro %}
"""


@dataclass
class Model:
    name: str
    kind: str
    parents: list[str]  # one or two
    joins: bool = True  # Otherwise two parents are united, and each row knows its relation's name.
    factor: int = 1
    term: str = "none"
    least: int = 0  # of the ids that it keeps
    gap: str = " "  # white space inside a string
    indent: str = ""  # white space that means nothing
    pii: bool = False
    is_tested: bool = False
    has_extra_column: bool = False
    is_broken: bool = False
    fails_on_id: int | None = None  # which an incremental model may have taken in long ago
    is_reordered: bool = False
    hook: str | None = None
    hooked_id: int = 1
    description: str = ""
    config: dict = field(default_factory=dict)

    def sql(self):
        first, *others = map(_relation, self.parents)
        rows, n = f"{first} as a", "a.n"
        if others and self.joins:
            rows, n = f"{rows} left join {others[0]} as b on a.id = b.id", "a.n + coalesce(b.n, 0)"
        elif others:
            halves = (
                f"select id, label, n, '{each}' as origin from {each} where id % 2 = {odd}"
                for odd, each in enumerate((first, *others))
            )
            rows = f"({' union all '.join(halves)}) as a"
            n = f'''a.n + case when a.origin like '%"dbt"."{self.parents[0]}"' then 1 else 0 end'''
        columns = [
            "a.id",
            f"cast(right({{{{ masked('label') }}}} || '{self.gap}x', 40) as varchar(60)) as label",
            f"cast((({n}) * {self.factor} + {TERMS[self.term]}) % 1000 as int) as n",
            *(["a.id * 2 as extra"] if self.has_extra_column else []),
            *(["a.no_such_column"] if self.is_broken else []),
        ]
        if self.fails_on_id:
            columns[0] = f"a.id + 0 * (1 / (a.id - {self.fails_on_id})) as id"
        if self.is_reordered:
            columns.reverse()
        sql = f"select {self.indent}{', '.join(columns)}\nfrom {rows} where a.id >= {self.least}"
        if self.kind == "watermark":
            newer = "and a.id > (select coalesce(max(id), 0) from {{ this }})"
            sql += f" {{% if is_incremental() %}} {newer} {{% endif %}}"
        return sql

    def properties(self):
        config = KINDS[self.kind] | self.config
        if self.hook and self.kind in HAVE_ROWS:
            values = {"name": self.name, "id": self.hooked_id}
            config["post_hook"] = [sql % values for sql in HOOKS[self.hook]]
        columns = [
            {"name": "id", "data_tests": ["unique"] if self.is_tested else []},
            {"name": "label", "config": {"meta": {"pii": self.pii}}},
        ]
        described = {"name": self.name, "description": self.description}
        return described | {"config": config, "columns": columns}


@dataclass
class Project:
    seed: dict[int, int]  # n by id
    models: list[Model] = field(default_factory=list)
    weight: int = 1  # in the seed's YAML
    step: int = 1  # the var, in dbt_project.yml
    given_step: int | None = None  # the var, from a DAG file
    rate: int = 0  # the variable RATE
    bonus: int = 1  # what a macro gives
    stamp: int = 1  # what a hook's macro writes
    added_at_end: int | None = None  # by on-run-end, to the seed's total
    snapshotted: str | None = None
    read_by_name: str | None = None  # the table that a model reads with no `ref`
    reads_through_a_view: bool = False  # a late-binding one, which dbt does not build
    models_made: int = 0

    @property
    def env(self):
        return {"RATE": str(self.rate)}

    @property
    def vars(self):
        return json.dumps({} if self.given_step is None else {"step": self.given_step})

    def views_by_hand(self):
        if name := self.reads_through_a_view and self.read_by_name:
            yield f"drop view if exists public.{name}"
            yield f"drop view if exists public.{name}_unshared"
            for view, read in (
                (f"{name}_unshared", f"dbt.{name}"),
                (name, f"public.{name}_unshared"),
            ):
                yield f"create view public.{view} as select * from {read} with no schema binding"
            yield f"grant select on public.{name} to public"

    def files(self):
        properties = {
            "sources": [{"name": "raw_data", "tables": [{"name": SOURCE}]}],
            "seeds": [{"name": SEED, "config": {"meta": {"weight": self.weight}}}],
            "models": [model.properties() for model in self.models],
        }
        settings = {"name": "p", "profile": "p", "vars": {"step": self.step}}
        settings["seeds"] = {"+column_types": {"label": "varchar(60)"}}
        if self.added_at_end:
            settings["on-run-end"] = [
                "delete from raw_data.totals where model = 'run'",
                f"insert into raw_data.totals select 'run', sum(n) + {self.added_at_end} "
                f"from {{{{ target.schema }}}}.{SEED}",
            ]
            if self.added_at_end % 2:
                settings["on-run-end"] = [_by_a_passing_table(self.added_at_end)]
        rows = "".join(f"{id},seed {id},{n}\n" for id, n in self.seed.items())
        stamp = f"update {{{{ table }}}} set n = {self.stamp} where id = 2"
        files = {
            "dbt_project.yml": json.dumps(settings),
            "models/properties.yml": json.dumps(properties),
            f"seeds/{SEED}.csv": f"id,label,n\n{rows}",
            "macros/fixed.sql": _FIXED_MACROS,
            "macros/bonus.sql": f"{{% macro bonus() %}}{self.bonus}{{% endmacro %}}",
            "macros/stamp.sql": f"{{% macro stamp(table) %}}{stamp}{{% endmacro %}}",
        }
        files |= {f"models/{model.name}.sql": model.sql() for model in self.models}
        if self.snapshotted:
            files["snapshots/history.sql"] = (
                "{% snapshot history %}"
                "{{ config(unique_key='id', strategy='check', check_cols=['n']) }}"
                f"select id, n from {_relation(self.snapshotted)} {{% endsnapshot %}}"
            )
        if self.read_by_name:
            schema = "public" if self.reads_through_a_view else "{{ target.schema }}"
            files["models/by_name.sql"] = (
                "{{ config(materialized='table') }}"
                f"select id, label, n from {schema}.{self.read_by_name}"
            )
        return files


def _by_a_passing_table(added):
    return (
        "create table raw_data.next_totals as select * from raw_data.totals where model <> 'run'; "
        f"insert into raw_data.next_totals select 'run', sum(n) + {added} "
        f"from {{{{ target.schema }}}}.{SEED}; delete from raw_data.totals; "
        "insert into raw_data.totals select * from raw_data.next_totals; "
        "drop table if exists raw_data.last_totals; "
        "alter table raw_data.next_totals rename to last_totals"
    )


def _relation(name):
    return "{{ source('raw_data', 'events') }}" if name == SOURCE else f"{{{{ ref('{name}') }}}}"
