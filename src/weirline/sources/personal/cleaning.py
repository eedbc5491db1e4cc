"""Clean what is stored of a table, once it is to hide more. Each step is owed until it is done."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple

from weirline.config import LoadOptions
from weirline.errors import BadInput
from weirline.progress import say
from weirline.sources import migration, spool
from weirline.sources.copies import columns, parts
from weirline.sources.landing import digest
from weirline.sources.log import Entry, Landed, Log
from weirline.sources.personal import old_versions
from weirline.sources.personal.privacy import Keys, Mask, Privacy
from weirline.sources.personal.sieve import Sieve
from weirline.sources.types import TEXT, Type

FILES = "files"  # of the landing
REFILL, DROP = "refill", "drop"  # the table gets its hashes, and loses its excluded columns
VERSIONS = "versions"  # of the models that were built from it, and of the bucket's objects


def clean_landing(log: Log, privacy: Privacy, erased: list[Keys] | None = None) -> set[str]:
    """Return the files that held what must stay out. `erased` gets the keys of such rows."""
    if FILES not in privacy.owed:
        return set()
    say(f"Cleaning the landing of {log.table}.")
    log.refresh()
    clean = _clean_copy if log.summary.is_copy else _clean_files
    cleaned = clean(log, privacy, [] if erased is None else erased)
    privacy.change(log, lambda stored: stored.owed.discard(FILES))
    return cleaned


def finish(log: Log, privacy: Privacy, on_cleaned: Callable[[str], object]) -> None:
    """`on_cleaned` drops what was built from the table and is kept."""
    clean_landing(log, privacy)
    if VERSIONS in privacy.owed:
        on_cleaned(log.table)
        old_versions.mark(log.landing, log.table)
        privacy.change(log, lambda stored: stored.owed.discard(VERSIONS))
        say(
            f"The bucket has old versions of what was cleaned in {log.table}, until the next "
            "`weirline run`, `sync` or `forget` deletes them."
        )


def _clean_copy(log: Log, privacy: Privacy, erased: list[Keys]) -> set[str]:
    there, cleaned = set(log.landing.keys(parts.folder(log.table))), set()
    loads = {parts.load_of(key) for key in there}
    for copied in (entry.copied for _, entry in log.newest_first(loads) if entry.copied):
        shape, types = copied.shape, columns.types(copied.shape)
        hashed = {column.name for column in shape.columns if column.is_hashed}
        files = parts.Parts(log.landing, sorted(there.intersection(copied.parts)), types)
        for key, rows in files.read():
            if (forgotten := privacy.forgotten_among(parts.arrays(rows), shape)).any():
                keys = parts.arrays(rows.filter(forgotten).select(shape.key))
                erased.append(Keys.of(keys, types, hashed))
                files.replace(key, rows.filter(~forgotten))
                cleaned.add(key)
        there.difference_update(copied.keys)
    log.landing.delete(sorted(there))  # Failed tries left those.
    return cleaned


def _clean_files(log: Log, privacy: Privacy, erased: list[Keys]) -> set[str]:
    """Withdrawn loads' too. Two entries may read a file in two ways, so each gets its own."""
    sieve, cleaned, used, logged = Sieve(log, privacy), set(), set(), set()
    for number, stored in log.whole():
        entry = migration.current(log, number, stored)
        files = [_cleaned(sieve, number, entry, file) for file in entry.files]
        cleaned |= {f"{number} {file.name}" for file in files if file not in entry.files}
        used |= {file.key for file in files}
        logged |= {file.content for file in files}
        if (masked := _masked(entry.but(files=files), privacy.mask)) != entry:
            log.rewrite(number, masked, is_migrated=stored.headers is None)
    options = next((entry.options for _, entry in log.backwards()), LoadOptions())
    filled = {key for key, size in log.landing.sizes(log.files_folder).items() if size}
    for unused in (Landed(name=key, key=key) for key in sorted(filled - used)):
        # A function's rows may be waiting for their turn. Any other file can be given again.
        with suppress(BadInput):
            if spool.is_spooled(unused.key) and unused.content not in logged:
                sieve.sift_landed(unused, options, {}, unused.key)
                continue
        log.landing.write(unused.key, b"")
    erased += sieve.erased
    return cleaned


def _cleaned(sieve: Sieve, number: int, entry: Entry, file: Landed) -> Landed:
    key = f"{file.key.rpartition('/')[0]}/cleaned-{digest((number, file.key, file.name))}"
    types = {name: Type(*type) for name, type in entry.columns.items()}
    return file.but(key=key) if sieve.sift_landed(file, entry.options, types, key, number) else file


def _masked(entry: Entry, mask: Mask) -> Entry:
    def masked(file: Landed) -> Landed:
        assert file.reading
        notations = file.reading.notations.items()
        shown = {name: each for name, each in notations if name not in mask.exclude | mask.hash}
        return file.but(reading=file.reading.without(mask.exclude).but(notations=shown))

    types = {name: type for name, type in entry.columns.items() if name not in mask.exclude}
    types |= dict.fromkeys(mask.hash & types.keys(), astuple(TEXT))
    return entry.but(files=list(map(masked, entry.files)), columns=types)
