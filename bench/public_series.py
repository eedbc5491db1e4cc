"""Score the monitor of volume on real counts: `python -m bench.public_series FOLDER`.

FOLDER holds nyc_taxi.csv, Twitter_volume_*.csv and combined_windows.json of numenta/NAB, and
US_births_2000-2014_SSA.csv of fivethirtyeight/data. docs/monitors.md gives the method.
"""

import csv
import json
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import click

from weirline.cli.common import table
from weirline.history.monitors.clock import DAY, HOUR
from weirline.history.monitors.volume import Volume


@dataclass(frozen=True)
class Counts:
    points: list[tuple[int, int]]
    events: list[tuple[int, int]]  # when something really happened, as NAB's authors labelled it


def seconds(text: str) -> int:
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def rows(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text().splitlines()))


def of_nab(file: Path, step: int) -> Counts:
    """Summed by the hour or the day. A period at either end that is cut short is left out."""
    sums, samples = Counter[int](), Counter[int]()
    for row in rows(file):
        sums[start := seconds(row["timestamp"]) // step * step] += int(row["value"])
        samples[start] += 1
    labels = json.loads((file.parent / "combined_windows.json").read_text())
    windows = next(found for name, found in labels.items() if name.endswith(f"/{file.name}"))
    whole = max(samples.values())
    return Counts(
        [point for point in sorted(sums.items()) if samples[point[0]] == whole],
        [(seconds(start) - step + 1, seconds(end)) for start, end in windows],
    )


def of_births(file: Path) -> Counts:
    days = ((f"{r['year']}-{r['month']:0>2}-{r['date_of_month']:0>2}", r) for r in rows(file))
    return Counts([(seconds(day), int(row["births"])) for day, row in days], [])


def score(series: list[Counts]) -> dict[str, object]:
    """Each point of the second half is judged as it is and as it is spoiled, and then learned."""
    tally = Counter[str]()
    for counts in series:
        volume = Volume()
        for index, (at, count) in enumerate(counts.points):
            band = volume.band(at, None)
            if index >= len(counts.points) // 2:
                tally["points"] += 1
                for name, spoiled in {
                    "halved": count // 2,
                    "doubled": 2 * count,
                    "zero": 0,
                }.items():
                    tally[name] += volume.is_odd(at, spoiled, band)
                is_event = any(start <= at <= end for start, end in counts.events)
                tally["ordinary"] += not is_event
                tally["odd"] += (is_odd := volume.is_odd(at, count, band))
                tally["false"] += is_odd and not is_event
            volume.take(at, count, band)
            if volume.has_lasted:
                volume.accept()
    found = {name: f"{tally[name] / tally['points']:.1%}" for name in ("halved", "doubled", "zero")}
    return {
        "points": tally["points"],
        **found,
        "false alarms": f"{tally['false'] / tally['ordinary']:.2%} of {tally['ordinary']}",
        "with events": f"{tally['odd'] / tally['points']:.2%}",
    }


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    named = {
        "taxis by day": [of_nab(folder / "nyc_taxi.csv", DAY)],
        "taxis by hour": [of_nab(folder / "nyc_taxi.csv", HOUR)],
        "births by day": [of_births(folder / "US_births_2000-2014_SSA.csv")],
        "tweets by day": [of_nab(file, DAY) for file in sorted(folder.glob("Twitter_volume_*"))],
    }
    click.echo(table({"series": name, **score(series)} for name, series in named.items()))


if __name__ == "__main__":
    main()
