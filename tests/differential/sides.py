"""The two ways to make a run, each with a database of its own."""

import os
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import pytest

from tests.differential import contents, stock
from tests.differential.macros import GRANTEES
from tests.differential.scenarios import ALWAYS, OPERATOR
from tests.differential.tasks import DagRun, Outcome
from tests.fixtures.dbt_versions import other_dbt
from tests.fixtures.warehouse import as_admin, new_database
from weirline import venvs
from weirline.dbt import graph_file
from weirline.dbt.probe import asking
from weirline.warm import place


class Side:
    def __init__(self, database):
        self.database = database
        self.starts = []  # when each run began
        self.faults = []  # those that are set

    def reset(self):
        self.starts, self.faults = [], []
        self.database.admin(f"drop schema if exists {', '.join(contents.SCHEMAS)} cascade")

    def play(self, folder, run):
        for statement in run.sql:
            self.database.query(statement)
        self.starts.append(f"{datetime.now(UTC):%Y%m%d%H%M%S%f}")
        outcome = self.build(folder, run)
        self.set_faults([])
        return outcome

    def set_faults(self, names):
        if names != self.faults:
            self.database.admin(
                "with gone as (delete from raw_data.faults) "
                "insert into raw_data.faults select unnest(%s::text[])",
                names,
            )
        self.faults = names

    def tables(self):
        return contents.read(self.database, self.starts)


class Stock(Side):
    """One clean run: only the faults that are never mended are set."""

    def __init__(self, database, process, scratch):
        super().__init__(database)
        self.process, self.scratch = process, scratch
        stock.write_profile(database, scratch)

    def reset(self):
        super().reset()
        self.parsed = None  # all that the last parse was given

    def build(self, folder, run):
        self.set_faults(run.faults_in(ALWAYS))
        # dbt's partial parse misses the clock and some edits, so any difference discards it.
        given = (run.project.files(), run.vars, dict(run.env))
        if given != self.parsed or run.project.clock or run.project.audits:
            (self.scratch / "partial_parse.msgpack").unlink(missing_ok=True)
        self.parsed = given
        argv = ["build", "--vars", run.vars, "--threads", str(run.threads)]
        argv += ["--select", run.select] if run.select else []
        argv += ["--full-refresh"] * run.full_refresh
        return Outcome(**stock.invoke(self.process, folder, self.scratch, argv, run.env))


class Weirline(Side):
    """An operator or a task group, whose tasks are run and tried again as Airflow would."""

    def __init__(self, database, probe):
        super().__init__(database)
        self.probe, self.log = probe, []

    def reset(self, **arguments):
        """`arguments` are further ones for the operator or group, which must change no result."""
        super().reset()
        hidden = ", ".join(
            f"weirline_candidates_{schema}" for schema in (*contents.SCHEMAS, "other")
        )
        self.database.admin(
            f"drop schema if exists {hidden} cascade; drop table if exists weirline.versions"
        )
        self.arguments = arguments
        self.log.clear()
        self.dag_id = uuid.uuid4().hex
        self.drawn = None  # the shape of the project in its graph file

    def build(self, folder, run):
        if run.through != OPERATOR:
            self._write_graph(folder, run)
        arguments = self.arguments | {
            "dir": folder,
            "vars": run.vars,
            "env": run.env,
            "select": run.select,
            "selector": run.selector,
            "full_refresh": run.full_refresh,
            "flags": ["--threads", str(run.threads)],
            "retries": run.tries - 1,
            "verbose": False,
        }
        ids = f"{self.dag_id}-{run.dag}", f"run{len(self.starts)}"
        return DagRun(*ids, run, arguments, self.set_faults, self.log).play()

    def _write_graph(self, folder, run):
        """What `weirline graph` does, but with no new dbt to start, and only if it may differ."""
        models = run.project.models
        shape = [
            (m.name, m.kind, m.parents, m.test, m.switch and (run.step, run.env["STEP"]))
            for m in models
        ]
        if shape != self.drawn:
            # The probe keeps its parse for as long as the variables are the same.
            task = {"vars": run.vars, "env": run.env | {"GRAPH": uuid.uuid4().hex}}
            graph_file.write(folder, self.probe()("whole_graph", folder=folder, task=task))
        self.drawn = shape


def play(ours, judge, folder, run):
    """Both outcomes. The sides share nothing that they write, so they work at the same time."""
    with ThreadPoolExecutor(1) as thread:
        theirs = thread.submit(judge.play, folder, run)
        got, right = ours.play(folder, run), theirs.result()
    assert right.error is None, f"stock dbt cannot run the project in {folder}: {right.error}"
    (folder.parent / "weirline.log").write_text("\n".join(ours.log))
    return got, right


@contextmanager
def opened(redshift, moto_url, *, dbt=None, patches=True):
    """Both sides, weirline's first. `dbt` is a version to use in place of the shipped one."""
    venv = other_dbt(dbt) if dbt else venvs.dbt()
    with ExitStack() as undo:
        scratch = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        theirs, ours = (undo.enter_context(new_database(redshift, moto_url)) for _ in range(2))
        patch = undo.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("WEIRLINE_DBT_VENV", os.fspath(venv))
        if not patches:
            patch.setenv("WEIRLINE_PATCHES", "0")
        patch.setenv("SSL_CERT_FILE", str(stock.own_certificate(scratch)))
        patch.setenv("TZ", "UTC")
        patch.setenv("TMPDIR", str(scratch))
        patch.setattr(tempfile, "tempdir", str(scratch))
        undo.callback(place.stop_all, scratch)
        flags = ["--no-manage-state"] * (dbt == "1.13")  # Its state plugin would patch dbt.
        process = undo.enter_context(stock.started(venv, *flags))
        with as_admin(ours.deployment.warehouse) as run:
            for user in sorted(set(GRANTEES) - run("select usename from pg_user")):
                run(f"create user {user} password disable")
                undo.callback(ours.admin, f"drop role {user}")
                for database in (ours, theirs):
                    undo.callback(database.admin, f"drop owned by {user}")
        probe = cache(lambda: undo.enter_context(asking.in_this_shell()))
        for database in (ours, theirs):  # Two threads must not make boto3's first client at once.
            database.query("select 1")
        yield Weirline(ours, probe), Stock(theirs, process, scratch)
