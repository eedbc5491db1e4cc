{# Run one statement of the engine's own, with a profile that only dbt can log in by. #}
{% macro weirline_query(sql) %}
  {% do weirline_tell('rows', [weirline_rows(sql), target.host ~ ':' ~ target.port]) %}
{% endmacro %}
