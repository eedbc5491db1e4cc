"""A person who keeps loading bad rows and taking them back, and a dashboard that keeps reading."""

import json
import threading
import time
from contextlib import closing, suppress

import boto3
import psycopg

from tests.chaos.outside import persistently
from tests.fixtures.reader import Reader
from weirline.warehouse.connect import DEADLOCK

DAG_ID, RAW, TABLES = "gated", "raw_data.people", ("dbt.gated", "dbt.gated_log")
TRIES = 12  # of a command, by a person who sees it fail
FILES = {
    "dags/gated.py": f"""
        from datetime import timedelta

        from airflow.sdk import DAG

        from weirline.airflow import DbtBuildOperator

        with DAG("{DAG_ID}", default_args={{"retries": 1, "retry_delay": timedelta(seconds=1)}}):
            DbtBuildOperator(task_id="dbt", select="path:models/gated", test_first=True)
    """,
    "dbt/models/gated/gated.sql": f"{{{{ config(materialized='table') }}}} select * from {RAW}",
    "dbt/models/gated/gated_log.sql": "{{ config(materialized='incremental') }} "
    "select * from {{ ref('gated') }} "
    "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}",
    "dbt/models/gated/gated.yml": "models: [{name: gated_log, columns: [{name: n, data_tests: "
    "[not_null]}]}, {name: gated, columns: [{name: n, data_tests: [not_null]}]}]",
}


def state(count):
    """What `Reader.read` finds in a table with the ids 1 to `count`, each with an n of 1."""
    return count, sum(id * 1009 + 1 for id in range(1, count + 1))


class Mending:
    """Each round: a bad load, a red run, an undo, a good load, a green run, and a restore."""

    def __init__(self, arena):
        self.arena, self.wrongs, self.doing = arena, [], None
        self.rounds = self.reads = self._count = 0
        self._over = threading.Event()
        self._threads = [
            threading.Thread(target=each, daemon=True) for each in (self._mend, self._read)
        ]

    def start(self):
        self._last_green = self._add_a_row()
        for thread in self._threads:
            thread.start()

    def finish(self):
        self._over.set()
        for thread in self._threads:
            thread.join()
        return self.wrongs + ["No round of undo and restore has ended"] * (not self.rounds)

    def _mend(self):
        try:
            while not self._over.is_set():
                self._round()
                self.rounds += 1
        except Exception as error:
            self.wrongs.append(f"While it did {self.doing}: {error!r}")

    def _round(self):
        self._load(f"{self._count + 1 + 1000 * self.rounds},")
        self.doing = "run"
        assert self.arena.cli("run", DAG_ID, check=False).returncode, "a bad row has passed"
        number = max(row["load"] or 0 for row in self._again("history", RAW, "--json"))
        self._again("undo", RAW, "--load", number)
        self._expect([RAW], self._count)
        before, self._last_green = self._last_green, self._add_a_row()
        self._again("restore", "gated+", "--run", before)
        self._expect(TABLES, self._count - 1)

    def _add_a_row(self):
        self._count += 1
        self._load(f"{self._count},1")
        self._again("run", DAG_ID)
        self._expect(TABLES, self._count)
        green = "select run_id from dag_run where dag_id = %s and state = 'success' order by id"
        return self.arena.metadata(green, DAG_ID)[-1][0]

    def _load(self, row):
        (file := self.arena.root.parent / "people.csv").write_text(f"id,n\n{row}\n")
        self._again("load", file, "--table", RAW)

    def _again(self, *words):
        self.doing = words[0]
        for _ in range(TRIES):
            done = self.arena.cli(*words, check=False)
            if not done.returncode:
                return json.loads(done.stdout) if "--json" in words else None
            time.sleep(2)
        raise AssertionError(done.stderr[-500:])

    def _expect(self, tables, count):
        for table in tables:
            found = persistently(self.arena.rows, f"select id, n from {table} order by id")
            assert found == [(id, 1) for id in range(1, count + 1)], f"{table} has {found}"

    def _read(self):
        warehouse = self.arena.deployment.warehouse
        secrets = boto3.Session().client("secretsmanager")
        login = json.loads(
            secrets.get_secret_value(SecretId=warehouse.connect_secret_arn)["SecretString"]
        )
        while not self._over.wait(0.2):
            # The warehouse is restarted under it.
            with suppress(psycopg.OperationalError), closing(Reader(warehouse, login)) as reader:
                while not self._over.wait(0.1):
                    self._look(reader)

    def _look(self, reader):
        try:
            seen = set(reader.read(TABLES).values())
        except psycopg.Error as error:
            if isinstance(error, psycopg.OperationalError) and error.sqlstate != DEADLOCK:
                raise
            seen = {(0, str(error))}
        self.reads += 1
        if len(seen) > 1 or seen != {state(min(seen)[0] or 1)}:
            self.wrongs.append(f"The reader saw {seen} during {self.doing}")
