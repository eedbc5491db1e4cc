"""Progress for people, on standard error, so that standard output holds results alone."""

import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
