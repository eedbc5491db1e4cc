"""`weirline cost`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from weirline.cli.common import emit, env_option, json_option, table
from weirline.errors import BadInput, WeirlineError
from weirline.progress import say

if TYPE_CHECKING:
    from weirline.config import Config
    from weirline.operate.workload import Dags


@click.command()
@env_option
@json_option
def cost(env: str, as_json: bool) -> None:
    """Estimate an environment's monthly AWS bill. For local, that of `cdk deploy`."""
    from weirline import config
    from weirline.operate import monthly_bill, prices, workload

    project = config.load(root := config.find_root())
    dags = _measured(_scheduled(root, project, env), env)
    if env == config.LOCAL and "dev" in project.env:
        say("The laptop costs nothing. This is dev, which `cdk deploy` makes; --env names another.")
        env = "dev"
    settings = project.environment(env)
    items, savings = (
        monthly_bill.items(dags, settings),
        monthly_bill.savings(dags, project.quotes, settings),
    )
    total, notes = monthly_bill.total(items), monthly_bill.notes(dags, settings)
    work = [
        {
            "dag": dag.id,
            "runs": round(workload.runs_a_month(dags, dag)),
            "seconds": round(dag.seconds, 1),
            "basis": "measured" if dag.measured else "assumed",
        }
        for dag in dags
    ]
    rows = [{"item": i.item, "$/month": f"{i.monthly_usd:7.2f}", "basis": i.basis} for i in items]
    rows.append({"item": "Total", "$/month": f"{total:7.2f}", "basis": ""})
    cuts = [
        {"setting": s.setting, "saves": f"{s.monthly_usd:5.0f}", "catch": s.catch} for s in savings
    ]
    result = {
        "monthly_usd": total,
        "items": list(map(asdict, items)),
        "dags": work,
        "savings": list(map(asdict, savings)),
        "prices_of": prices.DATE,
        "notes": notes,
    }
    parts = [table(rows), table(work), *([table(cuts[:5])] if cuts else []), "\n".join(notes)]
    emit(result, as_json, "\n\n".join(parts))


def _scheduled(root: Path, project: "Config", env: str) -> "Dags":
    from weirline.operate import workload
    from weirline.releases import bundle

    project.environment(env)
    try:
        return workload.scheduled(bundle.schedules(root, env), project)
    except BadInput as error:
        say(f"{error}\nSo this is from weirline.toml alone, with dbt once a day.")
        return workload.of_settings(project, env)


def _measured(dags: "Dags", env: str) -> "Dags":
    from botocore.exceptions import BotoCoreError, ClientError

    from weirline.cli.target import attach
    from weirline.history.reader import Reader
    from weirline.operate import workload

    try:
        found = workload.measured(dags, Reader(attach(env).deployment.bucket))
    except (WeirlineError, BotoCoreError, ClientError):
        say(f"{env} is not deployed or not in reach, so its run times are assumed.")
        return dags
    if env == "local" and found != dags:
        say("The measured times are the laptop's. Redshift's will differ.")
    return found
