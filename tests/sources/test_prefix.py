import boto3
import pytest

from weirline.config import Source
from weirline.sources import loader, prefix


@pytest.fixture
def follow(site, warehouse):
    def run(files=None, **settings):
        for name, body in (files or {}).items():
            boto3.client("s3").put_object(Bucket=warehouse.bucket, Key=f"in/{name}", Body=body)
        source = Source(files=f"s3://{warehouse.bucket}/in/", **settings)
        return prefix.follow(source, site.log(), warehouse.deployment.warehouse)

    return run


@pytest.mark.slow
def test_each_file_loads_once_and_a_late_or_changed_one_is_noticed(follow, site, monkeypatch):
    odd = "it's 100%s.csv"
    assert follow({odd: "n\n1\n2\n", "z.json": '{"n": 3}', "_SUCCESS": "x", "d/": ""}).files == 2
    done = follow({"a.csv": "n\n0\n", odd: "n\n1\n4\n5\n"})
    assert (done.rows_added, done.rows_replaced, done.changed) == (2, 2, True)
    assert site.rows("n") == [(0,), (1,), (3,), (4,), (5,)]
    follow({odd: "n\n1\n2\n"})
    before = site.rows()
    assert [row[0] for row in before] == [0, 1, 2, 3]
    with site.opened() as load:
        load.rebuild()
    assert site.rows() == before
    monkeypatch.setattr(loader, "connect", None)  # nothing new, so the warehouse sleeps
    assert not follow().changed


def test_a_refused_file_holds_up_no_other_and_loads_once_mended(follow, site):
    follow({"0.json": "[]"}, key="id")
    follow({"1.csv": "id,n\n1,1\n"}, key="id")
    done = follow({"2.csv": "id,n\n2,x\n", "3.csv": "id,n\n1,3\n"}, key="id")
    assert ["2.csv line 2, column n" in why for why in done.refused] == [True]
    assert follow(key="id").refused
    assert not follow({"2.csv": "id,n\n2,2\n"}, key="id").refused
    assert site.rows("id, n") == [(1, 3), (2, 2)]
