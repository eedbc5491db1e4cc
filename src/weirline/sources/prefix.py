"""Follow a prefix in S3: land each new or changed file, and load it once."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import zip_longest
from typing import IO, TYPE_CHECKING, cast

from botocore.exceptions import ClientError
from botocore.response import StreamingBody

from weirline import threads
from weirline.aws import s3
from weirline.config import Source
from weirline.deployment import Warehouse
from weirline.errors import WeirlineError
from weirline.history import loads
from weirline.history.change import Change
from weirline.progress import say, several
from weirline.sources import partitions
from weirline.sources.arrival import Arrival
from weirline.sources.cron_times import utc_now
from weirline.sources.landing import digest
from weirline.sources.log import MAX_FILE_BYTES, TOO_LARGE, Entry, Landed, Log
from weirline.sources.prefix_notes import PrefixNotes

if TYPE_CHECKING:
    from mypy_boto3_s3.type_defs import ObjectTypeDef

    from weirline.sources.loader import Loader

FILES_PER_LOAD = 500
BYTES_PER_LOAD = 512 * 2**20
FILES_PER_RETRY = 20  # a refusal makes a load read its other files again
MAX_TOLD = 10
COPIES = 8


@dataclass
class Followed:
    newest: datetime | None = None  # of all the source's files
    files: int = 0
    rows_added: int = 0
    rows_replaced: int = 0
    rows_deleted: int = 0
    changed: bool = False
    refused: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Found:
    file: Landed
    item: "ObjectTypeDef"


def follow(
    source: Source,
    log: Log,
    warehouse: Warehouse,
    on_cleaned: Callable[[str], object] = lambda table: None,
) -> Followed:
    """With nothing new, the warehouse is left asleep. A refused file holds up no other."""
    if source.exclude or source.hash or log.landing.read(log.privacy_key):
        from weirline.sources.personal.hiding import Hiding

        Hiding(source.exclude, source.hash, on_cleaned).begin(log, "source", warehouse)
    follower = _Follower(source, log)
    done, new = follower.done, follower.new_files()
    if not new and log.is_settled:
        say(f"Nothing is new in {source.files}.")
        if log.summary.length:
            loads.announce_idle([Change(log.table)])
        return done
    from weirline.sources import loader  # most runs need not import this

    with loader.opened(log, warehouse) as load:
        done.changed = not log.is_settled
        load.catch_up()
        for group in _groups(new):
            follower.load(load, follower.land(group))
        done.rows_added, done.rows_replaced = load.outcome.rows_added, load.outcome.rows_replaced
        done.rows_deleted = load.outcome.rows_deleted
        load.outcome.error = "\n".join(done.refused) or None
    done.changed |= bool(done.files or done.rows_added)
    return done


class _Follower:
    def __init__(self, source: Source, log: Log) -> None:
        self._source, self._log, self._notes = source, log, PrefixNotes(log)
        self.done, self._refusals = Followed(), 0

    def new_files(self) -> list[_Found]:
        """In the order of their arrival."""
        source, notes, done = self._source, self._notes, self.done
        new, listed, now = [], set(), utc_now()
        for item in _listing(source):
            done.newest = max(done.newest or item["LastModified"], item["LastModified"])
            listed.add((file := self._landed(item, now)).name)
            loaded = self._log.summary.files.get(file.id)
            if loaded == file.version or notes.unchanged.get(file.name) == (file.version, loaded):
                notes.refused.pop(file.name, None)
            elif item["Size"] > MAX_FILE_BYTES:
                self._refuse(file, f"{file.name} {TOO_LARGE}")
            else:
                new.append(_Found(file, item))
        is_same = threads.each(self._is_unchanged, new, COPIES)
        noted = {*notes.refused, *notes.unchanged} - listed
        notes.forget([name for name in noted if source.matches(name.split("/", 3)[3])])
        notes.save()
        changed = (found for found, same in zip(new, is_same, strict=True) if not same)
        return sorted(changed, key=lambda found: found.file.place)

    def land(self, group: list[_Found]) -> list[Landed]:
        from weirline.sources.file import FileRefused
        from weirline.sources.personal.privacy import Privacy
        from weirline.sources.personal.sieve import Sieve

        privacy, refused = Privacy.of(self._log), []

        def land_one(found: _Found) -> Landed | None:
            if not (body := cast(IO[bytes] | None, self._open(found))):
                return None
            try:
                Sieve(self._log, privacy).land(body, found.file, self._source.options)
            except FileRefused as error:
                refused.append((found.file, str(error)))
                return None
            return found.file

        landed = threads.each(land_one, group, 1 if privacy.hides_anything else COPIES)
        for file, why in refused:
            self._refuse(file, why)
        return list(filter(None, landed))

    def load(self, load: "Loader", files: list[Landed]) -> None:
        from weirline.sources.file import FileRefused

        while files:
            request = Entry(id=uuid.uuid4().hex[:16], files=files, options=self._source.options)
            try:
                entry = load.load(request, partial(_unloaded, self._log))
            except FileRefused as error:
                self._refuse(next(file for file in files if file.name == error.file), str(error))
                files = [file for file in files if file.name != error.file]
                if self._refusals > MAX_TOLD and (half := len(files) // 2) > FILES_PER_RETRY // 2:
                    self.load(load, files[:half])
                    files = files[half:]
            else:
                self.done.files += len(entry.files) if entry else 0
                self._notes.forget([file.name for file in files])
                self._notes.save()
                return

    def _landed(self, item: "ObjectTypeDef", now: datetime) -> Landed:
        name, version = f"s3://{self._source.bucket}/{item['Key']}", digest(item["ETag"])
        file = Landed(
            name=name,
            key=self._key(name, version),
            version=version,
            folders=partitions.columns(_beneath(self._source, item)),
            arrival=Arrival.of(item["LastModified"], now, name),
        )
        place, loaded = self._notes.refused.get(name, (None, None))
        is_waiting = place and loaded == self._log.summary.files.get(file.id)
        return file.but(arrival=place) if is_waiting else file

    def _key(self, name: str, version: str) -> str:
        return self._log.file_key(digest((name, version)), name)

    def _refuse(self, file: Landed, why: str) -> None:
        self._notes.refused[file.name] = file.place, self._log.summary.files.get(file.id)
        self._notes.save()
        self._refusals += 1
        if self._refusals > MAX_TOLD:
            why = (
                f"{several(self._refusals - MAX_TOLD, 'more file was', 'more files were')} refused."
            )
        self.done.refused[min(MAX_TOLD, self._refusals - 1) :] = [why]

    def _is_unchanged(self, found: _Found) -> bool:
        """The same bytes have another ETag if they are uploaded in parts, or encrypted anew."""
        file = found.file
        if not (loaded := self._log.summary.files.get(file.id)):
            return False
        is_same = self._has_bytes_of(found, self._key(file.name, loaded))
        if is_same:
            self._notes.forget([file.name])
            self._notes.unchanged[file.name] = file.version, loaded
        return is_same

    def _has_bytes_of(self, found: _Found, key: str) -> bool:
        if not (after := self._open(found)):
            return False
        with after:
            if known := self._log.landing.read(self._log.digest_key(key)):
                from weirline.sources.personal.sieve import digest_of

                return digest_of(cast(IO[bytes], after)) == known
            try:
                before = self._log.landing.open(key)
            except s3.client().exceptions.NoSuchKey:
                return False
            with before:
                return all(
                    one == other for one, other in zip_longest(*map(_blocks, (before, after)))
                )

    def _open(self, found: _Found) -> StreamingBody | None:
        """None if the file has changed since the listing. The next run then takes it."""
        bucket, item = self._source.bucket, found.item
        try:
            return s3.client().get_object(Bucket=bucket, Key=item["Key"], IfMatch=item["ETag"])[
                "Body"
            ]
        except ClientError as error:
            code = error.response["Error"]["Code"]
            if code in ("NoSuchKey", "PreconditionFailed"):
                return None
            raise WeirlineError(
                f"{found.file.name} cannot be read: {code}. If a customer key encrypts it, set the "
                "source's `kms_key` and deploy. If it is archived, restore it."
            ) from None


def _blocks(body: StreamingBody) -> Iterator[bytes]:
    return iter(partial(body.read, 2**20), b"")


def _beneath(source: Source, item: "ObjectTypeDef") -> list[str]:
    """The parts of a file's path, from the source's folder down."""
    return item["Key"].removeprefix(source.prefix.rpartition("/")[0]).split("/")


def _listing(source: Source) -> Iterator["ObjectTypeDef"]:
    try:
        for item in s3.listing(source.bucket, source.prefix):
            is_data = item["Size"] and partitions.is_data(_beneath(source, item))
            if is_data and source.matches(item["Key"]):
                yield item
    except ClientError as error:
        raise WeirlineError(
            f"{source.files} cannot be listed: {error.response['Error']['Code']}. Check `files`. "
            "A new source needs `cdk deploy` for its grant, and in another account's bucket a "
            "bucket policy too. On the laptop, files in samples/ stand in for it."
        ) from None


def _unloaded(log: Log, request: Entry) -> Entry | None:
    files = [
        file.but(changed=file.id in log.summary.files)
        for file in request.files
        if log.summary.files.get(file.id) != file.version
    ]
    return request.but(files=files) if files else None


def _groups(new: list[_Found]) -> Iterator[list[_Found]]:
    group: list[_Found] = []
    size = 0
    for found in new:
        if group and (len(group) == FILES_PER_LOAD or size + found.item["Size"] > BYTES_PER_LOAD):
            yield group
            group, size = [], 0
        group.append(found)
        size += found.item["Size"]
    if group:
        yield group
