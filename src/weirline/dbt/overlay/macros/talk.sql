{# The order for a node, by default the one in hand. orders.py says what it can hold. #}
{% macro weirline_order(id=none) %}
  {{ return(fromjson(env_var('WEIRLINE_ORDER_' ~ local_md5(id or model.unique_id), '{}'))) }}
{% endmacro %}


{% macro weirline_tell(subject, facts=none) %}
  {% do builtins.log('@weirline ' ~ tojson([subject, model.unique_id, facts])) %}
  {{ return('') }}
{% endmacro %}


{# The rows of a query, each value as text. #}
{% macro weirline_rows(query, in_transaction=false) %}
  {% set rows = [] %}
  {% for row in adapter.execute(query, auto_begin=in_transaction, fetch=true)[1] %}
    {% do rows.append(row | map('string') | list) %}
  {% endfor %}
  {{ return(rows) }}
{% endmacro %}


{#
  Tell the engine something, and wait for its answer in a named pipe. It may first ask for the rows
  of some queries. An agate table is the one thing in dbt's Jinja that can read a file.
#}
{% macro weirline_ask(pipes, subject, facts=none) %}
  {% do store_result('weirline_table', none) %}
  {% set table = load_result('weirline_table').table %}
  {% if table.from_csv is undefined %}
    {{ return({}) }}
  {% endif %}
  {% do weirline_tell(subject, facts) %}
  {% for _ in range(100000) %}
    {% set read = table.from_csv(pipes ~ local_md5(model.unique_id), field_size_limit=2**30) %}
    {% set answer = fromjson(read.column_names[0]) %}
    {% if 'query' not in answer %}
      {{ return(answer) }}
    {% endif %}
    {% do weirline_tell('rows', weirline_rows(answer.query)) %}
  {% endfor %}
{% endmacro %}


{# Name the session once for each node, so that its queries can be ended if dbt cannot end them. #}
{% macro weirline_session() %}
  {% if not load_result('weirline_session') %}
    {% set id = weirline_rows('select pg_backend_pid()')[0][0] %}
    {% do weirline_tell('session', [id, target.host ~ ':' ~ target.port]) %}
  {% endif %}
  {% do store_result('weirline_session', none) %}
{% endmacro %}


{# For a hook that has run before: its statement if that is harmless, or else one that is. #}
{% macro weirline_harmless(statement, order) %}
  {% set may_run = not order.harmless or modules.re.match(order.harmless, statement) %}
  {{ return(statement if may_run else 'select 1 where false') }}
{% endmacro %}
