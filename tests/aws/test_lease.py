import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from weirline.aws import lease, s3
from weirline.aws.lease import Lease
from weirline.errors import WeirlineError

KEY = "locks/test.json"


def held(bucket):
    return {entry["who"]: entry["names"] for entry in json.loads(s3.get(bucket, KEY)[0]).values()}


def refuse(name, who):
    raise TimeoutError(f"{who} has {name}")


def test_many_may_read_a_name_and_one_may_write_it(bucket):
    with Lease(bucket, KEY, "first") as first, Lease(bucket, KEY, "second") as second:
        first.take(["a"], ["b"])
        second.take(["c"], ["b"], on_wait=refuse)
        for write, read, blocker in (("a", "", "a"), ("", "a", "a"), ("bz", "", "b")):
            with pytest.raises(TimeoutError, match=f"first has {blocker}"):
                Lease(bucket, KEY, "third").take(write, read, on_wait=refuse)
    assert held(bucket) == {}


def test_holders_never_overlap(bucket):
    inside = []

    def work(number):
        with Lease(bucket, KEY, str(number)) as mine:
            mine.take(["a"])
            inside.append(number)
            time.sleep(0.02)
            assert inside.pop() == number
            assert not inside

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_name_that_is_no_longer_kept_is_free_after_the_next_renewal(bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEW", 0.05)
    with Lease(bucket, KEY, "long") as long, Lease(bucket, KEY, "short") as short:
        long.take(["a", "b"])
        long.keep(["b"])
        short.take(["a"])
        assert held(bucket) == {"long": ["b"], "short": ["a"]}


def test_whoever_takes_a_dead_holders_name_recovers_its_work_first(bucket, monkeypatch):
    notes = []
    with Lease(bucket, KEY, "stalled") as stalled:
        with monkeypatch.context() as patch:
            patch.setattr(lease, "EXPIRE", -1)
            stalled.take(["a"])
            stalled.renew({"queries": [7]})
        with Lease(bucket, KEY, "elsewhere") as elsewhere:
            elsewhere.take(["b"], recover=notes.append)
        with pytest.raises(ZeroDivisionError):
            Lease(bucket, KEY, "unable").take(["a"], recover=lambda note: 1 / 0)
        assert notes == []

        with Lease(bucket, KEY, "next") as following:
            following.take(read=["a"], recover=notes.append)

        assert notes == [{"queries": [7]}]
        with pytest.raises(WeirlineError, match="could not renew"):
            stalled.renew()


def test_a_holder_that_cannot_renew_stops_before_its_lease_runs_out(bucket, monkeypatch):
    assert lease.RENEW * 3 < lease.GIVE_UP < lease.EXPIRE
    with Lease(bucket, KEY, "cut off") as holder:
        holder.take(["a"])
        holder.check()
        later = time.time() + lease.GIVE_UP + 1
        with monkeypatch.context() as patch, pytest.raises(WeirlineError, match="could not renew"):
            patch.setattr(time, "time", lambda: later)
            holder.check()


def test_a_group_learns_which_of_its_names_others_have_written_since(bucket):
    def step(group, write, read=""):
        with Lease(bucket, KEY, "step", group=group) as mine:
            mine.take(write, read)
            return mine.undisturbed

    step("ours", "abc")
    step("theirs", "a", "c")
    step("", "b")
    assert step("ours", "", "abcd") == {"c"}
