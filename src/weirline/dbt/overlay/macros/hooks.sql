{# What a start or end hook sends in place of its own SQL, or none if it runs as it was written. #}
{% macro weirline_hook() %}
  {% if not execute %}
    {{ return(none) }}
  {% endif %}
  {% set order = weirline_order() %}
  {% if order.passing is defined %}
    {% set statuses = results | map(attribute='status') | map('string') | list %}
    {% if statuses | reject('in', order.passing) | list or (order.has_nodes and not statuses) %}
      {{ return(weirline_tell('waits')) }}
    {% endif %}
  {% endif %}
  {% if order.skip %}
    {{ return('') }}
  {% endif %}

  {% do weirline_session() %}
  {% do weirline_add_earlier_results() if order.has_earlier_results %}
  {% do context.update(invocation_id=order.invocation) if order.invocation %}
  {% set sql = weirline_harmless(render(order.code), order) if order.code else none %}
  {{ return(weirline_redirected(sql) if sql and weirline_redirected is defined else sql) }}
{% endmacro %}


{# So that the end hooks see the whole run, also the nodes that ended before this call of dbt. #}
{% macro weirline_add_earlier_results() %}
  {% set own = [] %}
  {% for result in results if not weirline_order(result.node.unique_id).result %}
    {% do own.append(result) %}
  {% endfor %}
  {% do results.clear() %}
  {% do results.extend(own) %}
  {% for id, node in graph.nodes.items() %}
    {% set order = weirline_order(id) %}
    {% if order.result %}
      {% set is_refable = node.resource_type in ('model', 'seed', 'snapshot') %}
      {% set is_relational = is_refable or node.config.store_failures or flags.STORE_FAILURES %}
      {% set kinds = {'is_refable': is_refable, 'is_relational': is_relational} %}
      {% set result = dict(order.result, node=node, timing=[]) %}
      {% set whole = dict(node, identifier=node.alias, to_dict=node.copy, **kinds) %}
      {% do results.append(dict(result, node=whole, to_dict=result.copy)) %}
      {% do selected_resources.append(id) if id not in selected_resources %}
      {% set is_new = (node.database, node.schema) not in database_schemas %}
      {% if order.has_passed and is_relational and is_new %}
        {% do database_schemas.append((node.database, node.schema)) %}
        {% do schemas.append(node.schema) if node.schema not in schemas %}
      {% endif %}
    {% endif %}
  {% endfor %}
{% endmacro %}
