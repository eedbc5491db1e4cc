"""Slow steps of talking to AWS and Redshift, for a module's `prepare()` to take once.

Both are patches, so each does nothing with a version of its package that it is not tested with.
"""

import json
import socket
import ssl
import sys
from collections.abc import Callable
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import IO, Any

import boto3
import botocore.session
from botocore import loaders

# The minor versions in the workers' environment and in dbt's.
TESTED = {"botocore": ("1.43", "1.45"), "redshift-connector": ("2.1",)}


def is_tested(package: str) -> bool:
    return ".".join(metadata.version(package).split(".")[:2]) in TESTED[package]


def preload(*services: str) -> None:
    """Read these services' API models, so that a fork's first client is quick.

    Only the files are shared. Each fork makes its own session, from its own variables.
    """
    if not is_tested("botocore"):
        return
    botocore.session.create_loader = _shared_loader
    session = boto3.Session("none", "none", region_name="us-east-1")
    for service in services:
        session.client(service)  # type: ignore[call-overload]


@cache
def _shared_loader(search_path_string: str | None = None) -> loaders.Loader:
    loader = loaders.create_loader(search_path_string)
    vars(loader)["file_loader"] = _LeanFiles()
    return loader


class _LeanFiles(loaders.JSONFileLoader):
    """Reads a model into plain dicts, without the prose that only `help()` would show."""

    def _load_file(self, full_path: str, open_method: Callable[..., IO[bytes]]) -> Any:
        if not Path(full_path).is_file():
            return None
        with open_method(full_path, "rb") as file:
            return json.load(file, object_hook=_lean)


def _lean(entries: dict[str, Any]) -> dict[str, Any]:
    for name, value in entries.items():
        if isinstance(value, str):
            entries[name] = "" if name == "documentation" else sys.intern(value)
    return entries


class _Loaded(ssl.SSLContext):
    def load_default_certs(self, *_: Any, **__: Any) -> None:
        pass

    load_verify_locations = load_default_certs

    def wrap_socket(self, sock: socket.socket, *arguments: Any, **named: Any) -> ssl.SSLSocket:
        # Otherwise the login waits 40 ms for the handshake's last packet to be acknowledged.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return super().wrap_socket(sock, *arguments, **named)


def share_redshift_tls() -> None:
    """Read the certificates that redshift_connector trusts once, not for each connection.

    The driver takes no context from outside, and alone calls `SSLContext()` with no protocol.
    """
    if not is_tested("redshift-connector"):
        return
    make = ssl.SSLContext.__new__
    shared = make(_Loaded, ssl.PROTOCOL_TLS_CLIENT)
    shared.check_hostname = False  # as the driver expects; it sets this for verify-full
    bundle = resources.files("redshift_connector") / "files/redshift-ca-bundle.crt"
    shared.set_default_verify_paths()
    ssl.SSLContext.load_verify_locations(shared, str(bundle))

    def new(cls: type[ssl.SSLContext], *arguments: Any, **named: Any) -> ssl.SSLContext:
        return make(cls, *arguments, **named) if arguments or named else shared

    ssl.SSLContext.__new__ = staticmethod(new)  # type: ignore[method-assign,assignment]
