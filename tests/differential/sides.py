"""The two ways to make a run, each with a database of its own."""

import json
import os
import re
import subprocess
import tempfile
import uuid
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowException, AirflowFailException
from airflow.sdk.execution_time.context import OutletEventAccessors

from tests.differential.scenarios import ALWAYS
from tests.fixtures.warehouse import new_database
from weirline import venvs
from weirline.airflow import DbtBuildOperator
from weirline.warm import place

PASSWORD = "Stock-password-1"
SCHEMAS = ["raw_data", "dbt", "dbt_other"]
# A snapshot's own columns hold the time of the run, to the second.
TIMED = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


@dataclass
class Outcome:
    ok: bool
    nodes: dict[str, str]
    error: str | None = None
    tries: int = 1


class Side:
    def __init__(self, database):
        self.database = database
        self.starts = []  # when each run began

    def reset(self):
        self.starts.clear()
        self.database.admin(f"drop schema if exists {', '.join(SCHEMAS)} cascade")

    def play(self, folder, run):
        for statement in run.sql:
            self.database.query(statement)
        self.starts.append(f"{datetime.now(UTC):%Y%m%d%H%M%S%f}")
        outcome = self.build(folder, run)
        self.set_faults([])
        return outcome

    def set_faults(self, names):
        self.database.query("delete from raw_data.faults")
        for name in names:
            self.database.query("insert into raw_data.faults values (%s)", name)

    def tables(self):
        """Each relation's kind and rows. A reading of the clock becomes the number of its run."""

        def untimed(text):
            return re.sub(
                r"\d{20}", lambda at: f"<run {sum(s < at[0] for s in self.starts)}>", text
            )

        found = {}
        name = self.database.deployment.warehouse.database
        with self.database.instance.postgres.connect(name) as connection:
            relations = connection.execute(
                "select oid::regclass::text, relkind from pg_class where relkind in ('r', 'v')"
                " and relnamespace::regnamespace::text = any(%s) order by 1",
                [SCHEMAS],
            ).fetchall()
            for relation, kind in relations:
                rows = connection.execute(f"select to_jsonb(t) from {relation} t").fetchall()
                rows = [row | {c: bool(row[c]) for c in TIMED if c in row} for (row,) in rows]
                counted = Counter(untimed(json.dumps(row)) for row in rows)
                found.setdefault(untimed(relation), Counter()).update(
                    counted, **{f"kind {kind}": 1}
                )
        return found


class Stock(Side):
    """One clean run: only the faults that are never mended are set."""

    def __init__(self, database, process, scratch):
        super().__init__(database)
        self.process, self.scratch = process, scratch
        at = database.deployment.warehouse
        database.instance.logins.set_password("stock", PASSWORD)
        database.admin(f'grant "{at.user}" to stock')
        output = {"type": "redshift", "host": at.host, "port": at.port, "dbname": at.database}
        output |= {"user": "stock", "password": PASSWORD, "schema": "dbt"}
        profile = {"p": {"target": "local", "outputs": {"local": output}}}
        (scratch / "profiles.yml").write_text(json.dumps(profile))

    def reset(self, partial_parse=False):
        """dbt's own partial parsing is right if no parse reads the clock."""
        super().reset()
        self.partial_parse = partial_parse
        (self.scratch / "partial_parse.msgpack").unlink(missing_ok=True)

    def build(self, folder, run):
        self.set_faults(run.faults_in(ALWAYS))
        argv = ["build", "--vars", run.vars, "--threads", str(run.threads)]
        argv += ["--select", run.select] if run.select else []
        argv += ["--full-refresh"] * run.full_refresh
        argv += ["--partial-parse" if self.partial_parse else "--no-partial-parse"]
        argv += ["--no-write-json", "--log-level", "none"]
        argv += ["--log-level-file", "none", "--profiles-dir", str(self.scratch)]
        argv += ["--target-path", str(self.scratch), "--log-path", str(self.scratch)]
        asked = {"folder": str(folder), "env": run.env, "argv": argv}
        print(json.dumps(asked), file=self.process.stdin, flush=True)
        return Outcome(**json.loads(self.process.stdout.readline()))


class Weirline(Side):
    """An operator, tried again as Airflow would until it passes or has no tries left."""

    def __init__(self, database):
        super().__init__(database)
        self.log = []

    def reset(self, **arguments):
        """`arguments` are further ones for the operator, which must change no result."""
        super().reset()
        self.arguments = arguments
        self.log.clear()
        self.dag_id = uuid.uuid4().hex

    def build(self, folder, run):
        now = datetime.now(UTC)
        dag_run = SimpleNamespace(
            dag_id=self.dag_id,
            run_id=f"run{len(self.starts)}",
            **dict.fromkeys(("start_date", "run_after", "logical_date", "data_interval_end"), now),
            data_interval_start=now - timedelta(days=1),
        )
        for number in range(1, run.tries + 1):
            self.set_faults(run.faults_in(number))
            self.log.append(f"--- {dag_run.run_id}, try {number}")
            outcome, final = self._try(folder, run, dag_run, number)
            if final:
                break
        return outcome

    def _try(self, folder, run, dag_run, number):
        with DAG(self.dag_id):
            operator = DbtBuildOperator(
                task_id="build",
                dir=folder,
                vars=run.vars,
                env=run.env,
                select=run.select,
                full_refresh=run.full_refresh,
                flags=["--threads", str(run.threads)],
                retries=run.tries - 1,
                verbose=False,
                **self.arguments,
            )
        nodes = {}
        operator.on_node = lambda node: nodes.update({node.id: node.status})
        operator.on_line = lambda line: self.log.append(line.text)
        ti = SimpleNamespace(
            task_id="build", map_index=-1, try_number=number, max_tries=run.tries - 1
        )
        ti.xcom_push = lambda *_, **__: None
        context = {"dag_run": dag_run, "ti": ti, "outlet_events": OutletEventAccessors()}
        try:
            DbtBuildOperator.execute.__wrapped__(operator, context)
        except (AirflowException, AirflowFailException) as error:
            return Outcome(False, nodes, str(error), number), type(error) is AirflowFailException
        return Outcome(True, nodes, None, number), True


@contextmanager
def opened(redshift, moto_url):
    """Both sides, weirline's first."""
    with ExitStack() as undo:
        scratch = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        theirs, ours = (undo.enter_context(new_database(redshift, moto_url)) for _ in range(2))
        patch = undo.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("WEIRLINE_DBT_VENV", os.fspath(venvs.dbt()))
        patch.setenv("TZ", "UTC")
        patch.setenv("TMPDIR", str(scratch))
        patch.setattr(tempfile, "tempdir", str(scratch))
        undo.callback(place.stop_all, scratch)
        script = Path(__file__).with_name("stock_dbt.py")
        command = [venvs.dbt() / "bin/python", "-I", "-W", "ignore", script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = undo.enter_context(subprocess.Popen(command, **pipes))
        yield Weirline(ours), Stock(theirs, process, scratch)
