"""The tab on a run's page in Airflow, for those who may read that DAG's logs."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from weirline.airflow import internals, run_states, sites
from weirline.airflow.sites import HEADERS
from weirline.deployment import Deployment
from weirline.history import page
from weirline.history.reader import Reader
from weirline.history.run_report import RunReport

app = sites.site()


@app.get("/{dag_id}/{run_id:path}")
def run(dag_id: str, run_id: str, request: Request, user: sites.User) -> HTMLResponse:
    internals.check_may_read_logs(dag_id, request, user)
    reader = Reader(Deployment.current().bucket)
    if state := internals.with_run(dag_id, run_id, run_states.of):
        runs = [reader.run(state)]
    elif not (runs := reader.runs(run_id, dag_id)):
        return HTMLResponse(page.notice(dag_id, run_id, "There is no such run."), 404, HEADERS)
    return HTMLResponse(page.page(RunReport.of(reader, runs[0])), headers=HEADERS)
