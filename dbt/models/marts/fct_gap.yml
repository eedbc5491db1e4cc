models:
  - name: fct_gap
    description: >
      One row per hole in a coin's series: two neighbouring quotes that lie more than one and a half
      intervals apart. The time since the newest quote is no gap yet; source freshness watches that.
    columns:
      - {name: coin_id, description: '{{ doc("coin_id") }}'}
      - {name: currency, description: '{{ doc("currency") }}'}
      - {name: gap_start, description: The time of the last quote before the hole.}
      - {name: gap_end, description: The time of the first quote after it.}
      - {name: missing_quotes, description: How many quotes were due between the two.}

unit_tests:
  - name: midnight_is_no_gap_and_a_missing_day_is_one
    model: fct_gap
    overrides: {env_vars: {QUOTE_INTERVAL_SECONDS: '300', QUOTE_RESTS: ''}}
    given:
      - input: ref('int_quote_stretch')
        format: csv
        rows: |
          coin_id,currency,first_quoted_at,last_quoted_at
          1,USD,2026-03-01 00:00:00,2026-03-01 23:55:00
          1,USD,2026-03-02 00:00:00,2026-03-02 10:00:00
          1,USD,2026-03-02 10:09:01,2026-03-02 23:55:00
          1,USD,2026-03-04 00:00:00,2026-03-04 01:00:00
          2,USD,2026-03-09 00:00:00,2026-03-09 01:00:00
    expect:
      format: csv
      rows: |
        coin_id,gap_start,gap_end,missing_quotes
        1,2026-03-02 10:00:00,2026-03-02 10:09:01,1
        1,2026-03-02 23:55:00,2026-03-04 00:00:00,288

  - name: an_hourly_schedule_has_a_gap_only_where_an_hour_is_missing
    model: fct_gap
    overrides: {env_vars: {QUOTE_INTERVAL_SECONDS: '3600', QUOTE_RESTS: ''}}
    given:
      - input: ref('int_quote_stretch')
        format: csv
        rows: |
          coin_id,currency,first_quoted_at,last_quoted_at
          1,USD,2026-03-01 00:00:00,2026-03-01 00:00:00
          1,USD,2026-03-01 01:00:00,2026-03-01 01:00:00
          1,USD,2026-03-01 04:00:00,2026-03-01 04:00:00
    expect:
      format: csv
      rows: |
        gap_start,missing_quotes
        2026-03-01 01:00:00,2

  - name: a_weekend_off_is_no_gap_and_a_late_monday_is_one
    model: fct_gap
    overrides: {env_vars: {QUOTE_INTERVAL_SECONDS: '300', QUOTE_RESTS: 432000-604800}}
    given:
      - input: ref('int_quote_stretch')
        format: csv
        rows: |
          coin_id,currency,first_quoted_at,last_quoted_at
          1,USD,2026-03-06 00:00:00,2026-03-06 23:54:00
          1,USD,2026-03-08 23:59:00,2026-03-13 23:55:00
          1,USD,2026-03-16 00:10:00,2026-03-16 01:00:00
    expect:
      format: csv
      rows: |
        gap_start,missing_quotes
        2026-03-13 23:55:00,2
