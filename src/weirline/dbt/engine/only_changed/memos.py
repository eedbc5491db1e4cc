"""Each node's last good build, in the bucket. A memo is a fact, so an old one is never wrong."""

import zlib
from collections.abc import Mapping

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import TypeAdapter

from weirline.aws import s3
from weirline.dbt.plan.changes import Memo
from weirline.history.record import pack, unpack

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
