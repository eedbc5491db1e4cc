"""The job's own login to the warehouse, by IAM."""

import threading
from datetime import UTC, datetime, timedelta

from weirline.dbt.engine import report
from weirline.deployment import Warehouse
from weirline.warehouse import login

MARGIN = timedelta(minutes=5)  # Credentials with less left than this are replaced.


class Logins:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        self.last: login.Login | None = None
        self._lock = threading.Lock()

    def fresh(self) -> login.Login:
        with self._lock:
            if self.last is None or self.last.expires - datetime.now(UTC) < MARGIN:
                self.last = login.credentials(self.warehouse)
                report.hide(self.last.password)
            return self.last
