{# Stands around each of dbt's own materializations that the project has not replaced. #}
{% macro weirline_build(kind) %}
  {% set name = 'materialization_' ~ kind %}
  {% set build = dbt[name ~ '_redshift'] or dbt[name ~ '_postgres'] or dbt[name ~ '_default'] %}
  {% set order = weirline_order() %}
  {% set built = weirline_build_by_order(kind, build, order) if order else build() %}
  {% if kind == 'view' and model.unique_id not in graph.nodes %}
    {# dbt makes this view beside a model's latest version, and gives it no result. #}
    {% do weirline_tell('pointer', this.identifier) %}
  {% elif kind not in ('test', 'view') and built.relations %}
    {% do weirline_count(kind) %}
  {% endif %}
  {{ return(built) }}
{% endmacro %}


{% macro weirline_build_by_order(kind, build, order) %}
  {% set answer = weirline_ask(order.pipes, 'turn', {
    'sql': sql, 'digest': local_md5(sql or ''), 'empty': flags.EMPTY, 'target': target.name,
    'full_refresh': kind not in ('test', 'snapshot') and should_full_refresh(),
    'stores_failures': kind == 'test' and should_store_failures(),
  }) if order.pipes else {} %}
  {% if order.unchanged or answer.unchanged %}
    {{ return(weirline_unchanged(kind)) }}
  {% endif %}

  {% do adapter.cache_added(this.incorporate(type='table')) if order.exists %}
  {% do weirline_prepare(order) %}
  {% do weirline_prepare(answer) %}
  {# A test runs no hooks by itself. #}
  {% do run_hooks(pre_hooks) if kind == 'test' %}
  {% set built = build() %}
  {% do run_hooks(post_hooks) if kind == 'test' %}
  {% do weirline_ask(order.pipes, 'built') if answer.measure %}
  {{ return(built) }}
{% endmacro %}


{# Pass without doing anything. dbt expects a table of each seed, and a row of each test. #}
{% macro weirline_unchanged(kind) %}
  {% do store_result('agate_table', none) %}
  {% set row = none %}
  {% if kind == 'test' %}
    {# agate would take a plain 0 for false. #}
    {% set passed = {'failures': '0.0', 'should_warn': false, 'should_error': false} %}
    {% set row = load_result('agate_table').table.from_object([passed]) %}
  {% endif %}
  {% do store_raw_result('main', 'unchanged', none, -1, row) %}
  {{ return({'relations': []}) }}
{% endmacro %}


{% macro weirline_prepare(order) %}
  {% for hook in order.before %}
    {% do pre_hooks.append({'sql': hook, 'transaction': true}) %}
  {% endfor %}
  {% for hook in order.after %}
    {% do post_hooks.insert(0, {'sql': hook, 'transaction': true}) %}
  {% endfor %}
  {% for hook in order.last %}
    {% do post_hooks.append({'sql': hook, 'transaction': true}) %}
  {% endfor %}
  {% do store_result('weirline_checks', order.checks) if order.checks %}
  {% if order.readers %}
    {% set grants = config.get('grants') %}
    {% set select = grants | select('in', ['SELECT', 'Select']) | first | default('select') %}
    {% do grants.update({select: (grants.get(select, []) + order.readers) | unique | list}) %}
  {% endif %}
{% endmacro %}


{# A hook. It opens the node's transaction, so these queries see what the node's own will. #}
{% macro weirline_check_inputs() %}
  {% set found = [] %}
  {% do weirline_session() %}
  {% for query in load_result('weirline_checks').response %}
    {% do found.append(weirline_rows(query, in_transaction=true)[0]) %}
  {% endfor %}
  {{ return(weirline_tell('inputs', found)) }}
{% endmacro %}


{# A hook. SYSDATE is the start of the transaction, so it moves only if none is open. #}
{% macro weirline_unless_in_transaction() %}
  {% do weirline_session() %}
  {% set start = weirline_rows('select sysdate', in_transaction=true) %}
  {{ return(weirline_order().unguarded if weirline_rows('select sysdate') != start else '') }}
{% endmacro %}


{# Count a table's rows while its session is open. A hook may have dropped it, or given it away. #}
{% macro weirline_count(kind) %}
  {% set has_hooks = model.config['post-hook'] %}
  {% set written = load_result('main').response.rows_affected %}
  {% if kind in ('table', 'seed') and written is integer and written >= 0 and not has_hooks %}
    {{ return(weirline_tell('count', written)) }}
  {% endif %}
  {% set table = weirline_place_of(this) if weirline_place_of is defined else this %}
  {% set name = dbt.escape_single_quotes(table.schema ~ '.' ~ table.identifier) | lower %}
  {% set readable %}
    select 1 from pg_class as c join pg_namespace as n on n.oid = relnamespace
    where nspname || '.' || relname = '{{ name }}' and has_table_privilege(c.oid, 'select')
  {% endset %}
  {% if not has_hooks or weirline_rows(readable) %}
    {% do weirline_tell('count', weirline_rows('select count(*) from ' ~ table)[0][0] | int) %}
  {% endif %}
{% endmacro %}
