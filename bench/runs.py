"""The cases that are whole DAG runs."""

import json
import random
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

from bench import dags, meter, projects
from bench.rig import Failed, Rig, Side, environment
from weirline import shipped, venvs
from weirline.files import walk
from weirline.progress import say
from weirline.warm import place

Results = dict[str, meter.Series]


def one_task(
    rig: Rig, seed: int, rounds: int, *, models: int, tests: int, first: bool = False
) -> Results:
    verb = "build" if tests else "run"
    files = projects.generate(seed, models, tests)
    dag_id = f"one_task_{models}"
    publish(rig, files, dag_id, f"Dbt{verb.title()}Operator", "task_id='dbt'")
    peers = (
        ("bash_operator", dags.bash, venvs.airflow(), venvs.dbt()),
        ("airflow_dbt_python", dags.airflow_dbt_python, *[environment("airflow-dbt-python")] * 2),
    )
    sides = [rig.ours(dag_id)]
    with ExitStack() as airflows:
        for name, dag, venv, dbt in peers:
            text = dag(name, rig.peer_project(name, files, dbt), verb)
            sides += airflows.enter_context(rig.peer(venv, {name: text}, dags.PEER_ENVIRONMENT))
        return _compare_models(rig, sides, rounds, models, first)


def task_per_model(
    rig: Rig,
    seed: int,
    rounds: int,
    *,
    models: int,
    tests: int,
    workers: int = 0,
    first: bool = False,
) -> Results:
    files = projects.generate(seed, models, tests)
    dag_id = f"tasks_{models}_{workers}"
    publish(rig, files, dag_id, "DbtTaskGroup", workers=workers)
    venv = environment("cosmos")
    text = dags.cosmos("cosmos", rig.peer_project("cosmos", files, venv))
    with rig.peer(venv, {"cosmos": text}, dags.PEER_ENVIRONMENT) as peers:
        sides = [rig.ours(dag_id), *peers]
        results = _compare_models(rig, sides, rounds, models, first)
        for side in sides:
            check_tasks(side.name, side.task_ids(), models)
    return results


def growth(rig: Rig, seed: int, rounds: int, *, models: int) -> Results:
    """A task group with its default settings, and no peer."""
    publish(rig, projects.generate(seed, models, models), f"group_{models}", "DbtTaskGroup")
    return _compare_models(rig, [rig.ours(f"group_{models}")], rounds, models, first=False)


def check_tasks(side: str, task_ids: set[str], models: int) -> None:
    """Each model must have a task, and another for its tests."""
    for kind, pattern in (("models", r"m\d{4}(\.run)?$"), ("tests", r"m\d{4}\.test$")):
        if (shown := sum(bool(re.search(pattern, id)) for id in task_ids)) != models:
            raise Failed(f"{side} has {shown} tasks for the {kind} of {models} models.")


def pipeline(rig: Rig, seed: int, rounds: int, *, first: bool) -> Results:
    with Ticker(seed) as ticker:
        starter = {
            str(file.relative_to(shipped.path(""))): file.read_text()
            for part in ("dbt", "dags/bitcoin_price.py")
            for file in walk(shipped.path(part))
        }
        settings = (rig.root / "weirline.toml").read_text()
        address = f'\napi_url = "{ticker.url}"\ncoins ='
        starter["weirline.toml"] = re.sub(r"\n(api_url.*\n)?coins =", address, settings)
        rig.publish(starter)
        name = "operators"
        rig.admin(
            f"drop schema if exists {name} cascade; "
            "drop table if exists public.quote, public.plain_quote, dbt.quote cascade"
        )
        files = projects.generate(seed, 0, 0) | {"models/quote.sql": dags.QUOTE_MODEL}
        text = dags.pipeline(name, rig.peer_project(name, files, venvs.dbt()), ticker.url)
        with rig.peer(venvs.airflow(), {name: text}, dags.PEER_ENVIRONMENT, secrets=True) as peers:
            sides = [rig.ours("bitcoin-price"), *peers]
            results = interleave(sides, rounds, ticker.tick, first)
    for side in sides:
        prices = rig.admin(f"select price from {side.schema}.quote order by last_updated")
        if [price for (price,) in prices] != ticker.prices:
            raise Failed(f"{side.name} did not store the prices that were served.")
    return results


