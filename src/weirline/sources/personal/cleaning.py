"""Clean what is stored of a table, once it is to hide more. Each step is owed until it is done."""

from collections.abc import Callable, Collection
from dataclasses import astuple

from weirline.config import LoadOptions
from weirline.errors import BadInput
from weirline.progress import say
from weirline.sources import migration, spool
from weirline.sources.column_names import ColumnNames
from weirline.sources.copies import columns, parts
from weirline.sources.landing import digest
from weirline.sources.log import Entry, Landed, Log
from weirline.sources.personal import old_versions, sieve
from weirline.sources.personal.privacy import Mask, Privacy
from weirline.sources.types import TEXT, Type

FILES = "files"  # of the landing
TABLE = "table"  # is filled again, without its excluded columns
VERSIONS = "versions"  # of the models that were built from it, and of the bucket's objects


def adopt(
    log: Log, owner: str, exclude: Collection[str], hashed: Collection[str], replace: bool
) -> Privacy:
    """Note what a task or a source hides in the table."""
    privacy, names = Privacy.of(log), ColumnNames(log.summary.headers or (), ())
    mask = Mask(exclude=set(map(names.resolve, exclude)), hash=set(map(names.resolve, hashed)))
    if mask == privacy.masks.get(owner, Mask()):
        return privacy
    old, new = (
        privacy.mask,
        privacy.model_copy(update={"masks": privacy.masks | {owner: mask}}).mask,
    )
    is_loaded = bool(log.summary.length)
    if is_loaded and not replace and (shown := old.hash - new.hash - new.exclude):
        raise BadInput(
            f"{log.table} has hashes in {', '.join(sorted(shown))}, which plain values would be "
            "mixed with. Put that back in `hash`, or load another table."
        )
    needed = {name for rule in privacy.rules for name in rule.columns}
    if lost := privacy.cannot_tell(needed - new.exclude):
        raise BadInput(
            f"Rows of {log.table} were forgotten by {', '.join(lost)}, and would come back if that "
            "were excluded. Hash it instead."
        )
    hides_more = is_loaded and (new.exclude - old.exclude or new.hash - old.hash)

    def note(stored: Privacy) -> None:
        stored.masks[owner] = mask
        stored.owed |= {FILES, TABLE, VERSIONS} if hides_more else set()

    privacy.change(log, note)
    return privacy


def clean_landing(log: Log, privacy: Privacy) -> int:
    """Return how many files held something that must stay out."""
    if FILES not in privacy.owed:
        return 0
    say(f"Cleaning the landing of {log.table}.")
    log.refresh()
    count = _clean_copy(log, privacy) if log.summary.is_copy else _clean_files(log, privacy)
    privacy.change(log, lambda stored: stored.owed.discard(FILES))
    return count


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


def _clean_copy(log: Log, privacy: Privacy) -> int:
    there, count = set(log.landing.keys(parts.folder(log.table))), 0
    loads = {parts.load_of(key) for key in there}
    for copied in (entry.copied for _, entry in log.newest_first(loads) if entry.copied):
        types = columns.types(copied.shape)
        hashed = {column.name for column in copied.shape.columns if column.is_hashed}
        files = parts.Parts(log.landing, sorted(there.intersection(copied.parts)), types)
        for key, rows in files.read():
            if (forgotten := privacy.forgotten_among(parts.arrays(rows), types, hashed)).any():
                files.replace(key, rows.filter(~forgotten))
                count += 1
        there.difference_update(copied.keys)
    log.landing.delete(sorted(there))  # Failed tries left those.
    return count


def _clean_files(log: Log, privacy: Privacy) -> int:
    """Withdrawn loads' too. Two entries may read a file in two ways, so each gets its own."""
    count, used = 0, set()
    for number, stored in log.whole():
        entry = migration.current(log, number, stored)
        files = [_cleaned(log, number, entry, file, privacy) for file in entry.files]
        count += sum(new.key != old.key for new, old in zip(files, entry.files, strict=True))
        used |= {file.key for file in files}
        if (cleaned := _masked(entry.but(files=files), privacy.mask)) != entry:
            log.rewrite(number, cleaned, is_migrated=stored.headers is None)
    filled = {key for key, size in log.landing.sizes(log.files_folder).items() if size}
    for key in sorted(filled - used):
        # A function's rows may be waiting for their turn. Any other file can be given again.
        if spool.is_spooled(key):
            sieve.sift_landed(log, Landed(name=key, key=key), LoadOptions(), {}, privacy, key)
        else:
            log.landing.write(key, b"")
    return count


def _cleaned(log: Log, number: int, entry: Entry, file: Landed, privacy: Privacy) -> Landed:
    key = f"{file.key.rpartition('/')[0]}/cleaned-{digest((number, file.key, file.name))}"
    types = {name: Type(*type) for name, type in entry.columns.items()}
    is_changed = sieve.sift_landed(log, file, entry.options, types, privacy, key)
    return file.but(key=key) if is_changed else file


def _masked(entry: Entry, mask: Mask) -> Entry:
    def masked(file: Landed) -> Landed:
        assert file.reading
        notations = file.reading.notations.items()
        shown = {name: each for name, each in notations if name not in mask.exclude | mask.hash}
        return file.but(reading=file.reading.without(mask.exclude).but(notations=shown))

    types = {name: type for name, type in entry.columns.items() if name not in mask.exclude}
    types |= dict.fromkeys(mask.hash & types.keys(), astuple(TEXT))
    return entry.but(files=list(map(masked, entry.files)), columns=types)
