"""A module whose functions are called from another process."""

import os

from weirline.errors import BadInput, WeirlineError
from weirline.warm import calls

handle = calls.answer
seen = []


def prepare():
    pass


def add(value):
    print("adding", end="" if value == "no line end" else "\n")
    seen.append(value)
    return seen


def fail(how):
    if how == "exit":
        os._exit(1)
    raise {"input": BadInput, "passing": WeirlineError, "bug": KeyError}[how]("the cause")
