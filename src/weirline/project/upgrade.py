"""`upgrade`: bring the files that `init` owns up to this version, and lose no edit."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from itertools import count
from pathlib import Path

from weirline import config, versions
from weirline.project import gitignore, owned, workflow


@dataclass(frozen=True)
class Change:
    file: str
    action: str  # added, updated, removed, set aside or kept
    aside: str | None = None  # where the team's file is now
    difference: str | None = None


def upgrade(root: Path) -> list[Change]:
    """A run that is cut off can be repeated."""
    version = versions.of_project(root)
    if versions.is_newer(version):
        versions.require_project(root)
    dbt_folder = config.load(root).dbt.project
    before = owned.read_record(root)
    if not (root / versions.RECORD).exists():  # the files that tell the version are about to go
        owned.write(root / versions.RECORD, owned.record_text(before, version))
    theirs = _read(root / workflow.PATH)
    new = owned.current(workflow.like("\n".join(owned.lines(theirs or b""))))
    changes = [
        change
        for name in sorted(before.keys() | new.keys())
        if (change := _upgrade(root, name, before.get(name), new.get(name), version))
    ]
    ignored = _read(root / gitignore.NAME)
    if (more := gitignore.with_personal_files(ignored or b"", dbt_folder)) != ignored:
        owned.write(root / gitignore.NAME, more)
        changes.append(Change(gitignore.NAME, "added" if ignored is None else "updated"))
    if _read(root / versions.RECORD) != (record := owned.record_text(owned.record_of(new))):
        owned.write(root / versions.RECORD, record)
    return changes


def _upgrade(
    root: Path, name: str, written: list[str] | None, new: bytes | None, version: str
) -> Change | None:
    path = root / name
    theirs = _read(path)
    is_current = new is not None and owned.digests(name, new) == written
    if theirs is None:
        # A team that deleted the workflow has another way to deliver.
        if new is None or is_current or (name == workflow.PATH and written):
            return None
        owned.write(path, new)
        return Change(name, "added")
    if new is not None and owned.lines(theirs) == owned.lines(new):
        return None
    if owned.digests(name, theirs) == written:
        change = Change(name, "removed" if new is None else "updated")
    elif is_current:
        return None
    elif name == workflow.PATH and new is not None:
        # Theirs still works, and ours might deploy what they have chosen not to.
        lines = unified_diff(owned.lines(theirs), owned.lines(new), "yours", "new", lineterm="")
        return Change(name, "kept", difference="\n".join(lines))
    else:
        aside = _free(root / versions.ASIDE / version / name)
        aside.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, aside)
        edits = "\n".join(_edits(written or [], name, theirs))
        change = Change(name, "set aside", str(aside.relative_to(root)), edits)
    if new is None:
        path.unlink()
    else:
        owned.write(path, new)
    return change


def _edits(written: list[str], name: str, theirs: bytes) -> Iterator[str]:
    """The team's changes to what `init` wrote, of which the record has only digests."""
    lines = owned.lines(theirs)
    matcher = SequenceMatcher(None, written, owned.digests(name, theirs), autojunk=False)
    for hunk in matcher.get_grouped_opcodes(2):
        yield f"@@ line {hunk[0][3] + 1} @@"
        for tag, old_start, old_end, start, end in hunk:
            if tag != "equal" and (removed := old_end - old_start):
                yield f"-({removed} of weirline's lines)"
            yield from (f"{' ' if tag == 'equal' else '+'}{line}" for line in lines[start:end])


def _free(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{n}") if n > 1 else path for n in count(1))
    return next(name for name in names if not name.exists())


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None
