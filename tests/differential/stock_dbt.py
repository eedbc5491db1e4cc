"""The judge: dbt with nothing of weirline in its process. This script runs in dbt's environment.

It imports dbt, and sees none of the projects. Each line of input is one invocation, in a new fork.
"""

import gc
import importlib
import inspect
import json
import os
import sys
import tempfile
from multiprocessing import resource_tracker
from pathlib import Path

from dbt.artifacts import resources
from dbt.cli.main import dbtRunner
from dbt.contracts.graph import nodes, unparsed
from dbt_common.clients.jinja import template_cache

for name in ("dbt.adapters.redshift", "dbt.adapters.postgres", "dbt.task.build"):
    importlib.import_module(name)
# dbt would make these from its own classes in every fork, which takes half of a run.
for kind in ("Model", "Node", "Seed", "Snapshot", "Source", "Test"):
    getattr(resources, f"{kind}Config").json_schema()
for kind in ("GenericTest", "Hook", "Model", "Seed", "SingularTest", "Snapshot"):
    getattr(nodes, f"{kind}Node").json_schema()
for kind in ("ModelUpdate", "NodeUpdate", "SourceDefinition"):
    getattr(unparsed, f"Unparsed{kind}").json_schema()
# The same goes for the code that dbt generates as it first runs, and for its own macros.
with tempfile.TemporaryDirectory() as empty:
    Path(empty, "dbt_project.yml").write_text("{name: empty, profile: empty}")
    login = "{type: redshift, host: none.invalid, port: 1, user: u, dbname: d, schema: s}"
    Path(empty, "profiles.yml").write_text(
        f"empty: {{outputs: {{default: {login}}}, target: default}}"
    )
    for _ in range(2):  # to write a partial parse, and to read it
        parsed = dbtRunner().invoke(
            ["parse", "-q", "--project-dir", empty, "--profiles-dir", empty]
        )
    os.chdir("/")
for macro in parsed.result.macros.values():
    template_cache.get_node_template(macro)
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
