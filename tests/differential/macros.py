"""The Jinja of a generated project: its macros, its models' hooks and its materializations."""

GRANTEES = ("analyst", "auditor")  # the warehouse's users to whom a project grants

# Each is a post-hook, and leaves the same whether its model is built once or twice.
HOOKS = {
    "grant": "{{ let_read(this) }}",
    "run_query": "{{ count_rows(this) }}",
    "load_result": "{% if load_result('main') %}{{ leave_note(this, 1) }}{% endif %}",
    "adapter": "{{ keep_copy(this) }}",
    # Only for a table, which each build makes anew. It shows a hook whose Jinja has run twice.
    "own rows": "{% do run_query('update ' ~ this ~ ' set n = n + 1') if execute %}",
}

# `delete_since` and `note` are the run's hooks. They may run twice, as they must under `dbt retry`.
MACROS = """
{% macro own_clock() %}{{ return(dbt.py_current_timestring()) }}{% endmacro %}

{% macro delete_since(name, day) %}
  {% if execute and adapter.get_relation(target.database, target.schema, name) %}
    delete from {{ target.schema }}.{{ name }} where happened >= '{{ day }}'
  {% endif %}
{% endmacro %}

{% macro note(results) %}
  {% for result in results if result.status == 'success' and result.node.name[0] == 'm' %}
    delete from raw_data.built where name = '{{ result.node.name }}';
    insert into raw_data.built values ('{{ result.node.name }}');
  {% endfor %}
{% endmacro %}
"""

OPEN_AUDIT = "insert into raw_data.audit values ('{{ invocation_id }}')"
CLOSE_AUDIT = "update raw_data.audit set id = 'done' where id = '{{ invocation_id }}'"
GRANT_BY_VAR = (
    "grant select on all tables in schema dbt to {{ 'analyst' if var('step') % 2 else 'auditor' }}"
)
NAMING = """
{# {% macro generate_alias_name(custom, node) %}old{% endmacro %} #}
{% macro generate_schema_name(custom, node) %}{{ custom or target.schema }}{% endmacro %}
"""

HOOK_MACROS = """
{% macro let_read(relation) %}grant select on {{ relation }} to auditor{% endmacro %}

{% macro beside(relation, suffix) %}
  {{ return(relation.incorporate(type='table', path={'identifier': relation.name ~ suffix})) }}
{% endmacro %}

{% macro leave_note(relation, number) %}
  drop table if exists {{ beside(relation, '_note') }};
  create table {{ beside(relation, '_note') }} as select {{ number }} as noted
{% endmacro %}

{% macro count_rows(relation) %}
  {% if execute %}
    {{ leave_note(relation, run_query('select count(*) from ' ~ relation)[0][0]) }}
  {% endif %}
{% endmacro %}

{% macro keep_copy(relation) %}
  {% if execute %}
    {% set fresh, kept = beside(relation, '_fresh'), beside(relation, '_copy') %}
    {% do run_query('create table ' ~ fresh ~ ' as select * from ' ~ relation) %}
    {% do run_query('drop table if exists ' ~ kept) %}
    {% do adapter.cache_dropped(kept) %}
    {% do adapter.rename_relation(fresh, kept) %}
  {% endif %}
{% endmacro %}
"""

_BUILD_A_TABLE = """
  {% set wanted = this.incorporate(type='table') %}
  {% set fresh = make_intermediate_relation(wanted) %}
  {{ run_hooks(pre_hooks) }}
  {% call statement('main') %}{{ get_create_table_as_sql(false, fresh, sql) }}{% endcall %}
  {% set old = load_cached_relation(this) %}
  {% set aside = make_backup_relation(wanted, old.type) if old else none %}
  {% if old %}{% do adapter.rename_relation(old, aside) %}{% endif %}
  {% do adapter.rename_relation(fresh, wanted) %}
  {% do run_query('comment on table ' ~ wanted ~ " is 'The project made this.'") %}
  {{ run_hooks(post_hooks) }}
  {% do apply_grants(wanted, config.get('grants'), should_revoke=false) %}
  {% do persist_docs(wanted, model) %}
  {% do adapter.commit() %}
  {% do drop_relation_if_exists(aside) %}
  {{ return({'relations': [wanted]}) }}
"""


def materialization(name, adapter="default"):
    """It builds a table much as dbt does, and leaves a comment that shows who built it."""
    whose = "default" if adapter == "default" else f"adapter='{adapter}'"
    return f"{{% materialization {name}, {whose} %}}{_BUILD_A_TABLE}{{% endmaterialization %}}"
