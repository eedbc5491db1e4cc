{# A view, because a gap that has been filled must vanish, and an upsert removes nothing. #}
{{ config(materialized='view', bind=false) }}

{#- These follow the schedule. Read under `execute`, they spare the parse cache. #}
{%- set due_every = env_var('QUOTE_INTERVAL_SECONDS', '300') | int if execute else 300 %}
{%- set rests = env_var('QUOTE_RESTS', '').split() if execute else [] %}

with

stretches as (

    select * from {{ ref('int_quote_stretch') }}

),

between_stretches as (

    select
        coin_id,
        currency,
        lag(last_quoted_at) over (
            partition by coin_id, currency order by first_quoted_at
        ) as gap_start,
        first_quoted_at as gap_end
    from stretches

),

timed as (

    select
        *,
        {{ due_seconds('gap_end', rests) }} - {{ due_seconds('gap_start', rests) }} as seconds_due
    from between_stretches
    where gap_start is not null

)

select
    coin_id,
    currency,
    gap_start,
    gap_end,
    cast(round(1.0 * seconds_due / {{ due_every }}) as bigint) - 1 as missing_quotes
from timed
where {{ is_gap('seconds_due', due_every) }}
