"""The guarantees hold with no patch, on each version of dbt, and through the `dbt` program."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import weirline
from tests.dbt.engine.test_retry import APPENDS, FIRST, LATE, SECOND, count, hooks, mend, ran
from tests.fixtures.dbt import project, worker  # noqa: F401
from tests.fixtures.dbt_versions import other_dbt
from weirline.dbt.runner import Local

PACKAGE = Path(weirline.__file__).parent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "env"),
    [("1.11", {}), ("1.13", {}), ("1.12", {"WEIRLINE_PATCHES": "0", "WEIRLINE_WARM": "0"})],
)
def test_a_retry_and_only_changed_work(project, warehouse, version, env):  # noqa: F811
    warehouse.query("create table dbt.log (id int)")
    hooks(project, ["delete from dbt.log"])
    project.models(log=APPENDS, flaky=LATE, after="select * from {{ ref('flaky') }}")

    def run(attempt):
        job = {"attempt": attempt, "only_changed": True}
        return project.run(job=job, runner=Local(other_dbt(version)), env=env)

    assert not run(FIRST).ok
    mend(warehouse)
    assert ran(run(SECOND).check()) == {"flaky", "after"}
    assert count(warehouse, "dbt.log") == 1
    assert run(replace(FIRST, run_id="next")).check().nodes["model.p.after"].status == "unchanged"
    assert f"Running with dbt={version}" in project.log


def test_only_speedups_the_probe_and_the_preview_reach_into_dbt():
    reaching = re.compile(r"^\s*(from|import) dbt(_common)?\b|patching import|\.execute =", re.M)
    found = {
        p.relative_to(PACKAGE) for p in PACKAGE.rglob("*.py") if reaching.search(p.read_text())
    }
    places = {str(path.parent if path.parent.parent.name == "dbt" else path) for path in found}
    assert places == {"dbt/speedups", "dbt/probe", "preview/builds.py"}
