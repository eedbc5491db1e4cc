"""Files that a person loads. The command line lands them, and the DAG weirline-load loads them."""

import hashlib
import uuid
from collections.abc import Sequence
from pathlib import Path

from weirline.config import LoadOptions
from weirline.errors import BadInput
from weirline.progress import say
from weirline.sources.log import MAX_FILE_BYTES, TOO_LARGE, Entry, Landed, Log

MAX_FILES = 1_000


def check(paths: Sequence[Path]) -> None:
    if len(paths) > MAX_FILES:
        raise BadInput(f"One load takes at most {MAX_FILES:,} files, not {len(paths):,}.")
    for path in paths:
        if not path.is_file():
            problem = "is not a regular file" if path.exists() else "does not exist"
            raise BadInput(f"{path} {problem}. Name each file, as in data/*.csv.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{path} {TOO_LARGE}")


def land(log: Log, paths: Sequence[Path], options: LoadOptions, replace: bool) -> str:
    """Return the id of the request to load them."""
    files = []
    for path in paths:
        name = str(path).encode(errors="replace").decode()
        say(f"Landing {name}")
        with path.open("rb") as file:
            key = log.file_key(hashlib.file_digest(file, "sha256").hexdigest()[:24], name)
            file.seek(0)
            log.landing.upload(key, file)
        files.append(Landed(name=name, key=key))
    request = Entry(id=uuid.uuid4().hex[:16], files=files, options=options, replace=replace)
    log.landing.write(log.request_key(request.id), request.model_dump_json().encode())
    return request.id


def unloaded(log: Log, request: Entry) -> Entry | None:
    """With no key, a file that came twice would double its rows."""
    if request.options.key:
        return request
    seen = set() if request.replace else set(log.summary.files)
    files = []
    for file in request.files:
        if file.id not in seen:
            files.append(file)
        else:
            say(f"{file.name} has been loaded before. --replace would start the table afresh.")
        seen.add(file.id)
    return request.model_copy(update={"files": files}) if files else None
