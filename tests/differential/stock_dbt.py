"""The judge: dbt with nothing of weirline in its process. This script runs in dbt's environment.

It imports dbt, and sees none of the projects. Each line of input is one invocation, in a new fork.
Its own arguments are flags for every invocation.
"""

import gc
import importlib
import inspect
import json
import os
import signal
import sys
import tempfile
from multiprocessing import resource_tracker
from pathlib import Path

from dbt.artifacts import resources
from dbt.cli.main import dbtRunner
from dbt.contracts.graph import nodes, unparsed
from dbt_common.clients.jinja import template_cache
from dbt_common.tests import enable_test_caching

# A node of each kind, for dbt to practise on.
SAMPLES = {
    "models/a.sql": "{{ config(post_hook='select 1') }} select {{ 1 }} from {{ source('s', 't') }}",
    "models/a.yml": """{
        sources: [{name: s, tables: [{name: t}]}],
        models: [{name: a, columns: [{name: id, data_tests: [unique]}]}],
        unit_tests: [{name: u, model: a, given: [], expect: {rows: []}}]
    }""",
    "seeds/b.csv": "id",
    "tests/c.sql": "select 1",
}

# dbt's own switch, which keeps parsed Jinja by its text. Its macros are then parsed only once.
enable_test_caching()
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
with tempfile.TemporaryDirectory() as sample:
    Path(sample, "dbt_project.yml").write_text("{name: sample, profile: sample}")
    login = "{type: redshift, host: none.invalid, port: 1, user: u, dbname: d, schema: s}"
    Path(sample, "profiles.yml").write_text(
        f"sample: {{outputs: {{default: {login}}}, target: default}}"
    )
    for name, text in SAMPLES.items():
        Path(sample, name).parent.mkdir(exist_ok=True)
        Path(sample, name).write_text(text)
    # The static parser would start threads, for which each fork would then wait for ever.
    flags = ["-q", "--no-static-parser", *sys.argv[1:]]
    for _ in range(2):  # to write a partial parse, and to read it
        parsed = dbtRunner().invoke(
            ["parse", "--project-dir", sample, "--profiles-dir", sample, *flags]
        )
    os.chdir("/")
assert parsed.success, parsed.exception
for macro in parsed.result.macros.values():
    template_cache.get_node_template(macro)
inspect.stack()  # the driver calls this, and the first call lists every module
resource_tracker.ensure_running()
gc.disable()  # a fork lives for a second or two


def invoke(folder, env, argv):
    os.chdir(folder)
    os.environ.update(env)
    outcome = dbtRunner().invoke([*argv, *sys.argv[1:]])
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
        signal.alarm(300)  # A run that hangs must end the test.
        print(json.dumps(invoke(**json.loads(line))), file=answers, flush=True)
        os._exit(0)
    if os.wait()[1]:
        sys.exit("dbt's process died")
