"""MWAA's API on loopback, which moto lacks, and a project to run commands in."""

import json
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO, TextIOWrapper
from types import SimpleNamespace

import boto3
import pytest

from weirline import __version__
from weirline.cli.main import main
from weirline.deployment import VARIABLE, Deployment, Warehouse


class Refusal(Exception):
    """Raise it from a route to have MWAA answer with this error."""

    def __init__(self, kind, status=400, **fields):
        self.kind, self.status, self.fields = kind, status, fields


def airflow_refuses(status, detail):
    side = "Client" if status < 500 else "Server"
    fields = {"RestApiStatusCode": status, "RestApiResponse": {"detail": detail}}
    return Refusal(f"RestApi{side}Exception", **fields)


class Mwaa(ThreadingHTTPServer):
    """`routes` maps "METHOD /path" to a reply, a Refusal, or a function of the call."""

    refusal = Refusal
    airflow_refuses = staticmethod(airflow_refuses)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.routes, self.calls, self.login = {}, [], {}
        self.environment = {
            "Name": "shop-dev",
            "Status": "AVAILABLE",
            "WebserverUrl": "example.airflow.invalid",
            "LastUpdate": {"Status": "SUCCESS", "CreatedAt": 1_780_000_000},
        }

    def in_turn(self, route, *replies):
        """Give these replies one after another, and the last from then on."""
        left = list(replies)
        self.routes[route] = lambda call: left.pop(0) if len(left) > 1 else left[0]

    def answer(self, path, call):
        if path.startswith("/environments/"):
            return {"Environment": self.environment}
        if path.startswith("/webtoken/"):
            return self.login
        self.calls.append(call)
        reply = self.routes.get(f"{call['Method']} {call['Path']}", airflow_refuses(404, "No such"))
        reply = reply(call) if callable(reply) else reply
        if isinstance(reply, Refusal):
            raise reply
        return {"RestApiStatusCode": 200, "RestApiResponse": reply}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        call = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            body = self.server.answer(self.path, call)
            self.send_response(200)
        except Refusal as refusal:
            body = refusal.fields
            self.send_response(refusal.status)
            self.send_header("x-amzn-ErrorType", refusal.kind)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def cloud(aws, monkeypatch):
    """moto, with a new session that a test may add its hooks to."""
    monkeypatch.setenv("AWS_DISABLE_HOST_PREFIX_INJECTION", "true")
    # The commands set these for their process, so have them put back afterwards.
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", boto3.Session())


@pytest.fixture
def mwaa(cloud, bucket, monkeypatch):
    server = Mwaa()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL_MWAA", f"http://127.0.0.1:{server.server_port}")
    warehouse = Warehouse(
        kind="serverless", identifier="w", host="h", port=1, database="d", user="u"
    )
    server.deployment = Deployment(
        env="dev",
        version=__version__,
        region="us-east-1",
        bucket=bucket,
        airflow_name="shop-dev",
        secrets_prefix=bucket,
        warehouse=warehouse,
    )
    monkeypatch.setenv(VARIABLE, server.deployment.model_dump_json())
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Call it with the text of weirline.toml that follows the name."""

    def write(text):
        (tmp_path / "weirline.toml").write_text(f'name = "{write.name}"\n{text}')
        return tmp_path

    write.name = f"p{uuid.uuid4().hex[:12]}"
    (tmp_path / "cdk.json").write_text("{}")
    monkeypatch.chdir(tmp_path)
    return write


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process."""

    def run(*arguments, feed=b""):
        monkeypatch.setattr(sys, "argv", ["weirline", *arguments])
        monkeypatch.setattr(sys, "stdin", TextIOWrapper(BytesIO(feed)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run
