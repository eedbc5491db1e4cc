"""Hand a request to a warm process, or failing that to a fresh one. This must import quickly."""

import fcntl
import hashlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from threading import Event, Lock

from weirline.errors import BadInput, WeirlineError
from weirline.warm import place

READY = b"\0ready "
STATUS = b"\0status "
GRACE = 25  # seconds that a request has to stop in
PATIENCE = 120  # seconds that a warm process has to answer in, its imports included
IDLE = 900  # seconds after its last request at which a warm process exits
MOST = 3  # warm processes for one TMPDIR
# Each holds the idle time; 0 means no warm process. The second is the Airflow option weirline.warm.
SWITCHES = ("WEIRLINE_WARM", "AIRFLOW__WEIRLINE__WARM")
# These take effect when Python starts or imports. A warm process is given no other variable.
# A mere prefix would let in secrets, such as LANGCHAIN_API_KEY.
STARTUP = re.compile(
    r"HOME|LANG|LANGUAGE|LC_[A-Z]+|PYTHON[A-Z0-9]+|(DY)?LD_(\w+_PATH|PRELOAD|INSERT_LIBRARIES)"
    r"|SSL_CERT_(FILE|DIR)|OPENSSL_(CONF\w*|MODULES|ENGINES|\w*FIPS\w*|\w+cap)"
)

BOOT = Path(__file__).with_name("boot.py")

_reading_umask = Lock()


def run(
    module: str,
    request: str,
    on_line: Callable[[str], object],
    *,
    python: str = sys.executable,
    env: Mapping[str, str] | None = None,
    warm: bool = True,
    stop: Event | None = None,
    folder: Path | None = None,
) -> int | None:
    """Return what `module.handle(request)` returned, or None if its process died.

    Setting `stop`, or an exception in this thread, interrupts the request and waits for its end.
    A `folder` has warm processes of its own. Otherwise all with one TMPDIR share them.
    """
    env, stop = dict(os.environ if env is None else env), stop or Event()
    asked = {"request": request, "env": env, "cwd": str(Path.cwd()), "umask": _umask()}
    message = json.dumps(asked).encode() + b"\n"
    startup = {name: value for name, value in env.items() if STARTUP.fullmatch(name)}
    idle = _idle(env) if warm else 0
    if idle and (connection := _warm(module, python, startup, idle, stop, folder)):
        return _converse(connection, message, on_line, stop)
    ours, theirs = socket.socketpair()
    with theirs:
        process = _spawn(python, module, startup, [theirs.fileno()], output=theirs.fileno())
    try:
        return _converse(ours, message, on_line, stop)
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        process.kill()
        process.wait()


def _umask() -> int:
    """It can be read only by setting it."""
    with _reading_umask:
        os.umask(umask := os.umask(0o077))
    return umask


def _idle(env: Mapping[str, str]) -> float:
    name = next((name for name in SWITCHES if env.get(name)), None)
    value = env[name].strip().lower() if name else IDLE
    try:
        return 0 if value in ("off", "false", "no") else max(0, float(value))
    except ValueError:
        raise BadInput(f"{name} is {value!r}. Give seconds to stay warm, or 0 for off.") from None


def _converse(
    connection: socket.socket, message: bytes, on_line: Callable[[str], object], stop: Event
) -> int | None:
    pid = None
    with closing(connection):
        try:
            for line in _lines(connection, stop):
                text, ended, status = line.partition(STATUS)
                if pid is None and line.startswith(READY):
                    pid = int(line.removeprefix(READY))
                    with suppress(OSError):  # it died, or has been told to stop
                        connection.settimeout(None)
                        connection.sendall(message)
                elif text or not ended:
                    on_line(text.decode(errors="replace"))
                if ended:
                    return int(status)
            _kill(pid)  # It died, and what it had started must not go on.
        except _Stuck:
            _kill(pid)
        except BaseException:
            stopped = Event()
            stopped.set()
            try:
                any(STATUS in line for line in _lines(connection, stopped))
            except _Stuck:
                _kill(pid)
            raise
    return None


class _Stuck(Exception):
    """A request was told to stop, and its process is neither dead nor done."""


