"""The quotes' commands: backfill, coins and report."""

import contextlib
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from weirline import dates
from weirline.cli.common import emit, env_option, json_option, table
from weirline.errors import BadInput
from weirline.progress import say, several

if TYPE_CHECKING:
    from weirline.config import Quotes


def load_saved(files: tuple[Path, ...], rebuild: bool, env: str, as_json: bool) -> None:
    """`weirline load` with no --table."""
    from weirline.quotes import commands, saved

    checked = saved.check(files)
    _attach(env)
    added = commands.load(checked, rebuild=rebuild)
    origin = "the landing" if rebuild else several(len(files), "file")
    text = f"{several(added, 'new row')} from {origin}."
    emit({"files": len(files), "rows_added": added}, as_json, text)


@click.command()
@click.option("--from", "start", required=True, metavar="D", help="A date or a time, in UTC.")
@click.option("--to", "end", required=True, metavar="D", help="Likewise. A date is included whole.")
@click.option("--dry-run", is_flag=True, help="Show the credits that it would cost; buy nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, on a terminal, before spending.")
@env_option
@json_option
def backfill(start: str, end: str, dry_run: bool, yes: bool, env: str, as_json: bool) -> None:
    """Fetch missing history, within the credit budget."""
    from weirline.quotes import commands
    from weirline.quotes.gaps import Span
    from weirline.sources.cron_times import utc_now

    def confirm(price: int) -> bool:
        if dry_run:
            say(f"Without --dry-run, this would spend up to {several(price, 'credit')}.")
            return False
        return yes or not sys.stdin.isatty() or click.confirm(f"Spend {price:,}?", err=True)

    span = Span(_time("--from", start), _time("--to", end, after=timedelta(days=1)))
    if span.start >= min(span.end, utc_now()):
        raise BadInput(f"--from {start} must be in the past, and before --to {end}.")
    done = commands.backfill(_attach(env), span, confirm)
    text = f"{several(done.rows_added, 'new row')} for {several(done.credits, 'credit')}."
    emit({"rows_added": done.rows_added, "credits": done.credits}, as_json, text)


@click.command()
@click.argument("text")
@env_option
@json_option
def coins(text: str, env: str, as_json: bool) -> None:
    """Look up coin ids by symbol or name."""
    from weirline import config
    from weirline.local import state
    from weirline.quotes import market
    from weirline.quotes.coinmarketcap import HOST, Client
    from weirline.quotes.coins import search

    # A symbol in place of an id sends people here, so a refused weirline.toml must not stop it.
    project, stack = None, None
    with contextlib.suppress(BadInput):
        root = config.find_root()
        stack = state.running(root)
        project = config.load(root)
    if project and env != "dev":  # the hint below offers dev to any project
        project.environment(env)
    if env == config.LOCAL and stack:
        state.adopt(stack.environment)
    client = Client.of((project and project.quotes) or config.Quotes(), None)
    if env == config.LOCAL and not stack and client.url == HOST:
        with market.Market() as simulated:
            found = search(Client(simulated.url), text)
    else:
        found = search(client, text)
    if found.simulated:
        say(
            f"This is the simulated market, which knows the real ids of {len(market.FAMILIAR)} "
            "coins. With --env dev it asks CoinMarketCap, and needs no deploy or key."
        )
    if found.total > len(found.coins):
        say(f"These are the first {len(found.coins)} of {found.total:,} matches.")
    emit(found.coins, as_json, table(found.coins))


def _attach(env: str) -> "Quotes":
    from weirline.cli.target import attach

    settings = attach(env).config.quotes
    if settings is None:
        raise BadInput("weirline.toml has no [quotes] table. Add one, then run `weirline sync`.")
    return settings


def _time(option: str, text: str, after: timedelta = timedelta()) -> datetime:
    """Naive, in UTC. A bare date means its midnight, and `after` that."""
    from weirline.quotes.parse import YEARS

    typed = dates.parse(text, option)
    if typed.at.year not in YEARS:
        raise BadInput(f"{option} {text} is not a date in the years {YEARS[0]} to {YEARS[-1]}.")
    return typed.utc + after * typed.whole_day


@click.command()
@click.option(
    "--coin",
    "coins",
    type=int,
    multiple=True,
    metavar="ID",
    help="Chart this coin, in place of the largest. May be repeated.",
)
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="The file to write.  [default: report.html in the project]",
)
@env_option
@json_option
def report(coins: tuple[int, ...], output: Path | None, env: str, as_json: bool) -> None:
    """Write one self-contained HTML page of prices, candles, gaps and credits."""
    from weirline.cli.target import attach
    from weirline.progress import say
    from weirline.quotes.report import write

    root = attach(env).root
    say("Reading the warehouse")
    path = write(output or root / "report.html", coins)
    emit({"path": str(path)}, as_json, str(path))
