"""Progress for people, on standard error, so that standard output holds results alone."""

import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def several(count: int, noun: str, plural: str = "") -> str:
    """As in "1 row" and "2 rows". Give the `plural` where an s does not make it."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
