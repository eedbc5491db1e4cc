"""A short slice of the crash suite, and proof that each of its checks can fail."""

import pytest

from tests.chaos import arena as arenas
from tests.chaos import checks, loads, storm
from tests.fixtures.commits import cut

pytestmark = pytest.mark.slow

# Those from which the stack recovers in seconds. `make chaos` has the rest.
QUICK = ("SIGKILL dbt or the loader", "SIGKILL a warm process", "api: cut", "restart the warehouse")

# Added to the end of the deployed library's modules.
BREAKAGES = {
    "quotes/appender.py": """
_load = load
def _stored(*_): return []
def load(connection, quotes, staging=None):
    quotes = [quote for quote in quotes if quote.coin_id != 52]
    _load(connection, quotes)
    return _load(connection, quotes)
""",
    "quotes/collect.py": """
_collect = collect
def collect(run, quotes, client, landing):
    landing.set_aside(client.key.encode())
    return _collect(run, quotes, client, landing)
""",
    "dbt/engine/scratch.py": """
class shutil:
    def rmtree(*_, **__): pass
""",
    "dbt/engine/build.py": """
import os, time
_run = Build.run
def run(build):
    time.sleep(3600 if "RUN" in os.environ else 0)
    return _run(build)
Build.run = run
""",
}


@pytest.fixture(scope="module")
def arena():
    with arenas.opened() as stack:
        yield stack


def test_a_few_faults_leave_nothing_wrong(arena):
    found = storm.storm(arena, seed=1, count=len(QUICK), names=QUICK)
    assert found.pop("faults") == len(QUICK)
    assert found == {kind: [] for kind in ("lost", "duplicated", "false_green", "stuck", "leaks")}


def test_a_cut_after_a_commit_that_appends_ends_green_with_the_row_once(arena):
    """The model's receipt tells the retry that the commit was made."""
    traffic = storm.Traffic(arena)
    with cut("after", arena.warehouse, arena.deployment.warehouse.database, "dbt.b") as happened:
        traffic.start([arenas.GROUP])
        run_id = traffic.active[arenas.GROUP]
        assert happened.wait(120)
    assert arenas.wait_for(traffic.collect, 300)

    logs = (arena.folder / "airflow/logs").glob(f"*/run_id={run_id}/task_id=dbt.*/*.log")
    said = {f"{log.parent.name}/{log.name}": log.read_text() for log in logs}
    assert (traffic.ends, traffic.false_green) == ({"success": 1}, []), said
    count = "select count(*) from dbt.{} where run_id = %s"
    assert [arena.rows(count.format(name), run_id) for name in "bd"] == [[(1,)], [(1,)]]
    of_b = "".join(text for name, text in said.items() if name.startswith("task_id=dbt.b/"))
    assert "An earlier try committed its rows" in of_b


def test_a_doubled_or_missing_row_of_a_model_or_a_load_is_seen(arena):
    assert checks.duplicated(arena) + checks.unloaded(arena) == []
    for table in ("dbt.b", *loads.TABLES.values()):
        arena.rows(f"insert into {table} select * from {table} returning 1")
        assert any(wrong.startswith(table) for wrong in checks.duplicated(arena))
    for table in loads.TABLES.values():
        arena.rows(f"delete from {table} where n < 2 returning 1")
        assert any(wrong.startswith(table) for wrong in checks.unloaded(arena))


def test_each_check_fails_when_the_product_is_broken(arena):
    for name, text in BREAKAGES.items():
        with (arena.folder / "airflow/plugins/weirline" / name).open("a") as module:
            module.write(text)
    traffic = storm.Traffic(arena)
    while not traffic.false_green and traffic.ends.total() < 3:  # the market repeats a quote once
        traffic.start([arenas.PIPELINE, arenas.GROUP])
        assert arenas.wait_for(lambda: traffic.collect() or len(traffic.active) == 1, 300)
    found = storm.findings(traffic, patience=1)
    assert any("public.quote lacks (52," in wrong for wrong in found["lost"])
    assert any("public.quote repeats" in wrong for wrong in found["duplicated"])
    assert any("dbt.quote lacks (52," in wrong for wrong in found["false_green"])
    assert any("dbt.build running" in wrong for wrong in found["stuck"])
    for left in ("process ", "folder ", "a secret in landing/rejected/"):
        assert any(wrong.startswith(left) for wrong in found["leaks"]), left
