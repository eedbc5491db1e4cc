"""One project and a chain of edits. Each is previewed, then built, and so becomes the live one."""

import os
import random
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.differential import contents, stock
from tests.differential.macros import GRANTEES
from tests.fixtures.dbt import write
from tests.fixtures.warehouse import as_admin
from tests.preview.judge import edits, verdict
from tests.preview.judge.projects import RAW_TABLES
from tests.preview.judge.verdict import State
from weirline import venvs
from weirline.preview import render
from weirline.preview.findings import Side
from weirline.preview.start import run

SECONDS = 120  # for one preview


class Chain:
    def __init__(self, database, process, scratch):
        self._database, self._process, self._scratch = database, process, scratch

    def mistakes(self, seed, length, folder, tally):
        """What the previews of one seed's edits got wrong. The first wrong one ends the chain."""
        rng = random.Random(seed)
        for schema in contents.SCHEMAS:
            self._database.admin(f"drop schema if exists {schema} cascade")
            # A job of weirline's would open it to previews. Stock dbt does not.
            self._send(f"create schema {schema}", f"grant usage on schema {schema} to public")
        self._send(*RAW_TABLES, *edits.draw_load(rng, 1), *edits.draw_load(rng, 5))
        project = edits.draw_project(rng)
        live = _written(project, folder / "0")
        state = self._build(live)
        assert not state.named("error", "fail"), f"stock dbt cannot build {live.folder}"
        for number in range(1, length + 1):
            if rng.random() < 0.15:  # Incremental models then hold what no full build gives.
                self._send(*edits.draw_load(rng, 5 + 4 * number))
                state = self._settle(live, self._build(live))
            made = edits.draw_edit(rng, project)
            if views := list(project.views_by_hand()):
                self._send(*views)
                self._database.unshare(f"public.{project.read_by_name}_unshared")
            working = _written(project, folder / str(number))
            found = _preview(live, working)
            after = self._build(working)
            wrong = list(verdict.mistakes(found, state, after))
            _count(tally, found, state, after)
            is_advised = any(model.needs_full_refresh for model in found.models)
            if "fail_on_an_old_row" in made or (is_advised and rng.random() < 0.5):
                refreshed = self._build(working, "--full-refresh")
                if not (state.named("error", "fail") or after.named("error", "fail")):
                    wrong += verdict.mistakes_in_a_refresh(found, refreshed)
                wrong += verdict.needless_refreshes(found, after, refreshed)
                after = refreshed
            if wrong:
                said = ["The preview said:", *render.terminal(found)]
                return [f"Edit {number} ({', '.join(made)}):", *wrong, *said]
            live, state = working, self._without_orphans(found, after)
            if project.read_by_name:
                state = self._settle(live, state)
        return []

    def _build(self, side, *flags):
        # With one thread, a model that reads a table by name never finds it half replaced.
        argv = ["build", "--no-partial-parse", "--threads", "1", "--vars", side.vars, *flags]
        outcome = stock.invoke(self._process, side.folder, self._scratch, argv, side.env)
        assert not outcome["error"], f"stock dbt cannot run {side.folder}: {outcome['error']}"
        statuses = {id.split(".")[2]: status for id, status in outcome["nodes"].items()}
        tables = contents.read(self._database, [])
        # dbt passes a late-binding view that no one can read. A preview should not.
        unreadable = {verdict.node_of(t) for t in tables if contents.UNREADABLE in tables[t]}
        statuses |= {name: "error" for name in unreadable if statuses.get(name) == "success"}
        return State(tables, statuses)

    def _settle(self, side, state):
        """A model that reads a table by name may be a build behind it."""
        return self._build(side) if "by_name" in state.statuses else state

    def _without_orphans(self, found, state):
        """Drop what no model has any more, as a team would."""
        orphans = {model.relation for model in found.models if model.change == "removed"}
        orphans |= {model.moved_from for model in found.models}
        for table in orphans & state.tables.keys():
            kind = "view" if contents.VIEW in state.tables[table] else "table"
            self._send(f"drop {kind} if exists {table} cascade")
        return State(contents.read(self._database, []), state.statuses)

    def _send(self, *statements):
        for sql in statements:
            self._database.query(sql)


@contextmanager
def opened(database):
    """The caller sees to the warm process that previews leave in the temporary folder."""
    at = database.deployment.warehouse
    with ExitStack() as undo:
        scratch = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        patch = undo.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("WEIRLINE_DBT_VENV", os.fspath(venvs.dbt()))
        patch.setenv("SSL_CERT_FILE", str(stock.own_certificate(scratch)))
        process = undo.enter_context(stock.started(venvs.dbt()))
        stock.write_profile(database, scratch)
        # A preview may read only what Airflow's user owns.
        database.admin(f'alter role stock in database {at.database} set role "{at.user}"')
        with as_admin(at) as as_owner:
            for user in sorted(set(GRANTEES) - as_owner("select usename from pg_user")):
                as_owner(f"create user {user} password disable")
                undo.callback(database.admin, f"drop owned by {user}; drop role {user}")
        yield Chain(database, process, scratch)


def _written(project, folder):
    return Side(str(write(folder, project.files())), project.env, project.vars)


def _preview(live, working):
    return run(live, lambda: (live, working), lambda _: None, seconds=SECONDS, warm=True)


def _count(tally, found, before, after):
    """A model that the real build fails or skips has no rows to be known."""
    tally["edits"] += 1
    tally["relations that the builds changed"] += sum(
        facts != before.tables.get(table) for table, facts in after.tables.items()
    )
    for model in found.models:
        if model.name in after.named("error", "skipped"):
            tally["models that the builds failed or skipped"] += 1
            continue
        kind = "tables of hooks" if model.name == model.relation else "models"
        tally[f"{kind} reported"] += 1
        tally[f"{kind} said to need a full refresh"] += model.needs_full_refresh
        if model.not_known:
            tally[f"{kind} not known"] += 1
            tally[f"{kind} not known, because {model.not_known.reason}"] += 1
