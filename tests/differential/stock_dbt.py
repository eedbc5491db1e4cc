"""The judge: dbt with nothing of weirline in its process. This script runs in dbt's environment.

It imports dbt and sees no project. Each line of input is then one invocation, in a new fork.
"""

import gc
import importlib
import inspect
import json
import os
import sys
from multiprocessing import resource_tracker

from dbt.artifacts import resources
from dbt.cli.main import dbtRunner
from dbt.contracts.graph import nodes, unparsed
from dbt.contracts.project import Project

for name in ("dbt.adapters.redshift", "dbt.adapters.postgres", "dbt.task.build"):
    importlib.import_module(name)
# dbt would make these from its own classes in every fork, which takes half of a run.
for kind in ("Model", "Node", "Seed", "Snapshot", "Source", "Test"):
    getattr(resources, f"{kind}Config").json_schema()
for kind in ("GenericTest", "Hook", "Model", "Seed", "SingularTest", "Snapshot"):
    getattr(nodes, f"{kind}Node").json_schema()
for kind in ("ModelUpdate", "NodeUpdate", "SourceDefinition"):
    getattr(unparsed, f"Unparsed{kind}").json_schema()
Project.json_schema()
inspect.stack()  # the driver calls this, and the first call lists every module
resource_tracker.ensure_running()
gc.disable()  # a fork lives for a second or two


def invoke(folder, env, argv):
    os.chdir(folder)
    os.environ.update(env)
    outcome = dbtRunner().invoke(argv)
    # dbt lists an ephemeral model only when it has skipped it.
    results = [r for r in getattr(outcome.result, "results", ()) if not r.node.is_ephemeral_model]
    return {
        "ok": outcome.success,
        "nodes": {result.node.unique_id: str(result.status) for result in results},
        "error": outcome.exception and str(outcome.exception),
    }


answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    if not os.fork():
        print(json.dumps(invoke(**json.loads(line))), file=answers, flush=True)
        os._exit(0)
    if os.wait()[1]:
        sys.exit("dbt's process died")
