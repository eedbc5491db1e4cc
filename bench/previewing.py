"""`weirline preview` of one leaf among many models. No peer runs here, so it has a time limit."""

import json
import subprocess
import sys
import time

from bench import dags, meter, projects
from bench.rig import Failed, Rig

MODELS = 500


def case(rig: Rig, seed: int, rounds: int) -> dict[str, meter.Series]:
    files = {f"dbt/{path}": text for path, text in projects.generate(seed, MODELS, MODELS).items()}
    leaf = max(path for path in files if path.endswith(".sql"))
    rig.publish(files | {"dags/ours.py": dags.weirline("live", "DbtRunOperator", "task_id='dbt'")})
    rig.admin("drop schema if exists dbt cascade")
    rig.cli("run", "live")
    series = meter.Series()
    for removed in range(1, rounds + 2):
        projects.write(rig.root, {leaf: f"{files[leaf]}\nwhere id >= {removed}"})
        began, cpu = time.monotonic(), meter.machine_cpu()
        command = [sys.executable, "-m", "weirline", "preview", "--json"]
        done = subprocess.run(command, cwd=rig.root, capture_output=True, text=True)
        series.samples.append(meter.Sample(time.monotonic() - began, meter.machine_cpu() - cpu))
        models = json.loads(done.stdout or "{}").get("models", ())
        if [model["rows_removed"] for model in models] != [removed]:
            raise Failed(f"The preview did not find the change:\n{done.stdout}{done.stderr}")
    return {"weirline": series}
