"""Counts the rows that PostgreSQL reads, where sort keys are indexes. Nothing here is timed."""

import time

from tests.dbt_project.project import NOON, quote

COINS = 2
READ = """
    select relid::regclass::text, seq_tup_read + coalesce(idx_tup_fetch, 0)
    from pg_stat_user_tables where schemaname in ('public', 'dbt')
"""


def rows_read(warehouse):
    """A session reports what it read when it ends."""
    others = (
        "select count(*) from pg_stat_activity where datname = current_database()"
        " and backend_type = 'client backend' and pid <> pg_backend_pid()"
    )
    deadline = time.monotonic() + 60
    while warehouse.admin(others) != [(0,)]:
        assert time.monotonic() < deadline, "a session was left open"
        time.sleep(0.05)
    return dict(warehouse.admin(READ))


def test_a_run_over_a_year_of_quotes_reads_no_more_than_a_few_days_of_them(project):
    warehouse = project.warehouse
    project.load()
    warehouse.admin(
        f"""
        insert into public.quote
            (coin_id, currency, price, last_updated, source, load_id, inserted_at)
        select coin, 'USD', 100 + step % 7, at, 'live', step, at
        from generate_series(timestamp '{NOON}' - interval '365 days', '{NOON}', '5 minutes')
            with ordinality as times (at, step), generate_series(1, {COINS}) as coin
        order by at
        """
    )
    project.marts()
    warehouse.admin("analyze")  # Redshift and PostgreSQL both do this by themselves, in time
    project.load(*(quote(5, coin=coin) for coin in range(1, COINS + 1)))

    before = rows_read(warehouse)
    project.marts()
    read = {table: rows - before.get(table, 0) for table, rows in rows_read(warehouse).items()}

    for table in ("dbt.quote", "dbt.fct_candle_hourly"):  # history has each counted, once
        read[table] -= warehouse.query(f"select count(*) from {table}")[0][0]
    assert read["quote"] < 10 * COINS
    assert COINS * 144 < read["dbt.quote"] < COINS * 288 * 4
    assert read["dbt.fct_candle_hourly"] < COINS * 24 * 6
    assert warehouse.query("select sum(quote_count) from dbt.fct_candle_daily") == [
        (COINS * (365 * 288 + 2),)
    ]
