"""What the plugin's pages share: Airflow's login, and refusals that a person can read."""

from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from weirline.airflow import internals
from weirline.history import page
from weirline.history.rendering import POLICY

LOGIN = "/api/v2/auth/login"
FORBIDDEN = "This page is for those who may read its DAG's logs. Ask your Airflow's admin for that."
HEADERS = {"Content-Security-Policy": POLICY, "Cache-Control": "private, no-store"}

User = Annotated[Any, Depends(internals.current_user())]


def site() -> FastAPI:
    """Airflow mounts a plugin's routes with no login, and FastAPI's own pages ask for none."""
    app = FastAPI(dependencies=[Depends(internals.login_check())], openapi_url=None)
    app.exception_handler(HTTPException)(_refused)
    return app


def _refused(request: Request, error: HTTPException) -> Response:
    if error.detail == "Forbidden":
        return HTMLResponse(page.notice("Not allowed", "", FORBIDDEN), error.status_code)
    # Airflow's other refusals are of a login that is missing, has expired or is not its own.
    return RedirectResponse(f"{LOGIN}?{urlencode({'next': quote(request.scope['path'])})}")
