"""Each node's last good build, in the bucket. A memo is a fact, so an old one is never wrong."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import TypeAdapter

from weirline.aws import s3
from weirline.history.record import pack, unpack

NAMED = 3  # inputs in a reason


@dataclass(frozen=True)
class Memo:
    recipe: str
    tables: list[tuple[str, ...]]  # as its SQL names them
    steps: list[str]
    inputs: dict[str, str]  # what each table held
    own: str | None  # what its own held afterwards
    seconds: float
    settled: bool = True  # False if it reads its own table, and the build changed that
    announced: bool = False  # whether its asset has been emitted

    def differs_from(self, last: "Memo | None") -> str:
        """Why a build now could give something else than the last, or nothing."""
        if last is None:
            return "no earlier build of it is on record"
        if self.recipe != last.recipe:
            return "its SQL, hooks or settings have changed"
        names = sorted(self.inputs.keys() | last.inputs.keys())
        if changed := [name for name in names if self.inputs.get(name) != last.inputs.get(name)]:
            more = f" and {len(changed) - NAMED} more" if len(changed) > NAMED else ""
            return f"it reads {', '.join(changed[:NAMED])}{more}, which changed"
        return "" if last.settled else "it reads its own table, which its last build changed"

    def no_longer_holds(self, own: str | None) -> str:
        if own == self.own:
            return ""
        return "its table has been changed since its last build" if own else "its table is gone"


_MEMOS = TypeAdapter(dict[str, Memo])


def load(bucket: str, key: str) -> dict[str, Memo]:
    """Missing or damaged memos mean a full build."""
    try:
        found = s3.get(bucket, key)
        return _MEMOS.validate_python(unpack(found[0])) if found else {}
    except (BotoCoreError, ClientError, OSError, EOFError, ValueError, zlib.error):
        return {}


def save(bucket: str, key: str, memos: Mapping[str, Memo]) -> None:
    s3.put(bucket, key, pack({id: vars(memo) for id, memo in memos.items()}))
