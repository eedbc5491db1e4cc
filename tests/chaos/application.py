"""A database that is written all the time, and whose copy must always be of one of its moments."""

import random
import threading
from contextlib import suppress

import psycopg

from tests.chaos.outside import persistently

DAG_ID, TABLES = "load-app", ("raw_app.accounts", "raw_app.moves")
SETTINGS = (
    '\n[sources.app]\nconnection = "app"\nschedule = "0 0 1 1 *"\nexclude = ["accounts.pin"]\n'
)
ACCOUNTS = 20_000
# Each transaction moves one account on, and notes that in a table with no key. Old notes go.
_MOVE = """with moved as (update accounts set n = (select max(n) + 1 from moves) where id = %s
    returning n), old as (delete from moves where n < (select n - 20 from moved))
    insert into moves select n from moved"""
_STATE = """select (select count(*) from {0}), (select max(n) from {0}),
    max(n), count(*), count(distinct n) from {1}"""


class Application:
    def __init__(self, server, pin):
        self.server, self.source = server, server.new_database()
        self.source.run(
            "create table accounts (id int primary key, n int, pin text)",
            f"insert into accounts select generate_series(1, {ACCOUNTS}), 0, '{pin}'",
            "create table moves as select generate_series(-20, 0) as n",
        )
        self.began, self._over = {}, threading.Event()
        threading.Thread(target=self._write, daemon=True).start()

    def stop(self):
        self._over.set()

    def begin(self, run_id):
        self.began[run_id] = persistently(self.source.run, "select max(n) from moves")[0][0]

    def wrong(self, arena, run_id):
        """With the copy that a green run has left."""
        (state,) = arena.rows(_STATE.format(*TABLES))
        is_whole = state == (ACCOUNTS, state[1], state[1], 21, 21)
        return [] if is_whole and state[1] >= self.began[run_id] else [f"the copy is at {state}"]

    def _write(self):
        while not self._over.wait(0.3):
            with suppress(psycopg.OperationalError), self.source.connect() as connection:
                while not self._over.wait(0.1):
                    connection.execute(_MOVE, [random.randint(1, ACCOUNTS)])
