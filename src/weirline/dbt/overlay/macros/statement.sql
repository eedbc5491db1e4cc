{# Every materialization, and `run_query`, sends its SQL through this macro of dbt's. #}
{% macro statement(name=none, fetch_result=false, auto_begin=true, language='sql') -%}
  {%- if execute -%}
    {%- set text = caller() -%}
    {#- In a build, a bare macro is the adapter's own, on a session that a node has named. -#}
    {%- if model.resource_type != 'macro' or flags.WHICH in ('run-operation', 'freshness') -%}
      {%- set order = weirline_order() -%}
      {%- do weirline_session() -%}
      {%- if name in order.get('watch', []) -%}
        {%- do weirline_tell('statement', text) -%}
      {%- endif -%}
      {%- set text = weirline_harmless(text, order) if order.harmless else text -%}
    {%- endif -%}
    {%- if weirline_redirected is defined -%}
      {%- set text = weirline_redirected(text) -%}
    {%- endif -%}
    {%- call dbt.statement(name, fetch_result, auto_begin, language) -%}{{ text }}{%- endcall -%}
  {%- endif -%}
{%- endmacro %}
