"""What the quotes add to `doctor` and to `status`."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from weirline.config import LOCAL, Config, Quotes
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.history.timing import span
from weirline.operate import secret
from weirline.operate.checks import Check, attempt
from weirline.operate.status import ago
from weirline.quotes import credits, schedule
from weirline.quotes.coinmarketcap import Client
from weirline.quotes.stored_key import stored_key
from weirline.sources.cron_times import longest_wait
from weirline.warehouse import data_api

# Beyond two missed runs, for the API's own delay and the time that a run takes.
LEEWAY = timedelta(minutes=5)
KEYLESS = (
    "No key is stored, so quotes come from the keyless API, which is meant for trials and has "
    "no history. `weirline secret API_KEY --env {env}` stores one."
)


def doctor(config: Config, env: str, readable: bool) -> Iterator[Check]:
    """The API key and its credits. Unless secrets are `readable`, the free plan's credits only."""
    if quotes := config.quotes:
        limits = [credits.FREE_PLAN]
        if readable:
            yield attempt("API key", lambda: _key(quotes, config.secrets_prefix(env), env, limits))
        budget = credits.budget(quotes, limits[-1])
        assumed = " That is the free plan: a stored key gives yours." if len(limits) == 1 else ""
        yield Check("credit budget", budget.fits, budget.detail + assumed)


def status(config: Config, deployment: Deployment) -> Iterator[Check]:
    if quotes := config.quotes:
        table = f"{config.dbt.schema_name}.quote"
        yield attempt("newest quote", lambda: _newest_quote(quotes, deployment, table))
        yield attempt("API key", lambda: _stored(deployment))


def _key(quotes: Quotes, prefix: str, env: str, limits: list[int]) -> str:
    client = Client.of(quotes, stored_key(prefix))
    if not client.key:
        return KEYLESS.format(env=env)
    usage = client.usage()
    limits.append(usage.limit)
    left = f"{usage.left:,} of {usage.limit:,} credits are left until {usage.resets_at:%F}."
    if usage.left <= 0:
        raise WeirlineError(f"{left} Wait for that date, or store the key of a larger plan.")
    return f"It works. {left}"


def _newest_quote(quotes: Quotes, deployment: Deployment, table: str) -> str:
    flag = "" if deployment.env == LOCAL else f" --env {deployment.env}"
    fix = f"`weirline run {quotes.feed.dag}{flag}` fetches one, or shows why it cannot."
    try:
        (row,) = data_api.query(deployment.warehouse, f"select max(last_updated) as t from {table}")
    except WeirlineError as error:
        raise WeirlineError(f"{str(error).rstrip('.')}. {fix}") from None
    if row["t"] is None:
        raise WeirlineError(f"{table} is empty. {fix}")
    newest = datetime.fromisoformat(row["t"]).replace(tzinfo=UTC)
    allowed = longest_wait(quotes.schedule) + schedule.step(quotes.schedule)
    allowed += (quotes.load_interval or timedelta()) + LEEWAY
    if datetime.now(UTC) - newest > allowed:
        raise WeirlineError(f"From {ago(newest)}, and the schedule allows {span(allowed)}. {fix}")
    return f"From {ago(newest)}, in {table}."


def _stored(deployment: Deployment) -> str:
    stored = secret.exists(secret.location(deployment.secrets_prefix, secret.API_KEY))
    return "It is stored." if stored else KEYLESS.format(env=deployment.env)
