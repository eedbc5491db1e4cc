"""Make a bundle live. `weirline sync` and the deploy's Lambda both come through here.

The order is: upload what is immutable, move the pointer, copy the DAG files, prune. Before the
pointer moves nothing that Airflow reads has changed, and what follows it is safe to repeat.
"""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from weirline.aws import s3
from weirline.errors import BadInput, WeirlineError
from weirline.releases import layout, pointer
from weirline.releases.pointer import Move, Mover, Pointer

KEPT_MOVES = 20
# A run may still be pinned to a release for this long after it stopped being live.
GRACE = timedelta(days=7)


def sync(bucket: str, bundle: Path) -> Move:
    """Publish the bundle in the folder `bundle`, and return what is then live."""
    before = pointer.read(bucket)
    move = _upload(bucket, bundle, before, "sync")
    return _go_live(bucket, before, move, before.deployed, bundle)


def deploy(bucket: str, bundle: Path, *, rolling_back: bool = False) -> Move:
    """Publish only what differs from the last deploy, so that a sync or rollback since then holds.

    While CloudFormation rolls back it passes the bundle of the deploy before. What was live just
    before the failed deploy then comes back, whatever had put it there.
    """
    before = pointer.read(bucket)
    move = _upload(bucket, bundle, before, "deploy")
    brought = (move.release, move.dags)
    if before.history and before.deployed:
        live = before.live
        if brought == (live.release, live.dags) and not rolling_back:
            pass  # the same files, whose graph a newer weirline may draw differently
        elif before.deployed == brought:
            move = live
        elif rolling_back:
            undo = live.by == "deploy" and len(before.history) > 1
            move = replace(before.history[1], by="rollback", at=move.at) if undo else live
        elif before.deployed[0] == move.release != live.release:
            move = replace(live, dags=move.dags, by=move.by, at=move.at)
    return _go_live(bucket, before, move, brought, bundle)


def rollback(bucket: str, release: str | None = None) -> Move:
    """Undo the last sync or deploy, or go back to `release` and the DAG files that it had."""
    before = pointer.read(bucket)
    move = _named(before, release) if release is not None else _previous(before)
    return _go_live(bucket, before, replace(move, by="rollback", at=_now()), before.deployed)


def _named(before: Pointer, release: str) -> Move:
    for move in before.history:
        if move.release == release.strip().lower():
            return move
    raise BadInput(f"There is no release {release!r}. `weirline releases` lists those kept.")


def _previous(before: Pointer) -> Move:
    """Replay the history as a stack, so that what a rollback undid is not returned to."""
    stack: list[Move] = []
    for move in reversed(before.history):
        if move.by == "rollback" and move in stack:
            while stack.pop() != move:
                pass
        stack.append(move)
    if len(stack) < 2:
        raise WeirlineError(f"Nothing older than release {before.live.release} is kept.")
    return stack[-2]


def _upload(bucket: str, bundle: Path, before: Pointer, by: Mover) -> Move:
    move = Move(**json.loads((bundle / layout.INDEX).read_bytes()), by=by, at=_now())
    # Any other file is written even if it is there, which makes it too young to be pruned.
    there = before.live.files if before.history else ()
    for name in move.files:
        if name not in there:
            _put(bucket, bundle / name)
    return move


def _put(bucket: str, file: Path) -> None:
    """Each upload gets an ETag of its own, so that a prune which saw an older one spares it.

    S3 can delete on condition of an ETag, and not of age. Zip and JSON both allow trailing blanks.
    """
    blanks = bytes(b" \t"[byte & 1] for byte in os.urandom(64))
    s3.put(bucket, layout.PREFIX + file.name, file.read_bytes() + blanks)


def _go_live(
    bucket: str,
    before: Pointer,
    move: Move,
    deployed: tuple[str, str] | None,
    bundle: Path | None = None,
) -> Move:
    history = before.history if before.history[:1] == (move,) else (move, *before.history)
    after = Pointer(_recent(history), deployed, before.etag)
    if (after.history, after.deployed) != (before.history, before.deployed):
        pointer.write(bucket, after, json.loads(_part(bucket, layout.graph_file(move.graph))))
    if bundle:
        _restore(bucket, bundle, move)
    _prune(bucket, finish(bucket))
    return history[0]


def _restore(bucket: str, bundle: Path, move: Move) -> None:
    """Upload again any file of the live release that the bucket has lost."""
    there = {item["Key"] for item in s3.listing(bucket, layout.PREFIX)}
    for name in move.files:
        if layout.PREFIX + name not in there and (bundle / name).exists():
            _put(bucket, bundle / name)


def finish(bucket: str) -> Pointer:
    """Bring the DAG files into line with the pointer. It writes only after a move or a cut-off."""
    now, copied = pointer.read(bucket), None
    # If the pointer moves meanwhile, these files may have overwritten those of the later move.
    while copied != now.live:
        copied = now.live
        _copy_dags(bucket, copied)
        now = pointer.read(bucket)
    return now


def _recent(history: tuple[Move, ...]) -> tuple[Move, ...]:
    kept = KEPT_MOVES
    # Each move was live until the one before it in the list.
    while kept < len(history) and _young(datetime.fromisoformat(history[kept - 1].at)):
        kept += 1
    return history[:kept]


def _copy_dags(bucket: str, move: Move) -> None:
    """Make dags/ match, leaving alone any file that something else put there."""
    found = s3.get(bucket, layout.COPIED)
    last = json.loads(found[0]) if found else {"files": [], "mark": None}
    etags = {item["Key"]: item["ETag"].strip('"') for item in s3.listing(bucket, layout.DAGS)}
    if last["mark"] == move.mark and all(layout.DAGS + name in etags for name in last["files"]):
        return
    with zipfile.ZipFile(io.BytesIO(_part(bucket, layout.dags_file(move.dags)))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}

    def note(names: Iterable[str], mark: str | None) -> None:
        s3.put(bucket, layout.COPIED, json.dumps({"files": sorted(names), "mark": mark}).encode())

    note({*last["files"], *files}, None)
    # Python files go last, so that the settings and data they read are there before them.
    for name in sorted(files, key=lambda name: name.endswith(".py")):
        body = files[name] + (f"\n{move.mark}\n".encode() if name.endswith(".py") else b"")
        # Under a KMS key an ETag is no MD5, and an unchanged file is merely written again.
        if etags.get(layout.DAGS + name) != hashlib.md5(body, usedforsecurity=False).hexdigest():
            s3.put(bucket, layout.DAGS + name, body)
    for name in set(last["files"]) - files.keys():
        s3.delete(bucket, layout.DAGS + name)
    note(files, move.mark)


def _prune(bucket: str, now: Pointer) -> None:
    needed = {layout.COPIED} | {layout.PREFIX + name for move in now.history for name in move.files}
    for item in s3.listing(bucket, layout.PREFIX):
        # A young file that no move names may belong to a sync that is under way.
        if item["Key"] not in needed and not _young(item["LastModified"]):
            s3.delete_if(bucket, item["Key"], item["ETag"])


def _part(bucket: str, name: str) -> bytes:
    found = s3.get(bucket, layout.PREFIX + name)
    if found is None:
        raise WeirlineError(f"{layout.PREFIX}{name} was deleted from the bucket {bucket}.")
    return found[0]


def _young(moment: datetime) -> bool:
    return datetime.now(UTC) - moment < GRACE


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
