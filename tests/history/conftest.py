import pytest

from weirline.history.keys import Try
from weirline.history.record import NodeRun, Record
from weirline.history.writer import Writer

START = 1_800_000_000


def node(name, at=0.0, seconds=1.0, parents=(), kind="model", state="success", **more):
    parents = tuple(f"model.p.{parent}" for parent in parents)
    more = {"sql": f"select * from {name}_input", "started": START + at} | more
    return NodeRun(f"{kind}.p.{name}", name, state, seconds=seconds, parents=parents, **more)


@pytest.fixture
def store(bucket):
    """Store one try, as a job would."""

    def save(run, nodes, *, dag="shop", task="dbt", number=1, at=0, **more):
        of = Try(dag, run, task, int((START + at) * 1000))
        writer = Writer(bucket, of, pytest.fail)
        writer.begin(of.started)
        state = "failed" if any(each.state == "error" for each in nodes) else "success"
        seconds = max(each.ended for each in nodes) - START - at
        writer.save(Record(of, number, "dbt build", state, seconds, nodes=tuple(nodes), **more))

    return save
