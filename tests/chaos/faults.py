"""The faults. Each waits a little for its target, and says whether it hit."""

import os
import signal
import time
from contextlib import suppress
from functools import partial

import psutil
import psycopg

from tests.chaos import application, loads, mending
from tests.chaos.arena import WORKERS, wait_for
from tests.fixtures.commits import cut
from weirline.local import processes

AIM = 12  # seconds to wait for a target
SIGNALS = (signal.SIGTERM, signal.SIGKILL)


def kill_on_worker(kind, number, arena, draw):
    if not wait_for(lambda: arena.on_workers()["job"], AIM):
        return False
    time.sleep(draw.uniform(0, 1))
    targets = arena.on_workers()[kind]
    return bool(targets) and _send(draw.choice(targets), number)


def kill_component(name, number, arena, draw):
    name = draw.choice(WORKERS) if name == "worker" else name
    wait_for(lambda: arena.on_workers()["job"], AIM)
    pid = arena.pid(name)
    return bool(pid) and _send(psutil.Process(pid), number)


def restart_warehouse(number, arena, draw):
    busy = "select 1 from pg_stat_activity where usename like 'IAMR:%' and state <> 'idle'"
    wait_for(lambda: arena.rows(busy), AIM)
    server = arena.alive(arena.warehouse)
    return bool(server) and _send(server, number)


def kill_command(arena, draw):
    if not wait_for(lambda: arena.command.state() == "running", AIM):
        return False
    time.sleep(draw.uniform(0, 2))
    return arena.command.state() == "running" and _send(arena.command.process, signal.SIGKILL)


def cut_commit(when, tables, arena, draw):
    table = draw.choice(tables)
    arena.rows("select 1")
    with (
        suppress(psycopg.errors.DeadlockDetected),
        cut(when, arena.warehouse, arena.deployment.warehouse.database, table) as happened,
    ):
        return happened.wait(2 * AIM)
    return False


def spoil(service, how, arena, draw):
    relay = getattr(arena, service)
    # More than boto3's five attempts now and then, and starting at any step of a task.
    most, after = {"s3": (8, 12), "api": (3, 0)}[service]
    relay.spoil(how, 1 if how == "stall" else draw.randint(1, most), draw.randint(0, after))
    return relay.spoiled.wait(AIM)


def fill_disk(arena, draw):
    ballast = processes.machine(arena.folder) / "ballast"
    wait_for(lambda: arena.on_workers()["task"], AIM)
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(1 << 16))
    full = os.statvfs(ballast).f_bavail == 0
    time.sleep(draw.uniform(2, 6))
    ballast.unlink()
    return full


def sync(arena, draw):
    arena.write_models(extra=draw.random() < 0.5)
    return bool(arena.sync())


def rollback(arena, draw):
    return arena.cli("rollback", check=False).returncode == 0


def _send(process, number):
    with suppress(psutil.NoSuchProcess):
        process.send_signal(number)
        return True
    return False


ON_WORKER = {"task": "a task", "job": "dbt or the loader", "warm": "a warm process"}
WRITTEN = {
    "a model's": ("dbt.quote", "dbt.b", "dbt.d"),
    "a load's": ("public.quote", *loads.TABLES.values()),
}
FAULTS = {
    **{
        f"{number.name} {what}": partial(kill_on_worker, kind, number)
        for kind, what in ON_WORKER.items()
        for number in SIGNALS
    },
    **{
        f"{number.name} the {name}": partial(kill_component, name, number)
        for name in ("worker", "triggerer", "scheduler")
        for number in SIGNALS
    },
    "restart the warehouse": partial(restart_warehouse, signal.SIGINT),
    "SIGKILL the warehouse": partial(restart_warehouse, signal.SIGKILL),
    **{
        f"cut {when} {whose} commit": partial(cut_commit, when, tables)
        for when in ("before", "after")
        for whose, tables in WRITTEN.items()
    },
    "SIGKILL weirline load": kill_command,
    **{
        f"{service}: {how}": partial(spoil, service, how)
        for service in ("s3", "api")
        for how in ("fail", "stall", "limit", "cut")
    },
    "fill the disk": fill_disk,
    "sync": sync,
    "rollback": rollback,
}


def during(doing, fault, arena, draw):
    return bool(wait_for(lambda: arena.mending.doing == doing, 5 * AIM)) and fault(arena, draw)


def kill_at_commit(table, arena, draw):
    """A job of the workers is killed while a transaction that writes the table is open."""
    writing = (
        "select 1 from pg_locks where relation = to_regclass(%s) and mode like '%%Exclusive%%'"
    )
    deadline = time.monotonic() + 2 * AIM
    with arena.warehouse.connect(arena.deployment.warehouse.database) as connection:
        while not connection.execute(writing, [table]).fetchall():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
    running = arena.on_workers()
    return sum(_send(process, signal.SIGKILL) for process in running["job"] + running["task"]) > 0


_REPAIRS = {"run": "dbt.gated_log", "restore": "dbt.gated", "undo": mending.RAW}
OF_TEST_FIRST = {
    f"{name} of a {doing}": partial(during, doing, fault)
    for doing, table in _REPAIRS.items()
    for name, fault in {
        "cut before the commit": partial(cut_commit, "before", [table]),
        "cut after the commit": partial(cut_commit, "after", [table]),
        "SIGKILL in the transaction": partial(kill_at_commit, table),
    }.items()
}


def cut_source_off(arena, draw):
    return bool(wait_for(arena.application.server.cut_off, 2 * AIM))


def restart_source(arena, draw):
    server = arena.application.server
    if not wait_for(server.sessions, 2 * AIM):
        return False
    server.process.send_signal(draw.choice([signal.SIGINT, signal.SIGQUIT]))
    server.process.wait()
    time.sleep(draw.uniform(0, 3))
    server.start()
    return True


OF_A_DATABASE = {
    "cut the source off": cut_source_off,
    "restart the source": restart_source,
    "cut before a copy's commit": partial(cut_commit, "before", application.TABLES),
    "cut after a copy's commit": partial(cut_commit, "after", application.TABLES),
    "SIGKILL in a copy's transaction": partial(kill_at_commit, application.TABLES[0]),
}
