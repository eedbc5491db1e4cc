"""Build a node only if its result could differ. plan/changes.py has the rules.

Each node asks at its turn, when dbt has rendered its SQL. `questions` carries the question and the
answer, `decisions` answers it, `table_hashes` looks at the tables, and `memos` keeps what is known.
"""

from importlib.util import find_spec

from weirline.dbt.engine import report
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.parsing import ProjectCopy
from weirline.dbt.engine.publishing.gate import Gate
from weirline.dbt.engine.queries import Warehouse
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.plan.project import Project


def observer(
    space: Workspace, copy: ProjectCopy, project: Project, warehouse: Warehouse, gate: Gate | None
) -> Observer | None:
    if not (space.bucket and space.job.attempt):
        report.say("only_changed keeps what it knows in a deployment's bucket, so all is built.")
        return None
    if not find_spec("sqlglot"):  # dbt brings it from 1.12 on.
        report.say("only_changed needs the package sqlglot beside dbt, so all is built.", "warn")
        return None
    from weirline.dbt.engine.only_changed.decisions import OnlyChanged

    return OnlyChanged(space, copy, project, warehouse, gate)