def _kill(pid: int | None) -> None:
    if pid is not None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def _lines(connection: socket.socket, stop: Event) -> Iterator[bytes]:
    pending, deadline = bytearray(), None
    while True:
        if stop.is_set() and deadline is None:
            deadline = time.monotonic() + GRACE + 1
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
        if deadline is not None and time.monotonic() > deadline:
            raise _Stuck
        connection.settimeout(0.2)
        try:
            chunk = connection.recv(1 << 16)
        except TimeoutError:
            continue
        except ConnectionError:
            break
        if not chunk:
            break
        pending += chunk
        if b"\n" in chunk:
            *whole, pending = pending.split(b"\n")
            yield from map(bytes, whole)
    if pending:
        yield bytes(pending)


def _warm(
    module: str, python: str, startup: dict[str, str], idle: float, stop: Event, folder: Path | None
) -> socket.socket | None:
    """A connection that a fork of a warm process has answered. Nothing has been sent on it."""
    connection = socket.socket(socket.AF_UNIX)
    with suppress(OSError, WeirlineError):
        home = place.home(folder)
        role = _digest(home, module, python)
        pid_file = home / f"{role}-{_digest(startup, _versions(python, startup))}.pid"
        address = str(place.socket_path(pid_file))
        connection.settimeout(1)
        if connection.connect_ex(address):
            _start(pid_file, python, module, startup, idle)
            connection.close()
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(1)
            connection.connect(address)
        for _ in range(PATIENCE):
            with suppress(TimeoutError):
                if stop.is_set() or connection.recv(1, socket.MSG_PEEK):
                    return connection
                break
        else:
            place.stop(pid_file)
    connection.close()
    return None


def _start(pid_file: Path, python: str, module: str, startup: dict[str, str], idle: float) -> None:
    """Listen first and start the process after, so that callers queue while it imports."""
    with pid_file.with_name("starting").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if place.alive(pid_file):
            return  # another task has just started it
        _make_room(pid_file)
        with pid_file.open("w") as held, socket.socket(socket.AF_UNIX) as listener:
            fcntl.flock(held, fcntl.LOCK_EX)
            address = place.socket_path(pid_file)
            address.unlink(missing_ok=True)
            listener.bind(str(address))
            listener.listen(128)
            given = [listener.fileno(), held.fileno()]
            _spawn(python, module, startup, given, str(pid_file), str(idle)).wait()


def _make_room(pid_file: Path) -> None:
    """Stop the stale process that this one replaces, and the oldest of too many."""
    role = pid_file.name.split("-")[0]
    others = sorted(set(pid_file.parent.glob("*.pid")) - {pid_file}, key=os.path.getmtime)
    wanted = [path for path in others if not path.name.startswith(role) and place.alive(path)]
    for path in set(others) - set(wanted[1 - MOST :]):
        place.stop(path)
        place.socket_path(path).unlink(missing_ok=True)


def _spawn(
    python: str,
    module: str,
    startup: dict[str, str],
    descriptors: list[int],
    *arguments: str,
    output: int = subprocess.DEVNULL,
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [python, "-P", BOOT, module, *map(str, descriptors), *arguments],
        # Without this, macOS ends a fork that looks up its proxy settings.
        env={**startup, "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        pass_fds=descriptors,
        start_new_session=True,
    )


def _versions(python: str, startup: dict[str, str]) -> list[tuple[str, int]]:
    """When our code, the environment's packages and the trusted certificates last changed."""
    code = (
        f"{folder}/{name}"  # Each request lists these, and a Path would take longer than its stat.
        for folder, _, names in os.walk(BOOT.parent.parent)
        for name in names
        if name.endswith(".py")
    )
    others = [
        *Path(python).parent.parent.glob("lib/python*/site-packages"),
        *filter(Path.is_file, [Path(startup.get("SSL_CERT_FILE", ""))]),
    ]
    paths = sorted([*code, *map(str, others)])
    return [(path, os.stat(path).st_ctime_ns) for path in paths]  # noqa: PTH116


def _digest(*values: object) -> str:
    text = json.dumps(values, default=str, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
