"""The report: one HTML file with no script, which fetches nothing."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import jinja2

from weirline import config
from weirline.deployment import Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.quotes import schedule, stored_key
from weirline.quotes.report import chart_data, charts, figures
from weirline.quotes.report.chart_data import Series
from weirline.sources.cron_times import longest_wait, utc_now

CHARTED = 12
MAX_CHARTED = 50
PERIODS = {"hourly": timedelta(hours=1), "daily": timedelta(days=1)}


def write(path: Path, coins: Sequence[int] = ()) -> Path:
    """Report on the attached environment, with charts of `coins` or else of the largest."""
    settings = config.load(config.find_root())
    if settings.quotes is None:
        raise BadInput(f"The report is of quotes, and {config.FILE} has no [quotes] table.")
    if path.is_dir() or not path.parent.is_dir():
        raise BadInput(f"{path} is not a file in a folder that exists.")
    html = _render(name=settings.name, **_gather(settings.quotes, coins))
    path.write_text(html, encoding="utf-8")
    return path.resolve()


def _gather(quotes: config.Quotes, coins: Sequence[int]) -> dict[str, Any]:
    built = chart_data.built()
    series = chart_data.series() if "quote" in built else []
    chosen = _choose(series, coins, quotes)
    ends, wait = chart_data.gap_ends(chosen, quotes.schedule), longest_wait(quotes.schedule)
    step = max(schedule.step(quotes.schedule), quotes.load_interval or timedelta())
    try:
        credits, credits_error = stored_key.usage(quotes), None
    except WeirlineError as error:
        credits, credits_error = None, str(error)
    return {
        "env": Deployment.current().env,
        "now": utc_now(),
        "series": {each.key: each for each in series},
        "chosen": chosen,
        "unquoted": sorted(set(quotes.coins) - {each.coin_id for each in series}),
        "stale_after": 2 * step + max(step, wait),
        "prices": {
            key: charts.line(points, {at for of, at in ends if of == key})
            for key, points in chart_data.prices(chosen).items()
        },
        "candles": {
            grain: {
                key: charts.candlesticks(candles, period)
                for key, candles in chart_data.candles(chosen, grain).items()
            }
            for grain, period in PERIODS.items()
            if f"fct_candle_{grain}" in built
        },
        "gaps": chart_data.gaps(quotes.schedule) if series else None,
        "credits": credits,
        "credits_error": credits_error,
    }


def _choose(series: list[Series], coins: Sequence[int], quotes: config.Quotes) -> list[Series]:
    if not coins:
        collected = {(coin, quotes.currency) for coin in quotes.coins}
        return sorted(series, key=lambda each: each.key not in collected)[:CHARTED]
    asked = set(coins)
    if len(asked) > MAX_CHARTED:
        raise BadInput(f"A report charts at most {MAX_CHARTED} coins, not {len(asked)}.")
    if unknown := sorted(asked - {each.coin_id for each in series}):
        raise BadInput(
            f"There is no quote of coin {', '.join(map(str, unknown))}. "
            "`weirline coins TEXT` finds ids, and `weirline report` lists those that have quotes."
        )
    return [each for each in series if each.coin_id in asked]


def _render(**values: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(
        price=figures.price,
        change=figures.change,
        span=figures.span,
        number="{:,}".format,
        day="{:%Y-%m-%d}".format,
        minute="{:%Y-%m-%d %H:%M}".format,
    )
    return pages.get_template("page.html").render(values)
