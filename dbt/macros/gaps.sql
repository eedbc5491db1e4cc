{# Quotes come up to a minute early or late, so only half an interval's delay makes a gap. #}
{% macro is_gap(seconds_apart, interval_seconds) -%}
    {{ seconds_apart }} > 1.5 * {{ interval_seconds }}
{%- endmacro %}


{# The seconds in which runs are due, since a Monday. `rests` are the spans of a week with none. #}
{% macro due_seconds(time, rests) -%}
    {%- set seconds = dbt.datediff("timestamp '1970-01-05'", time, 'second') -%}
    ({{ seconds }}
    {%- for rest in rests %}
        {%- set start, end = rest.split('-') | map('int') %}
        - {{ seconds }} / 604800 * {{ end - start }}
        - least(greatest({{ seconds }} % 604800 - {{ start }}, 0), {{ end - start }})
    {%- endfor -%}
    )
{%- endmacro %}