class Ticker(HTTPServer):
    """CoinMarketCap, with one new price each round, so that every side loads the same row."""

    def __init__(self, seed: int) -> None:
        super().__init__(("127.0.0.1", 0), _Answer)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.prices: list[float] = []
        self._draw, self._start = random.Random(seed), datetime.now(UTC) - timedelta(minutes=2)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def tick(self) -> None:
        self.prices.append(self._draw.uniform(50_000, 90_000))
        at = f"{self._start + timedelta(seconds=len(self.prices)):%FT%T}.000Z"
        quote = {"symbol": "USD", "price": self.prices[-1], "volume_24h": 1.5, "last_updated": at}
        coin = {"id": 1, "name": "Bitcoin", "symbol": "BTC", "quote": [quote]}
        self.body = json.dumps({"status": {"error_code": "0"}, "data": [coin]}).encode()


class _Answer(BaseHTTPRequestHandler):
    server: Ticker

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_: object) -> None:
        pass


def publish(
    rig: Rig, files: dict[str, str], dag_id: str, name: str, arguments: str = "", workers: int = 0
) -> None:
    dag = {"dags/ours.py": dags.weirline(dag_id, name, arguments)}
    rig.publish({f"dbt/{path}": text for path, text in files.items()} | dag, workers)


def _compare_models(
    rig: Rig, sides: Sequence[Side], rounds: int, models: int, first: bool
) -> Results:
    """Run every side from an empty schema, then check that all built the same tables."""
    user = rig.deployment.warehouse.user
    for side in sides:
        rig.admin(f"drop schema if exists {side.schema} cascade")
        rig.admin(f'create schema {side.schema} authorization "{user}"')
    results = interleave(sides, rounds, first=first)
    built = [
        [rig.admin(f"select * from {side.schema}.m{n:04} order by id") for n in range(models)]
        for side in sides
    ]
    if any(tables != built[0] or not all(tables) for tables in built):
        raise Failed("The sides did not build the same tables.")
    return results


def interleave(
    sides: Sequence[Side],
    rounds: int,
    before_round: Callable[[], None] = lambda: None,
    first: bool = False,
) -> Results:
    """A cold round, in which memory is read too, and `rounds` steady ones.

    With `first`, a round on machines that have booted and stood idle takes the cold one's place,
    and that comes last.
    """
    results = {side.name: meter.Series() for side in sides}
    for side in sides:
        side.wait_until_parsed()
    if first:
        sides[0].reboot()
    kinds = ["first", *["steady"] * rounds, "cold"] if first else ["cold", *["steady"] * rounds]
    take_turns(sides, kinds, results, before_round)
    return results


def take_turns(
    sides: Sequence[Side], kinds: Sequence[str], results: Results, before_round: Callable[[], None]
) -> None:
    """A round of each kind. The order of the sides turns round each time."""
    for number, kind in enumerate(kinds):
        before_round()
        if kind == "steady" and number and kinds[number - 1] != kind:
            meter.wait_until_idle()
        for side in sides if number % 2 else reversed(sides):
            _measure(side, results[side.name], kind)


def _measure(side: Side, series: meter.Series, kind: str) -> None:
    if kind != "steady":
        meter.wait_until_idle()
    if kind == "cold":
        place.stop_all(side.home)
    began = meter.machine_cpu()
    with meter.peak_memory(side.own, series) if kind == "cold" else nullcontext():
        sample = side.run()
    if kind == "first":
        series.first = sample
    else:
        series.samples.insert(0 if kind == "cold" else len(series.samples), sample)
    total = meter.machine_cpu() - began
    say(f"  {side.name}, {kind}: {sample.wall:.2f} s, {sample.cpu:.2f} of {total:.2f} CPU-s")
