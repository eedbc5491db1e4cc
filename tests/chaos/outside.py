"""What lies outside the stack, made unreliable: S3, the credentials API and CoinMarketCap."""

import http.client
import itertools
import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import tenacity

from weirline.errors import WeirlineError
from weirline.quotes import market

STALL = 8
REFUSALS = {
    "s3": {
        "fail": (500, b"<Error><Code>InternalError</Code></Error>"),
        "limit": (503, b"<Error><Code>SlowDown</Code></Error>"),
    },
    "api": {
        "fail": (502, b"<html>Bad gateway</html>"),
        "limit": (429, market.body(None, 0, 1008, "The minute's limit is spent.")),
    },
}

# The checks read a warehouse that is being restarted under them.
persistently = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type((psycopg.OperationalError, WeirlineError)),
    stop=tenacity.stop_after_delay(120),
    wait=tenacity.wait_fixed(0.5),
    reraise=True,
)


class Relay(ThreadingHTTPServer):
    """Passes requests on to a loopback port, and spoils the next few when it is told to."""

    def __init__(self, name, port):
        super().__init__(("127.0.0.1", 0), _Pass)
        self.name, self.port = name, port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spoiled = threading.Event()
        self.passwords = set()
        self.coming = []
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def spoil(self, how, requests, after=0):
        self.spoiled.clear()
        self.coming = [how] * requests + [None] * after

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients are killed in the middle of their requests."""


class _Pass(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        sent, how = self.rfile.read(int(self.headers.get("Content-Length", 0))), None
        with suppress(IndexError):
            how = self.server.coming.pop()
        if how:
            self.server.spoiled.set()
        if refusal := REFUSALS.get(self.server.name, {}).get(how):
            return self.answer(*refusal, [("Retry-After", "1")])
        if how == "stall":
            time.sleep(STALL)
        onward = http.client.HTTPConnection("127.0.0.1", self.server.port())
        asked = {name: value for name, value in self.headers.items() if name != "Expect"}
        onward.request(self.command, self.path, sent, asked)
        reply = onward.getresponse()
        body = reply.read()
        onward.close()
        if b'"dbPassword"' in body:
            self.server.passwords.add(json.loads(body)["dbPassword"])
        if how == "cut" and not body:  # a write that was made, and whose answer is lost
            self.close_connection = True
            return None
        return self.answer(reply.status, body, reply.getheaders(), cut=how == "cut")

    do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = relay

    def answer(self, status, body, headers, cut=False):
        self.send_response_only(status)
        given = {name.title(): value for name, value in headers}
        given.pop("Transfer-Encoding", None)
        for name, value in ({"Content-Length": len(body)} | given).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection |= cut

    def log_message(self, *_):
        pass


def fast_market():
    """A market whose prices move on at every second request, so that half are repeats."""
    start, requests = time.time() - 30 * 86400, itertools.count()
    return market.Market(limit=10**9, clock=lambda: start + next(requests) // 2 * 300).start()
