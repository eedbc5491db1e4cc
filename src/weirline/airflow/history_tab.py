"""The tab on a run's page in Airflow, for those who may read that DAG's logs."""

from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse

from weirline.airflow import internals
from weirline.deployment import Deployment
from weirline.history import page
from weirline.history.reader import Reader

HEADERS = {"Content-Security-Policy": page.POLICY, "Cache-Control": "private, no-store"}

# Airflow mounts a plugin's routes with no login. Its check reads `dag_id` from the path.
_MAY_READ = Depends(internals.task_logs_check())
app = FastAPI(dependencies=[_MAY_READ], openapi_url=None)


@app.get("/{dag_id}/{run_id:path}")
def run(dag_id: str, run_id: str) -> HTMLResponse:
    reader = Reader(Deployment.current().bucket)
    return HTMLResponse(page.page(reader, dag_id, run_id), headers=HEADERS)
