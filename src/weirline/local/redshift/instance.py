"""One warehouse, be it a namespace or a cluster: a PostgreSQL server behind a proxy."""

import shutil
import ssl
from pathlib import Path

from psycopg import sql

from weirline.local.redshift.install import install
from weirline.local.redshift.logins import Logins
from weirline.local.redshift.postgres import Postgres
from weirline.local.redshift.proxy import Proxy
from weirline.local.redshift.session import S3

SETTINGS = {
    "default_transaction_isolation": "repeatable read",
    "track_commit_timestamp": "on",  # for sys_query_detail
    "redshift.query_group": "default",
    "password_encryption": "md5",
    "log_min_error_statement": "panic",  # a failed CREATE USER would put its password in the log
}


class Instance:
    def __init__(self, folder: Path, context: ssl.SSLContext, s3: S3, *, durable: bool) -> None:
        """Listen at once, on the last port if it is free. PostgreSQL starts when it is needed."""
        self.postgres = Postgres(folder, durable=durable, settings=SETTINGS, on_start=install)
        self.logins = Logins(self.postgres)
        folder.mkdir(parents=True, exist_ok=True)
        remembered = folder / "port"
        try:
            self._proxy = Proxy(
                int(remembered.read_text()), self.postgres, self.logins, context, s3
            )
        except (OSError, ValueError):
            self._proxy = Proxy(0, self.postgres, self.logins, context, s3)
        self.port: int = self._proxy.server_address[1]
        remembered.write_text(str(self.port))

    def create(self, database: str) -> None:
        """Start from nothing, with Redshift's functions and catalog in every database."""
        self.postgres.stop()
        shutil.rmtree(self.postgres.data, ignore_errors=True)
        self.postgres.start()
        with self.postgres.connect("template1") as connection:
            connection.execute("grant create on schema public to public")
        for name in {"dev", database}:
            self.add_database(name)

    def add_database(self, name: str) -> None:
        create = sql.SQL("create database {}").format(sql.Identifier(name))
        with self.postgres.connect() as connection:
            connection.execute(create)

    def restore(self, snapshot: Path) -> None:
        self.postgres.restore(snapshot)
        self.logins.forget()

    def stop(self) -> None:
        self._proxy.shutdown()
        self._proxy.server_close()
        self.postgres.close()
        self.logins.forget()
