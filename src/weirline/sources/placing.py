"""Where a new load stands among those of its log, in the order in which their files arrived."""

from weirline.errors import BadInput
from weirline.sources import entry_files
from weirline.sources.arrival import Arrival
from weirline.sources.log import Entry, Log
from weirline.sources.table import State


def placed(log: Log, request: Entry, state: State) -> Entry:
    """Give each file its place in the order of arrival, and find what has overtaken it."""
    newest = next((one.newest or one.at for _, one in log.backwards()), None)
    if not (files := request.files):
        return request.but(newest=newest)
    if not all(file.arrival for file in files):
        stored = log.landing.stored_at(files[-1].key)
        files = [
            file.but(arrival=file.arrival or Arrival.at(request.at, index, stored))
            for index, file in enumerate(files)
        ]
    files = sorted(files, key=lambda file: file.place)
    last = files[-1].place.stored
    entry = request.but(files=files, newest=max(last, newest or last))
    may_be_late = newest and newest >= files[0].place.stored and state.columns
    if not (may_be_late and (entry.replace or entry.options.key)):
        return entry
    later = entry_files.later_entries(log, entry)
    if later and entry.replace:
        raise BadInput(
            f"{log.table} has taken newer rows since {files[0].name} arrived, and it "
            "would replace them. Load it again if you want that."
        )
    return entry.but(later=later)
