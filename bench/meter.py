"""CPU time and memory of all the processes that work in some folders."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from weirline.local import processes

MB = 1_000_000


@dataclass(frozen=True)
class Sample:
    wall: float
    cpu: float


@dataclass
class Series:
    """One side's runs of one case."""

    samples: list[Sample] = field(default_factory=list)  # the cold one, then the steady ones
    first: Sample | None = None  # after a boot
    peak_mb: float = 0


def members(folders: Sequence[Path]) -> list[psutil.Process]:
    """Detached processes are found too: by their variables, or PostgreSQL's by where they work."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process in found:
                continue
            environ = process.environ()
            # A warm process keeps HOME and none of the others.
            names = (processes.MARK, "TMPDIR", "HOME")
            places = [process.cwd(), *(environ.get(name, "/") for name in names)]
            if any(Path(place).is_relative_to(folder) for place in places for folder in folders):
                # The supervisor is the parent of every component, whoever it works for.
                alone = environ.get(processes.MARK, "").endswith("supervisor")
                found |= {process, *([] if alone else process.children(recursive=True))}
    return list(found)


def cpu(folders: Sequence[Path]) -> float:
    """Seconds used so far. A process that has ended counts with the parent that waited for it."""
    total = 0.0
    for process in members(folders):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def machine_cpu() -> float:
    """Seconds used by everything. On a quiet machine, it shows whether `cpu` misses a process."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def memory(folders: Sequence[Path]) -> float:
    """Megabytes in use, with shared pages divided among those who share them."""
    total = 0
    for process in members(folders):
        with suppress(psutil.Error):
            used = process.memory_full_info()
            total += getattr(used, "pss", used.uss)
    return total / MB


@contextmanager
def peak_memory(folders: Sequence[Path], series: Series) -> Iterator[None]:
    """Note the most that the block adds. Reading takes time, so steady runs do without it."""
    idle, over = memory(folders), threading.Event()

    def read() -> None:
        while not over.wait(0.25):
            series.peak_mb = max(series.peak_mb, memory(folders) - idle)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield
    finally:
        over.set()
        reader.join()


def wait_until_idle() -> None:
    """For three quiet seconds, or at most a minute."""
    for _ in range(20):
        before = machine_cpu()
        time.sleep(3)
        if machine_cpu() - before < 1.2:
            return
