"""dbt builds schemas and generates code when it first needs them, which would be in every fork.

So the warm process lists a small project of its own once. That connects to nothing.
"""

import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from textwrap import dedent
from typing import Any

from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.factory import reset_adapters
from dbt.adapters.redshift.connections import RedshiftSSLConfig, UserSSLMode
from dbt.adapters.redshift.relation import RedshiftRelation
from dbt.artifacts.schemas.results import RunStatus, TimingInfo
from dbt.artifacts.schemas.run import RunResult, RunResultsArtifact
from dbt.cli.main import dbtRunner
from dbt.flags import get_flags
from dbt.utils import args_to_dict
from dbt_common.events.functions import reset_metadata_vars

FILES = {
    "dbt_project.yml": "{name: warm_up, profile: warm_up}",
    "profiles.yml": """
        warm_up:
          target: none
          outputs:
            none: {type: redshift, host: none.invalid, port: 1, user: u, dbname: d, schema: s}
    """,
    "models/a.sql": "{{ config(materialized='table') }} select {{ var('id', 1) }} as id",
    "models/b.sql": "select * from {{ ref('a') }}, {{ source('s', 't') }}",
    "models/a.yml": """
        models: [{name: a, columns: [{name: id, data_tests: [not_null]}]}]
        sources: [{name: s, tables: [{name: t, columns: [{name: id}]}]}]
        unit_tests: [{name: u, model: a, given: [], expect: {rows: [{id: 1}]}}]
    """,
    "snapshots/c.sql": """
        {% snapshot c %} {{ config(strategy='check', unique_key='id', check_cols='all') }}
        select 1 as id {% endsnapshot %}
    """,
    "seeds/d.csv": "id",
    "tests/e.sql": "select 1",
}


def list_a_project() -> None:
    with tempfile.TemporaryDirectory(prefix="weirline-warm_up-") as folder:
        for name, text in FILES.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(dedent(text))
        places = ["--project-dir", folder, "--profiles-dir", folder]
        quiet = ["--log-level=none", "--log-level-file=none", "--no-send-anonymous-usage-stats"]
        # The static parser starts native threads, which a fork would wait on for ever. It also
        # reads any ref() in YAML, so the project has none there.
        parsing = ["--no-static-parser", "--partial-parse", "--write-json"]
        manifest = _result(dbtRunner(), ["parse", *places, *quiet, *parsing])
        # As a job's later calls do, this one reads the parse back from its file.
        _result(dbtRunner(), ["ls", *places, *quiet, *parsing])
        os.chdir("/")
    # As history writes them.
    manifest.writable_manifest().to_dict(omit_none=False)
    result = RunResult.from_node(manifest.nodes["model.warm_up.a"], RunStatus.Success, "")
    result.timing = [TimingInfo("compile")]
    asked = args_to_dict(get_flags())
    RunResultsArtifact.from_execution_results([result], 0, datetime.now(UTC), asked).to_dict()
    reset_metadata_vars()
    reset_adapters()  # The adapter would hold on to this project's macros.
    RedshiftSSLConfig.parse(UserSSLMode.verify_full).to_dict()
    RedshiftRelation.create("d", "s", "a", "table").incorporate(type="view")
    AdapterResponse("").to_dict(omit_none=True)


def _result(runner: dbtRunner, arguments: list[str]) -> Any:
    outcome = runner.invoke(arguments)
    if outcome.exception:
        raise outcome.exception
    return outcome.result
