"""The monitors' page in Airflow's menu. A user sees the tables of DAGs whose logs they may read."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

from fastapi import HTTPException, Request
from fastapi.responses import HTMLResponse

from weirline.airflow import internals, sites
from weirline.airflow.sites import HEADERS
from weirline.deployment import Deployment
from weirline.history.monitors.board import Board, Finding
from weirline.history.monitors.page import TITLE, page
from weirline.history.page import notice
from weirline.releases import watching

# No DAG can have this id, so only a right over every DAG covers it. An empty id would not do,
# since Airflow then checks the right to logs alone.
EVERY_DAG = "~"
UNREADABLE = (
    "The history could not be read from the bucket, so nothing is known of the data. Load the page "
    "again. If that does not help, the web server's log has the cause."
)

log = logging.getLogger(__name__)
app = sites.site()


@app.get("/")
def monitors(request: Request, user: sites.User) -> HTMLResponse:
    deployment = Deployment.current()
    try:
        board = watching.board(deployment.bucket)
    except Exception:
        # The error may name a table that this user may not see, so only the log gets it.
        log.exception("The monitors' page could not read the bucket")
        return HTMLResponse(notice(TITLE, deployment.env, UNREADABLE), 503, HEADERS)

    dags = {table.dag for table in board.tables}
    dags |= {finding.dag for finding in (*board.findings, *board.over)}
    readable = {dag for dag in dags if _may_read(dag, request, user)}
    if readable == dags:
        return HTMLResponse(page(board, deployment.env), headers=HEADERS)
    if not readable:
        raise HTTPException(403, "Forbidden")
    part = _part_of(board, readable)
    return HTMLResponse(page(part, deployment.env, is_partial=True), headers=HEADERS)


def _may_read(dag: str, request: Request, user: object) -> bool:
    try:
        internals.check_may_read_logs(dag or EVERY_DAG, request, user)
    except HTTPException:
        return False
    return True


def _part_of(board: Board, dags: Collection[str]) -> Board:
    tables = [table for table in board.tables if table.dag in dags]
    names = {table.table for table in tables}

    def trimmed(finding: Finding) -> Finding:
        behind = [name for name in finding.behind if name in names]
        if len(behind) == len(finding.behind):
            return finding
        # Any of the exposures may be that of a table that has been left out.
        emptied = [name for name in finding.emptied if name in names]
        return replace(finding, behind=behind, exposures=(), emptied=emptied)

    def own(findings: Sequence[Finding]) -> list[Finding]:
        return [trimmed(finding) for finding in findings if finding.dag in dags]

    return replace(board, tables=tables, findings=own(board.findings), over=own(board.over))
