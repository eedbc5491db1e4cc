{{ period_table() }}

with

quotes as (

    {{ rows_of_changed_periods(ref('quote'), 'last_updated', 'day') }}

),

neighbours as (

    select
        coin_id,
        currency,
        last_updated,
        load_id,
        date_trunc('day', last_updated) as period_start,
        lag(last_updated) over (
            partition by coin_id, currency, date_trunc('day', last_updated) order by last_updated
        ) as previous_updated
    from quotes

),

numbered as (

    select
        *,
        {%- set apart = dbt.datediff('previous_updated', 'last_updated', 'second') %}
        sum(case when {{ is_gap(apart, 300) }} then 1 else 0 end) over (
            partition by coin_id, currency, period_start
            order by last_updated
            rows unbounded preceding
        ) as stretch
    from neighbours

)

select
    coin_id,
    currency,
    period_start,
    min(last_updated) as first_quoted_at,
    max(last_updated) as last_quoted_at,
    max(load_id) as load_id
from numbered
group by coin_id, currency, period_start, stretch
