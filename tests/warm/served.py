"""A module for the warm process to serve."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from weirline.warm import memory

seen, warmed = [], []


def prepare():
    global prepared_with
    prepared_with = dict(os.environ)


def warm_up():
    warmed.append("once")


def handle(request):
    seen.append(request)
    verb, _, argument = request.partition(" ")
    facts = {"pid": os.getpid(), "parent": os.getppid(), "seen": seen, "cwd": str(Path.cwd())}
    facts |= {"env": dict(os.environ), "prepared_with": prepared_with, "warmed": warmed}
    facts["umask"] = os.umask(0o022)
    facts["recalled"] = (memory.recall("key") or b"").decode()
    if verb in ("wait", "ignore"):
        facts["helper"] = subprocess.Popen(["/bin/sleep", "600"]).pid
    print(json.dumps(facts))
    if verb == "keep":
        memory.keep("key", argument.encode())
    elif verb == "raise":
        raise ValueError(argument)
    elif verb == "wait":
        try:
            while not Path(argument).exists():
                time.sleep(0.02)
        except KeyboardInterrupt:
            print("interrupted", end="")
            raise
    elif verb == "ignore":
        os.kill(os.getpid(), signal.SIGSTOP)
    return 7
