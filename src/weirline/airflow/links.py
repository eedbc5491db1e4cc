"""Links from each task to the plugin's pages, which every role is shown.

Airflow's UI draws a plugin's menu items and tabs only for those who may list plugins, which on MWAA
are Op and Admin. The web server makes these links when asked, so a task need not have run.
"""

from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperatorLink

DOCS_PATH, RUN_PATH, MONITORS_PATH = "/dbt-docs", "/dbt-run", "/data-monitors"


class DocsLink(BaseOperatorLink):
    name = "dbt docs"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return f"{DOCS_PATH}/"


class RunLink(BaseOperatorLink):
    name = "dbt run"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return f"{RUN_PATH}/{quote(ti_key.dag_id, safe='')}/{quote(ti_key.run_id, safe='')}"


class MonitorsLink(BaseOperatorLink):
    name = "Data monitors"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return f"{MONITORS_PATH}/"
