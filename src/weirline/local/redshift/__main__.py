"""Run one warehouse alone: `python -m weirline.local.redshift FOLDER`."""

import json
import secrets
import signal
import threading
from pathlib import Path

import click
from psycopg import sql

from weirline.local.redshift.api.account import ApiRequest
from weirline.local.redshift.api.serverless import Serverless
from weirline.local.redshift.service import Redshift
from weirline.local.redshift.tls import HOST

NAME, DATABASE, USER = "alone", "dev", "builder"


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--aws-endpoint", default=f"http://{HOST}:1", help="An emulator's S3, for COPY.")
@click.option("--no-sync", is_flag=True, help="Do not wait for the disk at each commit.")
def main(folder: Path, aws_endpoint: str, no_sync: bool) -> None:
    """Serve until interrupted. Prints one line of JSON: a new password login, and variables."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    service = Redshift(folder, durable=not no_sync)
    try:
        service.start(aws_endpoint)
        account = service.account
        if NAME not in account.records["workgroup"]:
            request = ApiRequest({"namespaceName": NAME, "workgroupName": NAME}, "", "us-east-1")
            Serverless(account).create_namespace(request)
            Serverless(account).create_workgroup(request)
            account.save()
        instance, password = account.instances["namespace", NAME], secrets.token_hex(16)
        instance.logins.set_password(USER, password)
        with instance.postgres.connect() as connection:
            names = map(sql.Identifier, (DATABASE, USER))
            connection.execute(sql.SQL("grant create on database {} to {}").format(*names))
        place = {"workgroup": NAME, "host": HOST, "port": instance.port, "database": DATABASE}
        login = {"user": USER, "password": password, "environment": service.environment()}
        click.echo(json.dumps(place | login))
        stopping.wait()
    finally:
        service.stop()


if __name__ == "__main__":
    main()
