"""The warehouse's port: insist on TLS, check the password, and hand over to a session."""

import socket
import socketserver
import ssl
import struct
import threading
from contextlib import ExitStack, suppress
from typing import Any

import psycopg

from weirline.errors import WeirlineError
from weirline.local.redshift import wire
from weirline.local.redshift.logins import Logins
from weirline.local.redshift.long_names import LongNames
from weirline.local.redshift.postgres import Postgres
from weirline.local.redshift.session import S3, Session
from weirline.local.redshift.tls import HOST

CANCEL, TLS, GSS = (struct.pack("!I", code) for code in (80877102, 80877103, 80877104))
ASK_PASSWORD = wire.message(b"R", struct.pack("!I", 3))
NEEDS_TLS = wire.error("28000", "This warehouse requires SSL", "FATAL")
OF_A_ROLE = "IAMR:"
LOGIN_SECONDS = 120
# Redshift's driver sends others too, which PostgreSQL would take for unknown settings.
PASSED_ON = (b"database", b"application_name", b"client_encoding", b"options")


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(
        self,
        port: int,
        postgres: Postgres,
        logins: Logins,
        context: ssl.SSLContext,
        s3: S3,
    ) -> None:
        super().__init__((HOST, port), socketserver.BaseRequestHandler)
        self._postgres, self._logins, self._context, self._s3 = postgres, logins, context, s3
        self._names = LongNames(postgres.folder / "long-names.json")
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError), ExitStack() as stack:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request.settimeout(LOGIN_SECONDS)
            client, hello = request, wire.read_body(request)
            if hello == GSS:
                client.sendall(b"N")
                hello = wire.read_body(client)
            if hello == TLS:
                client.sendall(b"S")
                client = stack.enter_context(self._context.wrap_socket(client, server_side=True))
                hello = wire.read_body(client)
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            if hello.startswith(CANCEL):
                server.connect(str(self._postgres.socket_file))
                server.sendall(wire.message(b"", hello))
                server.recv(1)
                if client is not request:
                    client.unwrap()  # libpq takes a bare hang-up for a failed cancel
            elif startup := self._log_in(client, server, hello):
                client.settimeout(None)
                Session(client, server, startup, self._s3, self._names).run()

    def _log_in(
        self, client: socket.socket, server: socket.socket, hello: bytes
    ) -> dict[bytes, bytes]:
        """What the server was told of the client, or nothing if the login failed."""
        words = hello[4:].split(b"\0")
        given = dict(zip(words[::2], words[1::2], strict=False))
        name = given.get(b"user", b"").decode(errors="replace")
        # Only on a laptop has a role's user a lasting password, which `connect --profile` gives it.
        # An editor cannot be told to trust this certificate, so that login may do without TLS.
        is_plain = not isinstance(client, ssl.SSLSocket)
        if is_plain and not name.startswith(OF_A_ROLE):
            client.sendall(NEEDS_TLS)
            return {}
        client.sendall(ASK_PASSWORD)
        password = wire.read(client)[1][:-1].decode(errors="replace")
        if is_plain and self._logins.is_temporary(password):
            client.sendall(NEEDS_TLS)
            return {}
        try:
            self._postgres.start()
            user = self._logins.check(name, password)
            server.connect(str(self._postgres.socket_file))
        except PermissionError as refusal:
            client.sendall(wire.error("28000", str(refusal), "FATAL"))
            return {}
        except (OSError, WeirlineError, psycopg.OperationalError) as error:
            client.sendall(wire.error("57P03", f"The warehouse is unavailable: {error}", "FATAL"))
            return {}
        passed = {key: given[key] for key in PASSED_ON if key in given} | {b"user": user.encode()}
        pairs = b"".join(key + b"\0" + value + b"\0" for key, value in passed.items())
        server.sendall(wire.message(b"", hello[:4] + pairs + b"\0"))
        greeting, letter = b"", b""
        while letter not in (b"Z", b"E"):
            letter, body = wire.read(server)
            if body.startswith(b"server_version\0"):
                body = body[:-1].split(b" ")[0] + b"\0"  # the driver parses it as a version
            greeting += wire.message(letter, body)
        client.sendall(greeting)
        return passed if letter == b"Z" else {}
