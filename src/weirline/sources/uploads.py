"""Files that a person loads. The command line lands them, and the DAG weirline-load loads them."""

import hashlib
import uuid
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

from weirline.config import LoadOptions
from weirline.errors import BadInput
from weirline.progress import say
from weirline.sources import partitions
from weirline.sources.arrival import Arrival
from weirline.sources.landing import digest
from weirline.sources.log import MAX_FILE_BYTES, TOO_LARGE, Entry, Landed, Log

MAX_FILES = 1_000


def check(paths: Sequence[Path]) -> list[Path]:
    """The files to load, with each folder replaced by the data files in it."""
    files = [file for path in paths for file in (_inside(path) if path.is_dir() else [path])]
    if len(files) > MAX_FILES:
        raise BadInput(f"One load takes at most {MAX_FILES:,} files, not {len(files):,}.")
    for path in files:
        if not path.is_file():
            problem = "is not a regular file" if path.exists() else "does not exist"
            raise BadInput(f"{path} {problem}. Name each file or its folder, as in data/*.csv.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{path} {TOO_LARGE}")
    return files


def _inside(folder: Path) -> list[Path]:
    files = sorted(
        path
        for path in folder.rglob("*")
        if partitions.is_data(path.relative_to(folder).parts)
        and path.is_file()
        and path.stat().st_size
    )
    if not files:
        raise BadInput(f"{folder} holds no file with data in it.")
    return files


def land(log: Log, paths: Sequence[Path], options: LoadOptions, replace: bool) -> str:
    """Return the id of the request to load them."""
    files = []
    # A file that comes again must not take the place of one from which personal data was taken.
    own = f"-{uuid.uuid4().hex[:8]}" if log.landing.read(log.privacy_key) else ""
    for path in paths:
        name = str(path).encode(errors="replace").decode()
        say(f"Landing {name}")
        with path.open("rb") as file:
            key = log.file_key(hashlib.file_digest(file, "sha256").hexdigest()[:24], name) + own
            file.seek(0)
            log.landing.upload(key, file)
        files.append(
            Landed(
                name=name,
                key=key,
                folders=partitions.columns(Path(name).parts),
                origin=digest(path.resolve()),
            )
        )
    request = Entry(id=uuid.uuid4().hex[:16], files=files, options=options, replace=replace)
    log.landing.write(log.request_key(request.id), request.model_dump_json().encode())
    return request.id


def unloaded(log: Log, request: Entry, tell: Callable[[str], None] = say) -> Entry | None:
    """Leave out the files that have come before, and `tell` of each."""
    files = list((_changed if request.options.key else _unseen)(log, request, tell))
    return request.but(files=files) if files else None


def _unseen(log: Log, request: Entry, tell: Callable[[str], None]) -> Iterator[Landed]:
    """With no key, a file that came twice would double its rows."""
    stored = set() if request.replace else set(log.summary.files)
    is_of_part, seen = request.options.sheet or request.options.records, set()
    for file in request.files:
        is_stored = _is_among(file, stored)
        if is_stored and is_of_part:
            is_stored = any(_is_among(file, [old.id]) for _, old in _earlier(log, request))
        if file.id in seen or is_stored:
            tell(f"{file.name} has been loaded before. --replace would start the table afresh.")
        else:
            yield file
        seen.add(file.id)


def _changed(log: Log, request: Entry, tell: Callable[[str], None]) -> Iterator[Landed]:
    """With a key, a file that came again would overwrite newer rows with its own."""
    familiar = [file for file in request.files if _is_among(file, log.summary.files)]
    last = {} if request.replace else _last_versions(log, request, familiar)
    for file in request.files:
        entry, version = last.get(file.name, (None, None))
        if not (entry and version and version.content == file.content):
            yield file
        elif entry.options != request.options:
            tell(f"{file.name} is read anew. Its earlier rows stay, unless it has their keys.")
            yield file.but(arrival=version.arrival or Arrival.at(entry.at, 0))
        else:
            tell(f"{file.name} is as it was when last loaded. --rebuild brings back lost rows.")


def _is_among(file: Landed, ids: Container[str]) -> bool:
    """0.2.0 knew every file by its bytes alone, even one with columns in its path."""
    return file.id in ids or file.content in ids


def _last_versions(
    log: Log, request: Entry, files: list[Landed]
) -> dict[str, tuple[Entry, Landed]]:
    """By the name of each file. One path can be spelt in several ways."""
    wanted = {name: file.name for file in files for name in (file.name, file.origin) if name}
    found: dict[str, tuple[Entry, Landed]] = {}
    count = len(set(wanted.values()))
    for entry, old in _earlier(log, request) if files else ():
        if name := wanted.get(old.name) or wanted.get(old.origin):
            found.setdefault(name, (entry, old))
            if len(found) == count:
                break
    return found


def _earlier(log: Log, request: Entry) -> Iterator[tuple[Entry, Landed]]:
    """The table's files from the last, but for other sheets or records than those asked for."""
    for _, entry in log.backwards():
        for old in reversed(entry.files):
            if not old.reading or old.reading.is_of_part(request.options):
                yield entry, old
