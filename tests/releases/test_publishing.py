import json
import tempfile
import zipfile
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from weirline.aws import s3
from weirline.errors import BadInput, WeirlineError
from weirline.releases import fetch, layout, pin, pointer, publishing

RUN = pin.run_prefix("shop", "manual__1", datetime(2026, 1, 1, tzinfo=UTC))


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """A bundle's folder, whose one model holds the text `release`."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def make(release, dags=None, shape="shape"):
        dags = dags or {"shop.py": "# first"}
        index = {"release": release, "dags": layout.digest(repr(dags).encode()), "graph": shape}
        folder = tmp_path / "-".join(index.values())
        folder.mkdir(exist_ok=True)
        for name, files in (
            (layout.release_file(release), {"m.sql": release, layout.VARIABLES: '{"A": "b"}'}),
            (layout.dags_file(index["dags"]), dags),
        ):
            with zipfile.ZipFile(folder / name, "w") as archive:
                for inner, text in files.items():
                    archive.writestr(inner, text)
        (folder / layout.graph_file(shape)).write_text(json.dumps({"key": {"shape": shape}}))
        (folder / layout.INDEX).write_text(json.dumps({**index, "models": 1}))
        return folder

    return make


def live(bucket):
    with fetch.fetch(bucket, pointer.read(bucket).live.release) as release:
        return (release.path / "m.sql").read_text()


def dags(bucket):
    keys = [item["Key"] for item in s3.listing(bucket, "dags/") if item["Key"] != pointer.KEY]
    return {key[5:]: s3.get(bucket, key)[0].decode().split("\n")[0] for key in keys}


@pytest.fixture
def before_each_call(aws):
    return lambda hook: s3.client().meta.events.register("before-call.s3", hook)


def test_a_sync_replaces_its_own_dag_files_and_leaves_any_other(bucket, bundle):
    publishing.sync(bucket, bundle("r1", {"a.py": "# a", "b.py": "# b"}))
    s3.put(bucket, "dags/mine/dbt_project.yml", b"theirs")
    move = publishing.sync(bucket, bundle("r2", {"a.py": "# a2"}))
    assert live(bucket) == "r2"
    assert dags(bucket) == {"a.py": "# a2", "mine/dbt_project.yml": "theirs"}
    assert s3.get(bucket, "dags/a.py")[0].decode().endswith(f"\n{move.mark}\n")


def test_a_sync_of_the_same_tree_writes_nothing(bucket, bundle, before_each_call):
    publishing.sync(bucket, bundle("r1"))
    calls = []
    before_each_call(lambda model, **_: calls.append(model.name))
    publishing.sync(bucket, bundle("r1"))
    assert set(calls) == {"GetObject", "ListObjectsV2"}


def test_a_sync_cut_off_at_any_call_leaves_a_whole_release_and_can_be_repeated(
    bucket, bundle, before_each_call
):
    left = None

    def cut(**_):
        nonlocal left
        if left is not None and (left := left - 1) < 0:
            raise KeyboardInterrupt

    before_each_call(cut)
    seen = set()
    for step in count():
        old, new = f"old{step}", f"new{step}"
        publishing.sync(bucket, bundle(old, {"a.py": "# old", "gone.py": "# old"}, "s1"))
        assert dags(bucket) == {"a.py": "# old", "gone.py": "# old"}
        left = step
        try:
            publishing.sync(bucket, bundle(new, {"a.py": "# new", "added.py": "# new"}, "s2"))
            break
        except KeyboardInterrupt:
            left = None
        now = (live(bucket), pointer.read(bucket).shapes)
        assert now in [(old, ("s1",)), (new, ("s2",))]
        if now[0] == old:
            assert dags(bucket) == {"a.py": "# old", "gone.py": "# old"}
        elif step % 2:
            publishing.finish(bucket)
            assert dags(bucket) == {"a.py": "# new", "added.py": "# new"}
        seen.add(now[0][:3])
    assert seen == {"old", "new"}


def test_of_two_syncs_at_once_the_later_is_told_and_changes_nothing(bucket, bundle, monkeypatch):
    publishing.sync(bucket, bundle("r1"))
    stale = [pointer.read(bucket)]
    publishing.sync(bucket, bundle("theirs", {"shop.py": "# theirs"}))
    read = pointer.read
    monkeypatch.setattr(pointer, "read", lambda bucket: stale.pop() if stale else read(bucket))
    with pytest.raises(WeirlineError, match="moved the live release first"):
        publishing.sync(bucket, bundle("ours", {"shop.py": "# ours"}))
    assert (live(bucket), dags(bucket)) == ("theirs", {"shop.py": "# theirs"})


def test_each_rollback_steps_further_back_with_the_dag_files(bucket, bundle):
    for release in ("r1", "r2", "r3"):
        publishing.sync(bucket, bundle(release, {"shop.py": f"# {release}"}))
    assert [publishing.rollback(bucket).release for _ in range(2)] == ["r2", "r1"]
    assert dags(bucket) == {"shop.py": "# r1"}
    with pytest.raises(WeirlineError, match="Nothing older"):
        publishing.rollback(bucket)
    with pytest.raises(BadInput, match="no release 'r9'"):
        publishing.rollback(bucket, "r9")
    assert publishing.rollback(bucket, " R3 ").release == "r3"
    listed = [(row["release"], row["live"]) for row in pointer.read(bucket).releases()]
    assert listed == [("r3", True), ("r1", False), ("r2", False)]


def test_a_rollback_never_returns_to_a_release_that_was_rolled_back(bucket, bundle):
    publishing.sync(bucket, bundle("good"))
    publishing.sync(bucket, bundle("bad"))
    publishing.rollback(bucket)
    publishing.sync(bucket, bundle("worse"))
    assert publishing.rollback(bucket).release == "good"


def test_a_deploy_moves_the_release_only_if_its_dbt_files_changed(bucket, bundle):
    publishing.deploy(bucket, bundle("r1"))
    publishing.sync(bucket, bundle("r2", {"shop.py": "# synced"}))
    publishing.deploy(bucket, bundle("r1"))
    assert (live(bucket), dags(bucket)) == ("r2", {"shop.py": "# synced"})
    publishing.deploy(bucket, bundle("r1", {"shop.py": "# deployed"}))
    assert (live(bucket), dags(bucket)) == ("r2", {"shop.py": "# deployed"})
    publishing.deploy(bucket, bundle("r3"))
    assert live(bucket) == "r3"


@pytest.mark.parametrize("published", [True, False])
def test_a_deploy_that_fails_leaves_what_was_live_before_it(bucket, bundle, published):
    publishing.deploy(bucket, bundle("r1"))
    publishing.sync(bucket, bundle("r2", {"shop.py": "# synced"}))
    if published:
        publishing.deploy(bucket, bundle("r3", {"shop.py": "# failed"}))
    publishing.deploy(bucket, bundle("r1"), rolling_back=True)
    assert (live(bucket), dags(bucket)) == ("r2", {"shop.py": "# synced"})
    publishing.deploy(bucket, bundle("r3"))
    assert live(bucket) == "r3"


def test_a_failed_deploy_of_what_was_already_live_undoes_nothing(bucket, bundle):
    publishing.deploy(bucket, bundle("r1"))
    publishing.sync(bucket, bundle("r2"))
    publishing.deploy(bucket, bundle("r2"))
    publishing.deploy(bucket, bundle("r1"), rolling_back=True)
    assert live(bucket) == "r2"


def test_only_releases_that_are_both_old_and_far_back_are_pruned(bucket, bundle, monkeypatch):
    def kept():
        return [item["Key"][9:11] for item in s3.listing(bucket, "releases/r")]

    monkeypatch.setattr(publishing, "KEPT_MOVES", 2)
    s3.put(bucket, "landing/quote.json", b"{}")
    for release in ("r1", "r2", "r3"):
        publishing.sync(bucket, bundle(release))
    assert kept() == ["r1", "r2", "r3"]
    monkeypatch.setattr(publishing, "GRACE", timedelta(seconds=-5))
    publishing.sync(bucket, bundle("r4"))
    assert kept() == ["r3", "r4"]
    assert publishing.rollback(bucket).release == "r3"
    assert s3.get(bucket, "landing/quote.json")


def test_a_prune_at_any_step_of_a_sync_spares_the_old_release_that_it_brings_back(
    bucket, bundle, before_each_call, monkeypatch
):
    """The prune lists the files before the sync begins, and deletes before its Nth call."""
    left = None

    def prune(**_):
        nonlocal left
        if left is not None and (left := left - 1) < 0:
            left = None
            with monkeypatch.context() as patch:
                patch.setattr(s3, "listing", lambda *_: listed)
                publishing._prune(bucket, before)
            if pointer.read(bucket).live.release == old:
                assert s3.get(bucket, key)

    before_each_call(prune)
    publishing.sync(bucket, bundle("r1"))
    for step in count():
        old, before = f"old{step}", pointer.read(bucket)
        key = layout.PREFIX + layout.release_file(old)
        publishing._put(bucket, bundle(old) / layout.release_file(old))
        long_ago = {"LastModified": datetime.now(UTC) - 2 * publishing.GRACE}
        listed = [item | long_ago for item in s3.listing(bucket, key)]
        left = step
        publishing.sync(bucket, bundle(old))
        assert live(bucket) == old
        if left is not None:
            break
    assert step > 5


def test_a_sync_uploads_a_file_that_the_bucket_has_lost(bucket, bundle):
    publishing.sync(bucket, bundle("r1"))
    s3.delete(bucket, layout.PREFIX + layout.release_file("r1"))
    publishing.sync(bucket, bundle("r1"))
    assert live(bucket) == "r1"


def test_a_deploy_of_the_live_files_brings_their_new_graph(bucket, bundle):
    publishing.deploy(bucket, bundle("r1", shape="old"))
    publishing.deploy(bucket, bundle("r1", shape="new"))
    assert pointer.read(bucket).shapes == ("new",)


def test_a_run_keeps_its_release_until_it_is_cleared_after_finishing(bucket, bundle):
    publishing.sync(bucket, bundle("r1"))
    assert pin.pin(bucket, RUN) == "r1"
    publishing.sync(bucket, bundle("r2"))
    assert pin.pin(bucket, RUN, "shape") == "r1"
    assert pin.pin(bucket, pin.run_prefix("shop", "manual__1", datetime.now(UTC))) == "r2"


def test_a_task_drawn_from_another_graph_than_its_runs_is_refused(bucket, bundle):
    publishing.sync(bucket, bundle("r1", shape="five-models"))
    pin.pin(bucket, RUN)
    publishing.sync(bucket, bundle("r2", shape="six-models"))
    with pytest.raises(WeirlineError, match=r"graph and the run disagree.*release r1"):
        pin.pin(bucket, RUN, "six-models")


def test_a_run_before_any_release_says_to_sync(bucket):
    with pytest.raises(WeirlineError, match="weirline sync"):
        pin.pin(bucket, RUN)


def test_the_cache_stays_small_but_keeps_a_release_in_use(bucket, bundle, before_each_call):
    publishing.sync(bucket, bundle("held"))
    with fetch.fetch(bucket, "held") as held:
        for number in range(fetch.KEPT + 2):
            publishing.sync(bucket, bundle(f"r{number}"))
            live(bucket)
        assert held.env == {"A": "b"}
        assert (held.path / "m.sql").read_text() == "held"
        assert len(list(held.path.parent.iterdir())) == fetch.KEPT + 1
    before_each_call(lambda **_: pytest.fail("A cached release needs no call."))
    with fetch.fetch(bucket, f"r{fetch.KEPT}"):
        assert not held.path.exists()
