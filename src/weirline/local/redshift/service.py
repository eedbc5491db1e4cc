"""The whole stand-in, as threads of the calling process. Warehouses are made through its APIs."""

import threading
from pathlib import Path

from weirline.local.redshift import tls
from weirline.local.redshift.api.account import Account
from weirline.local.redshift.api.endpoints import Server
from weirline.local.redshift.postgres import Postgres


class Redshift:
    def __init__(
        self, folder: Path, *, port: int = 0, durable: bool = True, secret: str = ""
    ) -> None:
        """`port` is that of the APIs. Without `durable`, PostgreSQL does not wait for the disk.

        With a `secret` key, the APIs answer only calls that are signed with it.
        """
        self._secret = secret
        self._folder, self._port, self._durable = folder.resolve(), port, durable
        self._bundle = self._folder / "authorities.pem"
        self._serving = False

    def start(self, aws_endpoint: str) -> None:
        """Serve the APIs and the folder's warehouses. S3 and secrets are the emulator's."""
        self._folder.mkdir(parents=True, exist_ok=True)
        context = tls.serve(self._folder / "key.pem", self._bundle)
        self.account = Account(
            self._folder, context, aws_endpoint, durable=self._durable, secret=self._secret
        )
        self._server = Server(self._port, self.account)
        threading.Thread(target=self._server.serve_forever, args=(0.2,), daemon=True).start()
        self._serving = True

    def stop(self) -> None:
        """Stop serving, and end any PostgreSQL that a killed process left in the folder."""
        if self._serving:
            self._serving = False
            self._server.shutdown()
            self._server.server_close()
            self.account.stop()
        for data in self._folder.glob("*/data"):
            Postgres(data.parent).stop()

    def environment(self) -> dict[str, str]:
        """The variables that point unchanged clients here."""
        url = f"http://{tls.HOST}:{self._server.server_port}"
        services = ("REDSHIFT", "REDSHIFT_SERVERLESS", "REDSHIFT_DATA")
        endpoints = {f"AWS_ENDPOINT_URL_{service}": url for service in services}
        return endpoints | {"SSL_CERT_FILE": str(self._bundle)}

    def assume(self, access_key_id: str, role_name: str) -> None:
        """Take calls signed with this key to come from this IAM role."""
        with self.account.lock:
            self.account.records["role"][access_key_id] = role_name
            self.account.save()
