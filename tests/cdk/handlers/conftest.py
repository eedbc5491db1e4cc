"""Call the handlers as CloudFormation does, and take their answer at a loopback address."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from weirline.cdk.handlers import cloudformation


@pytest.fixture
def inbox():
    """A server that keeps each JSON body, and answers with the statuses in `.refusals` first."""
    box = SimpleNamespace(bodies=[], sizes=[], refusals=[])

    class Receiver(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            box.bodies.append(json.loads(body))
            box.sizes.append(len(body))
            self.send_response(box.refusals.pop() if box.refusals else 200)
            self.end_headers()

        do_POST = do_PUT

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        box.url = f"http://127.0.0.1:{server.server_port}/MARKER"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield box
        server.shutdown()


@pytest.fixture
def send(inbox, monkeypatch):
    def send(action, kind, properties, *, stack="UPDATE_IN_PROGRESS", seconds=900, **event):
        # moto cannot hold a stack in the middle of an operation.
        monkeypatch.setattr(cloudformation.Request, "stack_status", lambda self: stack)
        event |= {
            "RequestType": action,
            "ResourceType": f"Custom::{kind}",
            "ResourceProperties": properties,
            "ResponseURL": inbox.url,
            "StackId": "stack",
            "RequestId": "request",
            "LogicalResourceId": kind,
        }
        context = SimpleNamespace(get_remaining_time_in_millis=lambda: seconds * 1000)
        cloudformation.handle(event, context)
        return inbox.bodies[-1]

    return send


@pytest.fixture
def succeed(send):
    def succeed(*arguments, **options):
        answer = send(*arguments, **options)
        assert answer["Status"] == "SUCCESS", answer
        return answer

    return succeed
