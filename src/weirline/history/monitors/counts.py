"""Judge a table's size and its batch, allowing for what people meant and for when it ran."""

from math import inf

from weirline.history.monitors.clock import DAY
from weirline.history.monitors.memory import Writer
from weirline.history.monitors.renewal import Renewal
from weirline.history.monitors.series import Band
from weirline.history.monitors.volume import Volume
from weirline.progress import several


def judge_size(renewal: Renewal) -> None:
    sizes, rows, factor = renewal.table.sizes, renewal.size, renewal.tuning.volume
    if rows is None:
        if not renewal.is_load:  # It may have become a view.
            sizes.withdraw()
        return
    band = sizes.band(renewal.at, factor) if renewal.is_whole else sizes.floor(factor)
    if band and sizes.is_odd(renewal.at, rows, band) and _is_meant(renewal, sizes, rows, band):
        sizes.start_again()
        band = None
    if not band and renewal.is_whole:
        renewal.note_new_size()
    said = "It has {}, and usually about {}."
    _judge(renewal, sizes, rows, band, said if renewal.is_whole else "It shrank to {}, from {}.")


def judge_batch(renewal: Renewal) -> None:
    writer, batches = renewal.writer, renewal.writer.batches
    if renewal.is_whole and not renewal.change.intent:
        batches.withdraw()
    if (count := _batch(renewal)) is None:
        return
    by_others, writer.by_others = writer.by_others, 0
    for each in _other_writers(renewal):
        each.by_others += count
    band = batches.band(renewal.at, renewal.tuning.volume)
    is_more = not band or count > band.usual
    if is_more and _is_taken_again(renewal, count):
        batches.note(renewal.at, count)
        return
    if not band and count:  # Nothing says that so many are usual for what reads them.
        renewal.table.grown = renewal.at
    band = band and _allowing_for_clock(renewal, band)
    if band and not batches.odd and batches.is_odd(renewal.at, count, band):
        if renewal.is_own_edit or (count and _has_new_level(renewal, batches, count, band)):
            batches.start_again()
            band = None
        elif _let_pass(renewal, count, band, by_others):
            batches.note(renewal.at, count)
            return
    writer.edited = writer.was_uneven = False
    did = "load brought" if renewal.is_load else "build wrote"
    _judge(renewal, batches, count, band, f"Its last {did} {{}}, and usually about {{}}.")


def _let_pass(renewal: Renewal, count: int, band: Band, by_others: int) -> bool:
    """Whether an odd batch has an excuse. Being uneven is one only once in a row."""
    writer = renewal.writer
    if _is_meant(renewal, writer.batches, count, band):
        return True
    if _is_of_timing(renewal, count, band, by_others):
        return True
    if writer.was_uneven or not _may_be_uneven(renewal, count, band):
        return False
    writer.was_uneven = True
    return True


def _other_writers(renewal: Renewal) -> list[Writer]:
    return [each for each in renewal.table.writers.values() if each is not renewal.writer]


def _judge(renewal: Renewal, volume: Volume, count: int, band: Band | None, sentence: str) -> None:
    if volume.take(renewal.at, count, band) and band:
        volume.trouble = sentence.format(several(count, "row"), f"{band.usual:,.0f}")
        if volume.has_lasted:
            volume.accept()
            renewal.has_lasted("volume")


def _is_meant(renewal: Renewal, volume: Volume, count: int, band: Band) -> bool:
    """Whether a person has changed it, or what it is built from, since that count's last.

    That excuses nothing that was wrong before, and only its own edit excuses an empty table.
    """
    if volume.odd:
        return False
    if renewal.is_own_edit or (count and _has_new_level(renewal, volume, count, band)):
        return True
    times = (each.grown if count > band.usual else each.shrunk for each in renewal.upstream())
    return bool(count and (renewal.change.intent or max(times, default=0) >= volume.last))


def _has_new_level(renewal: Renewal, volume: Volume, count: int, band: Band) -> bool:
    """Whether such a change will last, as one that follows from an edit does."""
    is_high = count > band.usual
    times = (max(t.reshaped, t.risen if is_high else t.fallen) for t in renewal.upstream())
    is_edited = renewal.is_edited or (renewal.writer.edited and not volume.is_size)
    return is_edited or max(times, default=0) >= volume.last


def _batch(renewal: Renewal) -> int | None:
    change, before, rows = renewal.change, renewal.table.rows, renewal.node.rows
    if change.is_whole or change.intent:
        return None
    if change.written is not None or (renewal.is_load and renewal.node.change):
        return change.written
    return None if before is None or rows is None else max(0, rows - before)


def _is_taken_again(renewal: Renewal, count: int) -> bool:
    """A backfill upstream brings old rows, and so does the emptying or mending of a column."""
    last, arrived = renewal.writer.batches.last, renewal.change.arrived
    if arrived and arrived.source_rows and count > arrived.source_rows / 2:
        is_emptied = any(renewal.writer.columns.troubles("nulls", renewal.tuning))
        return is_emptied or bool(renewal.table.symptom("nulls"))
    return any(each.refilled >= last for each in renewal.upstream() if each.refilled)


def _allowing_for_clock(renewal: Renewal, band: Band) -> Band:
    batches = renewal.writer.batches
    band = batches.allowing_for_time(renewal.at, band, follows_time=not renewal.change.is_of_files)
    # A model that works by the hour or the day writes more at each turn of the clock.
    is_first_day = batches.series.follows_clock and batches.series.span < 1.1 * DAY
    # Where as a rule nothing comes, no size is usual for what does.
    is_rare = band.usual < 1 and not renewal.tuning.volume
    return band._replace(high=inf) if is_rare or (is_first_day and not renewal.is_load) else band


def _is_of_timing(renewal: Renewal, count: int, band: Band, by_others: int) -> bool:
    """Whether a model took what there was, or took turns with another task that builds it."""
    if renewal.is_load:
        return False
    if count > band.high:
        others = _other_writers(renewal)
        return any(count <= 2 * max(each.batches.series.normal, default=0) for each in others)
    # Rows that have not arrived are the loaded table's finding, once they are due.
    arrivals = [each.arrivals.last for each in renewal.upstream() if each.arrivals.last]
    had_nothing = bool(arrivals) and max(arrivals) < renewal.writer.batches.last
    return had_nothing or count + by_others >= band.low


def _may_be_uneven(renewal: Renewal, count: int, band: Band) -> bool:
    """A frequent model rewrites one period or two, as its rows fall. So once is not odd, if
    the loads that it reads are watched themselves.
    """
    series = renewal.writer.batches.series
    is_frequent = series.follows_clock and series.usual_gap < DAY / 2
    is_near = band.usual / 2.5 < count < band.usual * 2.5
    upstream = renewal.upstream()
    is_fed = any(each.arrivals.last for each in upstream)
    return is_frequent and is_near and is_fed and not any(each.symptoms for each in upstream)
