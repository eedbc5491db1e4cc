{# With `test_first`, SQL that names a node's relation is sent to its candidate instead. #}
{% macro weirline_redirected(sql) %}
  {% set patterns = weirline_order('candidates') if execute else {} %}
  {% if not patterns %}
    {{ return(sql) }}
  {% endif %}
  {% set re = modules.re %}
  {# UNLOAD has its query in a string. #}
  {% set pattern = patterns.in_text_too if re.match('(?i)\\s*unload\\b', sql) else patterns.names %}
  {% set own = (model.schema ~ '.' ~ model.alias) | lower if model.alias else none %}
  {% set text = namespace(pieces=[], at=0) %}
  {% for found in re.finditer(pattern, sql) if found.group('schema') %}
    {% set name = (found.group('quoted') or found.group('bare')) | lower %}
    {% set live = found.group('schema') | lower ~ '.' ~ name %}
    {% set is_written = found.group('writes') and live == own %}
    {% set candidate = weirline_candidate(live, is_written) %}
    {% if candidate %}
      {% set place = '"' ~ candidate ~ '"."' ~ name ~ '"' %}
      {% do text.pieces.extend([sql[text.at:found.start()], found.group('writes') or '', place]) %}
      {% set text.at = found.end() %}
      {% do weirline_is_built(live) if found.group('makes') %}
    {% endif %}
  {% endfor %}
  {% set sent = text.pieces | join ~ sql[text.at:] %}
  {% for found in re.finditer(patterns.outside, sent) %}
    {% if found.group('view') and text.pieces %}
      {% do exceptions.raise_compiler_error(
        'With test_first, a model cannot make a second view of a table that is yet to be tested. '
        ~ 'Make that view a model.') %}
    {% elif found.group('new_name') %}
      {% do weirline_check_new_name((model.schema ~ '.' ~ found.group('new_name')) | lower) %}
    {% endif %}
  {% endfor %}
  {{ return(weirline_granted_on_candidates_too(sent)) }}
{% endmacro %}


{# For a table that lies among the live ones. #}
{% macro weirline_check_new_name(live) %}
  {% if weirline_order('candidate ' ~ live) %}
    {% do exceptions.raise_compiler_error(
      'With test_first, a table that is renamed to ' ~ live ~ ' would be live before its tests. '
      ~ 'Build it as ' ~ live ~ '__dbt_tmp, which is kept among the candidates.') %}
  {% endif %}
{% endmacro %}


{# A grant on all the tables of a schema must reach those that are about to be published in it. #}
{% macro weirline_granted_on_candidates_too(sql) %}
  {% set in_schemas = '(?is)\\ball\\s+tables\\s+in\\s+schema\\s+([^;\']+?)(?=\\s+(?:to|from)\\b)' %}
  {% set text = namespace(sql=sql) %}
  {% for found in modules.re.finditer(in_schemas, sql) | list | reverse %}
    {% for schema in found.group(1).split(',') %}
      {% set order = weirline_order('candidates of ' ~ schema.split('.')[-1].strip().strip('"') | lower) %}
      {% if order %}
        {% set text.sql = text.sql[:found.end()] ~ ', "' ~ order.candidate ~ '"' ~ text.sql[found.end():] %}
      {% endif %}
    {% endfor %}
  {% endfor %}
  {{ return(text.sql) }}
{% endmacro %}


{# The schema in which a relation is to be found, or none if that is its live one. #}
{% macro weirline_candidate(live, is_written=false) %}
  {% set model_name = modules.re.sub('__dbt_(tmp|backup)\\w*$', '', live) %}
  {% set order = weirline_order('candidate ' ~ model_name) %}
  {% set is_there = order.is_there or model_name in graph.get('weirline_built', {}) %}
  {{ return(order.candidate if order and (is_there or is_written or model_name != live) else none) }}
{% endmacro %}


{# `graph` is the one thing that all of a call's nodes share. #}
{% macro weirline_is_built(live) %}
  {% if weirline_order('candidate ' ~ live) %}
    {% do graph.setdefault('weirline_built', {}).update({live: true}) %}
    {% do weirline_tell('candidate', weirline_order('candidate ' ~ live).number) %}
  {% endif %}
{% endmacro %}


{% macro weirline_title(relation) %}
  {{ return((relation.schema ~ '.' ~ relation.identifier) | lower) }}
{% endmacro %}


{% macro weirline_place_of(relation, is_written=false) %}
  {% set schema = execute and weirline_candidate(weirline_title(relation), is_written) %}
  {{ return(relation.incorporate(path={'schema': schema}) if schema else relation) }}
{% endmacro %}


{#
  The rest stand in for those of dbt's macros that the adapter calls past the project's `statement`,
  that name a relation in a string, or that send SQL by themselves.
#}
{% macro rename_relation(from_relation, to_relation) %}
  {% set moved = weirline_place_of(from_relation) %}
  {# dbt moves the live relation aside to make room for the new one. A candidate needs no room. #}
  {% if moved == weirline_place_of(from_relation, is_written=true) %}
    {% do weirline_check_new_name(weirline_title(to_relation)) if execute and moved == from_relation %}
    {% do dbt.rename_relation(moved, to_relation) %}
    {% do weirline_is_built(weirline_title(to_relation)) if moved != from_relation %}
  {% endif %}
{% endmacro %}


{% macro drop_relation(relation) %}
  {{ return(dbt.drop_relation(weirline_place_of(relation, is_written=true))) }}
{% endmacro %}


{% macro truncate_relation(relation) %}
  {{ return(dbt.truncate_relation(weirline_place_of(relation, is_written=true))) }}
{% endmacro %}


{% macro alter_column_type(relation, column_name, new_column_type) %}
  {% set moved = weirline_place_of(relation, is_written=true) %}
  {{ return(dbt.alter_column_type(moved, column_name, new_column_type)) }}
{% endmacro %}


{% macro get_columns_in_relation(relation) %}
  {{ return(dbt.get_columns_in_relation(weirline_place_of(relation))) }}
{% endmacro %}


{% macro get_show_grant_sql(relation) %}
  {{ return(dbt.get_show_grant_sql(weirline_place_of(relation))) }}
{% endmacro %}


{% macro get_empty_subquery_sql(select_sql, select_sql_header=none) %}
  {{ return(weirline_redirected(dbt.get_empty_subquery_sql(select_sql, select_sql_header))) }}
{% endmacro %}


{% macro load_csv_rows(model, agate_table) %}
  {% set live = this %}
  {% do context.update(this=weirline_place_of(live)) %}
  {% set sql = dbt.load_csv_rows(model, agate_table) %}
  {% do context.update(this=live) %}
  {{ return(sql) }}
{% endmacro %}
