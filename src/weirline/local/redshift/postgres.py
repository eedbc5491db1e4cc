"""One PostgreSQL server, kept in a folder and reached only through a private socket."""

import hashlib
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from weirline.errors import WeirlineError
from weirline.local import tools, unprivileged

SUPERUSER = "postgres"
PORT = 5432  # only part of the socket's name: nothing listens on TCP
PATIENCE_SECONDS = 120


class Postgres:
    def __init__(
        self,
        folder: Path,
        *,
        durable: bool = True,
        settings: Mapping[str, str] | None = None,
        on_start: Callable[["Postgres"], None] = lambda _: None,
    ) -> None:
        """Without `durable`, data survives a crash of the server but not of the machine.

        `on_start` runs each time that the server has started, before any `start` returns.
        """
        self._on_start = on_start
        self.folder = folder.resolve()
        self.data = self.folder / "data"
        # A socket's path is limited to about 100 bytes, which a project's path may pass.
        digest = hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:16]
        self.socket = Path(f"/tmp/weirline-{os.geteuid()}-{digest}")
        self._settings = {
            "listen_addresses": "",
            "port": str(PORT),
            "unix_socket_directories": str(self.socket),
            "fsync": "on" if durable else "off",
            "timezone": "UTC",
            "jit": "off",
            "max_connections": "200",
            **(settings or {}),
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._lock = threading.RLock()

    @property
    def socket_file(self) -> Path:
        return self.socket / f".s.PGSQL.{PORT}"

    @property
    def pid(self) -> int | None:
        """The server's process id, while it runs."""
        process = self._process
        return process.pid if process and process.poll() is None else None

    def start(self) -> None:
        """Make sure that the server runs, making its data folder first if there is none."""
        with self._lock:
            if self.pid:
                return None
            if self._closed:
                raise WeirlineError(f"The server in {self.folder} has been shut down.")
            unprivileged.folder(self.folder)
            if not self.data.exists():
                self._initialise()
            self._end_leftovers()
            self._claim_socket_folder()
            options = [f"--{name}={value}" for name, value in self._settings.items()]
            log = self.folder / "postgres.log"
            with log.open("wb") as output:
                self._process = subprocess.Popen(
                    self._command("postgres", "-D", str(self.data), *options),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd="/",
                    env=_environment(),
                )
            deadline = time.monotonic() + PATIENCE_SECONDS
            while self.pid and time.monotonic() < deadline:
                try:
                    self.connect().close()
                except psycopg.OperationalError:
                    time.sleep(0.02)
                    continue
                try:
                    return self._on_start(self)
                except BaseException:
                    self.stop()
                    raise
            self.stop()
            cause = log.read_text(errors="replace")[-2000:]
            raise WeirlineError(
                f"PostgreSQL did not start in {self.data}:\n{cause}\n"
                "If that data can go, `weirline down --wipe` starts afresh."
            )

    def stop(self) -> None:
        """Stop the server, even if another process started it."""
        with self._lock:
            if self._process:
                self._process.send_signal(signal.SIGINT)  # the fast shutdown, which ends sessions
                try:
                    self._process.wait(PATIENCE_SECONDS)
                except subprocess.TimeoutExpired:
                    self._process.send_signal(signal.SIGQUIT)
                    self._process.wait()
                self._process = None
            self._end_leftovers()
            shutil.rmtree(self.socket, ignore_errors=True)

    def close(self) -> None:
        """Stop for good, so that a login under way cannot start the server again."""
        self._closed = True
        self.stop()

    def connect(self, database: str = "postgres") -> psycopg.Connection[tuple[Any, ...]]:
        """A superuser's connection that commits each statement."""
        return psycopg.connect(
            host=str(self.socket), port=PORT, user=SUPERUSER, dbname=database, autocommit=True
        )

    def save(self, copy: Path) -> None:
        """Copy the data to a new folder. The server stops for it, until the next `start`."""
        with self._lock:
            self.stop()
            _copy(self.data, copy)

    def restore(self, copy: Path) -> None:
        with self._lock:
            self.stop()
            unprivileged.folder(self.folder)
            _copy(copy, self.data)

    def _initialise(self) -> None:
        # Under another name until it is whole, so that an interrupted start leaves no half.
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        # Text sorts by its bytes, as on Redshift, while upper() and lower() know Unicode.
        letters = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        options = ["--auth=trust", "--encoding=UTF8", "--locale=C", f"--lc-ctype={letters}", "-N"]
        done = subprocess.run(
            self._command("initdb", "-D", str(draft), "-U", SUPERUSER, *options),
            capture_output=True,
            text=True,
            cwd="/",
            env=_environment(),
        )
        if done.returncode:
            raise WeirlineError(f"PostgreSQL could not set up {self.data}:\n{done.stderr}")
        draft.rename(self.data)

    def _command(self, program: str, *arguments: str) -> list[str]:
        programs = tools.postgres()
        return unprivileged.command([str(programs / program), *arguments], self.folder, programs)

    def _end_leftovers(self) -> None:
        """End what a killed owner left on this data: a server's processes all work in it."""
        lock = self.data / "postmaster.pid"
        if not lock.exists():
            return
        leftovers = [
            process
            for process in psutil.process_iter(["name", "cwd"])
            if process.info["name"] == "postgres" and process.info["cwd"] == str(self.data)
        ]
        for process in leftovers:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while any(map(_runs, leftovers)) and time.monotonic() < deadline:
            time.sleep(0.02)
        lock.unlink(missing_ok=True)

    def _claim_socket_folder(self) -> None:
        """Whoever can enter this folder is a superuser, so it must be new and ours."""
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(self.socket.lstat().st_mode):
                shutil.rmtree(self.socket)
        self.socket.mkdir(mode=0o700)
        unprivileged.give(self.socket)


def _runs(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _environment() -> dict[str, str]:
    # On macOS the server refuses to start without a locale.
    return {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}


def _copy(source: Path, target: Path) -> None:
    draft = target.with_name(target.name + ".draft")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(source, draft)
    for path in (draft, *draft.rglob("*")):
        unprivileged.give(path)
    shutil.rmtree(target, ignore_errors=True)
    draft.rename(target)
