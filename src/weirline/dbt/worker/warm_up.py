"""dbt builds schemas and generates code when it first needs them, which would be in every fork.

So the warm process lists a small project of its own once. That connects to nothing.
"""

import os
import tempfile
from pathlib import Path

from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.redshift.connections import RedshiftSSLConfig, UserSSLMode
from dbt.adapters.redshift.relation import RedshiftRelation
from dbt.cli.main import dbtRunner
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
    "models/a.yml": "models: [{name: a, columns: [{name: id, data_tests: [not_null]}]}]",
}


def list_a_project() -> None:
    with tempfile.TemporaryDirectory(prefix="weirline-warm_up-") as folder:
        for name, text in FILES.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        places = ["--project-dir", folder, "--profiles-dir", folder]
        quiet = ["--log-level=none", "--log-level-file=none", "--no-send-anonymous-usage-stats"]
        # The static parser starts native threads, which a fork would wait on for ever.
        parsing = ["--no-static-parser", "--no-partial-parse", "--no-write-json"]
        outcome = dbtRunner().invoke(["ls", *places, *quiet, *parsing])
        os.chdir("/")
    if outcome.exception:
        raise outcome.exception
    reset_metadata_vars()
    RedshiftSSLConfig.parse(UserSSLMode.verify_full).to_dict()
    RedshiftRelation.create("d", "s", "a", "table").incorporate(type="view")
    AdapterResponse("").to_dict(omit_none=True)
