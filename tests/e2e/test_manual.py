"""The reference pages' commands, run on the laptop stack whichever environment they name."""

import time

from tests.fixtures import docs
from weirline.quotes import market

# These would disturb the stack that all tests share, and have tests of their own.
APART = ("init", "demo", "up", "down", "secret", "rollback", "backfill")
OF_OWN_PROJECT = ("my_project", "orders", "raw_data.orders", "unique_people_id")
OF_A_DATABASE = ("app", "load-app", "raw_app.", "loads")


def test_every_command_of_the_manual_succeeds(laptop):
    for name, at in (("latest.json", time.time()), ("history.json", time.time() - 600)):
        (laptop.root / name).write_bytes(market.body(market.latest([1, 1027], "USD", at)))
    laptop.cli("load", "latest.json")
    ran = set()
    for arguments in map(_local, docs.commands(docs.REFERENCE)):
        own = any(word.startswith(OF_OWN_PROJECT + OF_A_DATABASE) for word in arguments)
        if arguments[0] not in APART and not own and arguments not in ran:
            done = laptop.cli(*arguments, check=False)
            assert done.returncode == 0, f"{arguments}\n{done.stdout}{done.stderr}"
            ran.add(arguments)
    assert len(ran) > 15


def _local(arguments):
    for option in ("--env", "--wait"):
        if option in arguments:
            at = arguments.index(option)
            arguments = arguments[:at] + arguments[at + 2 :]
    return arguments
