"""The monthly bill that a configuration implies, and the settings that would cut it most."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from weirline.config import Environment, Quotes
from weirline.operate import prices, workload
from weirline.operate.workload import Dags, busy_hours
from weirline.progress import several

Settings = TypeVar("Settings", bound=BaseModel)

# Volumes that no setting fixes.
NAT_GB, LOGS_GB, DATABASE_GB, STORED_GB = 10, 4, 5, 10
WRITES_PER_RUN, SECRETS, ALARMS, METRICS = 16, 4, 4, 5


@dataclass(frozen=True)
class Item:
    item: str
    monthly_usd: float
    basis: str


@dataclass(frozen=True)
class Saving:
    setting: str
    monthly_usd: float
    catch: str


def items(dags: Dags, settings: Environment, slowness: float = 1) -> list[Item]:
    """The bill's lines, dearest first. `slowness` multiplies the time that each job takes."""
    lines = [
        Item(name, round(usd, 2), basis) for name, usd, basis in _lines(dags, settings, slowness)
    ]
    return sorted((line for line in lines if line.monthly_usd), key=lambda line: -line.monthly_usd)


def total(lines: list[Item]) -> float:
    return round(sum(line.monthly_usd for line in lines), 2)


def savings(dags: Dags, quotes: Quotes | None, settings: Environment) -> list[Saving]:
    """What each change would save by itself, found by pricing the changed configuration."""

    def priced(changed: Quotes | None) -> Dags:
        return workload.with_quotes(dags, changed) if changed and changed != quotes else dags

    now = total(items(dags, settings))
    found = [
        Saving(setting, round(now - total(items(priced(changed), other)), 2), catch)
        for setting, catch, changed, other in _alternatives(quotes, settings)
    ]
    return sorted((one for one in found if one.monthly_usd >= 1), key=lambda one: -one.monthly_usd)


def notes(dags: Dags, settings: Environment) -> list[str]:
    """What the estimate rests on, and how far it may be out."""
    warehouse = settings.warehouse
    found = [f"An estimate from second-hand {prices.REGION} list prices of {prices.DATE}."]
    if settings.region not in (None, prices.REGION):
        found.append(f"Prices in {settings.region} may be higher.")
    if warehouse.existing:
        found.append("The existing warehouse's own bill is left out.")
    elif warehouse.kind == "serverless":
        slow = total(items(dags, settings, slowness=2))
        found.append(f"If each run took twice as long, it would be ${slow:,.0f}.")
        found.append("Runs that people start, and their queries, are extra.")
        if warehouse.base_rpu * busy_hours(dags) > warehouse.monthly_rpu_hours:
            limit = warehouse.monthly_rpu_hours
            found.append(f"This passes the usage limit of {limit} RPU-hours: raise usage_limit.")
    if settings.fargate:
        found.append("Fargate tasks are billed as they run, and are left out.")
    return found


def _lines(dags: Dags, settings: Environment, slowness: float) -> Iterator[tuple[str, float, str]]:
    airflow, warehouse, hours = settings.airflow, settings.warehouse, prices.HOURS
    base, worker = prices.MWAA[airflow.size]
    yield "MWAA", base * hours, f"{airflow.size} at ${base} an hour"
    more = airflow.min_workers - 1
    yield "MWAA workers", more * worker * hours, f"{more} more, always on, at ${worker} an hour"
    if warehouse.existing:
        pass  # It has a bill of its own.
    elif warehouse.kind == "cluster":
        nodes = settings.cluster_nodes * (2 if settings.multi_az else 1)
        rate = prices.NODE_HOUR[warehouse.node_type]
        yield "Redshift", nodes * rate * hours, f"{nodes} {warehouse.node_type} at ${rate} an hour"
    else:
        busy = busy_hours(dags, slowness)
        awake = several(round(busy), "hour")
        basis = f"{warehouse.base_rpu} RPU for {awake} at ${prices.RPU_HOUR} an RPU-hour"
        yield "Redshift Serverless", warehouse.base_rpu * busy * prices.RPU_HOUR, basis
    if nat := settings.nat_gateways:
        usd = nat * prices.NAT_HOUR * hours + NAT_GB * prices.NAT_GB
        yield "NAT gateways", usd, f"{nat} at ${prices.NAT_HOUR} an hour, and {NAT_GB} GB"
    watching = LOGS_GB * prices.LOGS_GB + ALARMS * prices.ALARM + METRICS * prices.METRIC
    yield "CloudWatch", watching, f"{LOGS_GB} GB of logs, {ALARMS} alarms, {METRICS} metrics"
    writes = WRITES_PER_RUN * sum(workload.runs_a_month(dags, dag) for dag in dags)
    stored = DATABASE_GB * prices.MWAA_DATABASE_GB + STORED_GB * prices.STORAGE_GB
    basis = f"{DATABASE_GB} GB in Airflow's database, {STORED_GB} GB of data, {writes:,.0f} writes"
    yield "Storage", stored + writes * prices.S3_WRITE, basis
    copies = 0 if warehouse.existing else max((dag.copies for dag in dags), default=0)
    kept = f"test_first keeps up to {several(copies, 'copy', 'copies')} of that data"
    yield "Kept versions", copies * STORED_GB * prices.STORAGE_GB, kept
    yield "Secrets Manager", SECRETS * prices.SECRET, f"{SECRETS} secrets"


def _alternatives(
    quotes: Quotes | None, settings: Environment
) -> Iterator[tuple[str, str, Quotes | None, Environment]]:
    def warehouse(**changes: object) -> Environment:
        return _with(settings, warehouse=_with(settings.warehouse, **changes))

    def airflow(**changes: object) -> Environment:
        return _with(settings, airflow=_with(settings.airflow, **changes))

    if quotes:
        for every in ("1h", "3h"):
            catch = f"quotes reach the warehouse up to {every} late; none is lost"
            yield f'quotes.load_every = "{every}"', catch, _with(quotes, load_every=every), settings
        daily = _with(quotes, marts_schedule="1 0 * * *")
        yield 'quotes.marts_schedule = "1 0 * * *"', "candles are built daily", daily, settings
        batched = _with(quotes, load_every=quotes.load_every or "1h")
        if settings.warehouse.kind == "cluster" and batched != quotes:
            setting = 'warehouse.kind = "serverless", quotes.load_every = "1h"'
            yield setting, "a new warehouse, loaded hourly", batched, warehouse(kind="serverless")
    for kind in ("serverless", "cluster"):
        yield f'warehouse.kind = "{kind}"', "a new warehouse", quotes, warehouse(kind=kind)
    yield "warehouse.base_rpu = 4", "slower queries; some regions", quotes, warehouse(base_rpu=4)
    small = warehouse(node_type="ra3.large", nodes=None)
    yield 'warehouse.node_type = "ra3.large", fewest nodes', "slower queries", quotes, small
    if settings.multi_az:
        yield "multi_az = false", "down with its zone", quotes, _with(settings, multi_az=False)
    least = "mw1.small" if settings.multi_az else "mw1.micro"
    fewest = airflow(size=least, min_workers=1)
    yield f'airflow.class = "{least}", one worker', "fewer tasks at once", quotes, fewest
    shared = _with(settings, network=_with(settings.network, vpc_id="vpc-existing"))
    yield "network.vpc_id", "needs a VPC that already has a NAT gateway", quotes, shared


def _with(settings: Settings, **changes: Any) -> Settings:
    return settings.model_copy(update=changes)
