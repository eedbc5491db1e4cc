import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from weirline.quotes.market import Market


@pytest.fixture
def api():
    """A server that gives `replies` in turn, then repeats the last, and keeps each request.

    A reply is a body, (status, body[, headers]), or a function that writes to the handler.
    """
    script = SimpleNamespace(replies=[], requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            script.requests.append(
                SimpleNamespace(
                    path=url.path, query=dict(parse_qsl(url.query)), headers=self.headers
                )
            )
            reply = script.replies.pop(0) if len(script.replies) > 1 else script.replies[0]
            try:
                if callable(reply):
                    return reply(self)
                status, body, *headers = reply if isinstance(reply, tuple) else (200, reply)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **dict(*headers)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)
            except ConnectionError:
                pass  # the client has given up, as some tests want

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        script.url = f"http://127.0.0.1:{server.server_port}"
        yield script
        server.shutdown()


@pytest.fixture
def market():
    with Market() as running:
        yield running
