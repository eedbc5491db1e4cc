from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.history.monitors.world import COLUMNS, MONDAY, NODES, World
from weirline.history.monitors.clock import DAY, HOUR, MINUTE, WEEK
from weirline.history.monitors.layout import Schedule
from weirline.history.monitors.tuning import Tuning

VOLUME, STALE = [("raw.orders", "volume")], [("raw.orders", "stale")]
ODD = "raw.orders: an unusual number of rows"
STEPS = pytest.mark.parametrize("step", [10, 5 * MINUTE, HOUR, DAY])


def used(step=HOUR, times=6, **more):
    world = World(**more)
    assert world.repeat(times, step) == []
    return world


def tuned(id, **settings):
    return {**NODES, id: replace(NODES[id], tuning=Tuning(**settings))}


@STEPS
def test_a_thousand_then_half_then_none_is_one_finding_told_once_and_again_when_over(step):
    world = used(step)
    assert world.repeat(1, step, 500) == world.repeat(9, step, 0) == VOLUME
    assert world.repeat(8, step) == []
    assert world.subjects == [ODD, f"Over: {ODD}"]
    assert world.told[0].text.endswith(
        "Its last load brought 500 rows, and usually about 1,000. "
        "Behind it: dbt.latest, dbt.orders, dbt.stg. Exposures: Sales board."
    )


def test_nothing_is_said_of_a_short_past():
    assert used(times=4).repeat(1, HOUR, 500) == []


@pytest.mark.parametrize(("rows", "found"), [(0, True), (850, True), (950, False), (2000, True)])
def test_a_table_that_is_replaced_is_judged_by_its_size(rows, found):
    world = World()
    world.repeat(6, DAY, build=False, is_whole=True)
    assert world.repeat(1, DAY, rows, build=False, is_whole=True) == VOLUME * found


def test_a_small_table_may_lose_a_row_but_not_all():
    world = World()
    world.repeat(6, HOUR, 2, build=False, is_whole=True)
    assert world.repeat(1, HOUR, 1, build=False, is_whole=True) == []
    assert world.repeat(1, HOUR, 0, build=False, is_whole=True) == VOLUME


def test_a_table_that_shrinks_behind_a_usual_load_is_found():
    world = used()
    assert world.repeat(1, HOUR, deleted=3000) == VOLUME
    assert "It shrank to 4,000 rows, from 6,000." in world.told[0].text


@pytest.mark.parametrize(("step", "share", "builds"), [(DAY, 0.5, 1), (HOUR, 0.5, 2), (HOUR, 0, 1)])
def test_a_models_own_fault_is_its_own_finding(step, share, builds):
    world = used(step)
    found = []
    for _ in range(builds):
        world.wait(step)
        world.load(1000)
        world.build(share=share)
        found.append(world.look())
    assert found == [[]] * (builds - 1) + [[("dbt.orders", "volume")]]


def test_a_finding_that_came_and_went_between_looks_is_one_message():
    world = used(5 * MINUTE)
    for rows in (500, 1000):
        world.wait(5 * MINUTE)
        world.load(rows)
    assert world.look() == [] and world.subjects == [f"{ODD}, and over"]


def test_a_level_that_lasts_becomes_normal_and_is_then_watched():
    world = used(times=72)
    assert world.repeat(20, HOUR, 400) == VOLUME
    assert world.repeat(100, HOUR, 400) == []
    assert len(world.told) == 2 and "is now taken as normal" in world.told[1].text
    assert world.repeat(1, HOUR, 200) == VOLUME


def test_an_accepted_level_is_the_usual_one():
    world = used()
    world.repeat(1, HOUR, 400)
    world.accept("load.raw.orders", "volume")
    assert world.repeat(10, HOUR, 400) == [] and len(world.told) == 2
    assert world.repeat(1, HOUR, 100) == VOLUME


def test_only_the_undo_of_the_odd_load_ends_its_finding():
    world = used()
    world.repeat(1, HOUR, 5000)
    odd = world.loads
    world.load(0, intent="undo", withdraws=1, deleted=1000, dag="repair", kind="manual")
    assert world.look() == VOLUME
    world.load(0, intent="undo", withdraws=odd, deleted=5000, dag="repair", kind="manual")
    assert world.look() == [] and "taken back" in world.told[-1].text


def test_a_backfill_a_full_refresh_and_an_edit_are_no_anomaly():
    world = used(times=60)
    world.load(90_000, intent="backfill", kind="backfill")
    world.repeat(8, HOUR)
    world.build(intent="full refresh", kind="manual")
    world.repeat(8, HOUR)
    world.definition = "2"
    for _ in range(8):
        world.wait(HOUR)
        world.load(1000)
        world.build(share=0.3)
    assert world.look() == [] and world.told == []


def test_an_edit_that_changes_nothing_excuses_nothing_later():
    world = used()
    world.definition = "2"
    world.repeat(2, HOUR)
    world.wait(HOUR)
    world.load(1000)
    world.build(share=0.2)
    assert world.look() == [("dbt.orders", "volume")]


def test_a_run_by_hand_between_two_on_the_schedule_is_no_anomaly():
    world = used(times=60)
    world.now += 10 * MINUTE
    world.load(170, kind="manual", declared=False)
    world.build("manual")
    assert world.repeat(1, HOUR, 830, declared=False) == [] and world.told == []


@pytest.mark.parametrize(("empty", "found"), [(1000, True), (400, True), (60, False)])
def test_a_column_that_is_much_emptier_is_found(empty, found):
    world = World()
    world.repeat(6, HOUR, empty={"email": 20})
    assert world.repeat(2, HOUR, empty={"email": empty}) == [("raw.orders", "nulls")] * found
    assert world.repeat(1, HOUR, empty={"email": 20}) == [] and len(world.told) == 2 * found
    said = f"email is empty in {empty // 10}% of 1,000 rows, and usually in 2%."
    assert not found or said in world.told[0].text


def test_loads_of_one_row_are_judged_together():
    world = World()
    world.repeat(60, HOUR, 1)
    assert world.repeat(1, HOUR, 1, empty={"email": 1}) == world.repeat(9, HOUR, 1) == []
    assert world.repeat(5, HOUR, 1, empty={"email": 1}) == [("raw.orders", "nulls")]


def test_a_column_that_has_gone_or_changed_its_type_is_found_but_not_a_new_one():
    world = used(times=2)
    assert world.repeat(1, HOUR, types=COLUMNS | {"new": "text"}) == []
    changed = {"id": "text", "total": "number", "new": ""}
    assert world.repeat(1, HOUR, types=changed) == [("raw.orders", "schema")]
    assert "id is text, and was number. The column email has gone." in world.told[0].text
    world.accept("load.raw.orders", "schema")
    assert world.repeat(3, HOUR, types=changed) == []


def test_a_key_that_json_often_lacks_has_not_gone():
    world = World()
    for hour in range(200):
        world.repeat(
            1, HOUR, 1, declared=False, types=COLUMNS if hour % 7 < 3 else {"id": "number"}
        )
    assert world.told == []


def test_a_newly_excluded_column_has_not_gone():
    world = World()
    world.repeat(6, HOUR, definition="a")
    assert world.repeat(2, HOUR, definition="b", types={"id": "number"}) == []


@pytest.mark.parametrize(
    ("step", "quiet", "late"), [(5, 10, 20), (60, 110, 130), (1440, 1610, 1630)]
)
def test_a_paused_dag_is_one_finding_after_a_grace(step, quiet, late):
    world = used(step * MINUTE, 8)
    assert world.watch(quiet * MINUTE) == []
    assert (
        world.watch((late - quiet) * MINUTE)
        == world.watch(3 * DAY)
        == STALE * 1 + [("dbt.stg", "stale")]
    )


def test_all_that_one_dag_renews_has_one_finding_which_ends_when_it_runs_again():
    world = World()
    for hour in range(40):
        world.wait(HOUR)
        if not 10 <= hour < 30:
            world.load(21_000 if hour == 30 else 1000, declared=False)
            world.build(dag="load")
        world.watch(50 * MINUTE)
    assert world.subjects == ["raw.orders: stale", "Over: raw.orders: stale"]
    assert "usually is every 60 minutes. Its DAG load has not started since." in world.told[0].text


@pytest.mark.parametrize("fault", ["load", "build"])
def test_a_dag_that_waits_for_an_asset_is_stale_only_if_the_asset_came(fault):
    world = World()
    for hour in range(16):
        world.wait(HOUR)
        if hour < 8 or fault == "build":
            world.load(1000)
        if hour < 8:
            world.build("asset_triggered")
        world.watch(50 * MINUTE)
    assert world.subjects == ["raw.orders: stale" if fault == "load" else "dbt.stg: stale"]


@pytest.mark.parametrize("timing", [{"waits_for": ["typo"]}, {"crons": [("0 * * * *", "UTC")]}])
def test_a_dag_that_has_never_started_is_found(timing):
    makes = [id for id in NODES if id.startswith("model.")]
    world = World(dags={"load": Schedule(), "build": Schedule(**timing, makes=makes)})
    assert world.repeat(2, HOUR, build=False) == []
    assert world.repeat(4, HOUR, build=False) == [("dbt.stg", "stale")]
    assert "It has never been renewed" in world.told[0].text
    assert "has never started" in world.told[0].text
    assert world.repeat(3, HOUR) == [] and len(world.told) == 2


def test_a_model_that_is_checked_and_left_unchanged_is_not_stale():
    world = used()
    for _ in range(48):
        world.repeat(1, HOUR, build=False)
        world.ran("build", [world.model(n, 9, "unchanged") for n in ("stg", "orders", "latest")])
    assert world.look() == [] and world.told == []


def test_a_prefix_that_gets_no_file_is_stale_though_its_dag_runs():
    world = World()
    for hour in range(10 * 24):
        world.wait(HOUR)
        world.load(1000 if hour % 24 == 3 and hour < 8 * 24 else None)
        world.build()
        world.look()
    assert world.subjects == ["raw.orders: stale"] and "finds nothing new" in world.told[0].text


def test_a_schedule_that_is_edited_or_skips_weekends_is_no_staleness():
    def on(cron):
        return {"load": Schedule(crons=[(cron, "UTC")])}

    world = World(MONDAY - 1, dags=on("0 9-17 * * 1-5"))
    for hour in range(9 * 24):
        world.wait(HOUR)
        if 9 <= hour % 24 <= 17 and hour // 24 not in (5, 6):
            world.load(1000)
        world.look()
    world.publish(dags=on("0 0 * * 1"))
    assert world.watch(4 * DAY) == [] and world.told == []
    assert world.watch(2 * DAY) == STALE


def test_an_afternoon_of_loads_by_hand_is_no_pace():
    world = World()
    world.repeat(12, 5 * MINUTE, build=False, kind="manual")
    assert world.watch(WEEK, HOUR) == []


def test_an_accepted_staleness_stays_quiet_until_the_table_is_renewed():
    world = World()
    world.repeat(8, HOUR, build=False)
    assert world.watch(DAY) == STALE
    world.accept("load.raw.orders", "stale")
    assert world.watch(DAY) == world.repeat(3, HOUR, build=False) == []
    assert world.watch(DAY) == STALE


def test_meta_silences_and_tunes():
    source = "source.p.raw.orders"
    world = used(nodes=tuned(source, volume=3, stale=10 * HOUR, ignore_columns=("email",)))
    assert world.repeat(1, HOUR, 500, empty={"email": 500}, build=False) == []
    assert world.repeat(1, HOUR, 300, build=False)[:1] == VOLUME
    world.publish(nodes=tuned(source, off=("volume",), stale=10 * HOUR))
    assert ("raw.orders", "volume") not in world.look()
    assert STALE[0] not in world.watch(9 * HOUR) and STALE[0] in world.watch(2 * HOUR)


def test_a_model_that_the_project_has_lost_is_not_stale():
    world = used()
    world.publish(release="r2", nodes={"source.p.raw.orders": NODES["source.p.raw.orders"]})
    assert world.repeat(30, HOUR, build=False) == []
    assert [view.table for view in world.board.tables] == ["raw.orders"]


def test_a_flood_of_findings_is_five_messages():
    world = World()
    for rows in [1000] * 6 + [0]:
        world.wait(HOUR)
        for number in range(30):
            world.load(rows, f"raw.t{number}")
    assert len(world.look()) == 30
    assert len(world.told) == 5 and world.subjects[-1] == "26 more findings"


def whole(world, rows, times=1, **more):
    return world.repeat(times, DAY, rows, build=False, is_whole=True, **more)


def test_a_finding_stays_until_each_odd_load_is_undone():
    world = World()
    whole(world, 1000, 8)
    assert len(whole(world, 500, 2, empty={"email": 500})) == 2
    last = world.loads
    undo = {"intent": "undo", "dag": "repair", "kind": "manual"}
    world.load(0, withdraws=last, **undo)
    assert len(world.look()) == 2
    world.load(500, withdraws=last - 1, **undo)
    assert world.look() == [] and whole(world, 3) == VOLUME


@pytest.mark.parametrize(("bad", "good"), [(14, 2), (2, 1), (1, 27), (1, 6)])
def test_an_empty_table_is_no_precedent(bad, good):
    world = World()
    whole(world, 1000, 9)
    for _ in range(4):
        assert whole(world, 0) == whole(world, 0, bad - 1) == VOLUME
        assert whole(world, 1000, good) == []
    assert whole(world, 400) == VOLUME


def test_an_old_fault_upstream_does_not_hide_a_new_one():
    world = used(DAY, 9)
    assert world.repeat(3, DAY, empty={"email": 1000}) == [("raw.orders", "nulls")]
    world.wait(DAY)
    world.load(1000, empty={"email": 1000})
    world.build(share=0)
    assert ("dbt.orders", "volume") in world.look()


@pytest.mark.parametrize("excuse", [{"definition": "2"}, {"intent": "backfill"}])
def test_an_edit_or_a_backfill_does_not_end_what_was_wrong_before(excuse):
    world = World()
    whole(world, 1000, 8, definition="1")
    found = whole(world, 520, definition="1", types={"id": "number"})
    assert len(found) == 2 and whole(world, 521, types={"id": "number"}, **excuse) == found


@pytest.mark.parametrize("intent", [None, "full refresh"])
def test_a_small_change_upstream_or_a_daily_full_refresh_does_not_excuse_a_fall(intent):
    world = World()
    for rows in [1000] * 8 + [400]:
        world.wait(DAY)
        world.load(1000)
        world.load(0, intent="forget", deleted=1, dag="repair", kind="manual")
        world.ran("build", [world.model("orders", rows, is_whole=not intent, intent=intent)])
    assert world.look() == [("dbt.orders", "volume")]


def test_tables_of_one_source_share_a_finding_only_if_they_fail_together():
    def hours(count, *rows):
        for _ in range(count):
            world.wait(HOUR)
            for name, each in zip("abc", rows, strict=True):
                world.load(each, f"raw.{name}")
                world.now -= 2
            world.look()
        return world.look()

    world = World()
    hours(48, 5, 5, 5)
    assert hours(24, 0, 5, 5) == [("raw.a", "stale")]
    assert hours(24, 0, 0, 0) == [("raw.a", "stale"), ("raw.b", "stale")]
    world = World()
    hours(8, 900, 900, 900)
    assert hours(2, 0, 0, 0) == [("raw.a", "volume")] and "raw.b, raw.c" in world.told[0].text
    assert hours(4, 900, 900, 0) == [("raw.c", "volume")]


def test_a_model_that_keeps_a_bad_loads_rows_is_found_a_day_after_that_is_over():
    world = World()
    for rows in [1000] * 9 + [0]:
        whole(world, rows)
        world.ran("build", [world.model("orders", rows, is_whole=True)])
    assert world.look() == VOLUME and whole(world, 1000) == []
    assert ("dbt.orders", "volume") in world.watch(DAY + HOUR)


def test_a_model_that_its_dag_passes_over_is_stale_until_it_is_built():
    daily = Schedule([("0 0 * * *", "UTC")], makes=["model.p.stg"])
    world = World(dags={"build": daily})
    assert world.watch(3 * DAY, HOUR) == [("dbt.stg", "stale")]
    world.started["build"] = world.now
    assert world.watch(HOUR) == [("dbt.stg", "stale")]
    for day in range(10):
        world.wait(DAY)
        world.ran("build", [world.model("stg" if day == 0 else "latest")])
        assert world.look() == [("dbt.stg", "stale")] * (day > 7)


def test_a_table_of_this_month_is_a_finding_only_on_its_first_turn():
    world = World()
    for _ in range(150):
        whole(world, 100 * datetime.fromtimestamp(world.now + DAY, UTC).day)
    assert world.subjects == [ODD, f"Over: {ODD}"]


def test_a_late_mend_is_no_finding_and_a_fall_that_goes_on_is_no_level():
    world = World()
    whole(world, 100_000, 15)
    assert whole(world, 40_000, 10) == whole(world, 100_000, 3) == [] and len(world.told) == 2
    for day in range(1, 20):
        assert whole(world, round(100_000 * 0.7**day)) == VOLUME


def table_of(world, loaded, built, times=1, **more):
    for _ in range(times):
        whole(world, loaded, empty=more.pop("empty", ()))
        more = {"own_definition": "own"} | more
        world.ran("build", [world.model("orders", built, is_whole=True, **more)])
    return world.look()


OWN = [("dbt.orders", "volume")]


@pytest.mark.parametrize(
    ("own", "tuning", "found"), [("own", 0, 1), ("new", 0, 0), ("new", 1.2, 1)]
)
def test_only_its_own_edit_excuses_an_empty_model(own, tuning, found):
    world = World()
    table_of(world, 1000, 1000, 9)
    world.publish(nodes=tuned("model.p.orders", volume=tuning or None))
    assert table_of(world, 1000, 0, definition="2", own_definition=own) == OWN * found


@pytest.mark.parametrize(("loaded", "built", "found"), [(2000, 10, 1), (500, 10, 1), (500, 500, 0)])
def test_a_change_upstream_explains_only_one_like_it(loaded, built, found):
    world = World()
    table_of(world, 1000, 1000, 9)
    assert table_of(world, loaded, built) == VOLUME + OWN * found
    world.accept("load.raw.orders", "volume")
    assert table_of(world, loaded, built) == OWN * found


def test_a_model_that_a_column_has_emptied_is_named_and_is_not_accepted_with_it():
    world = World()
    table_of(world, 1000, 1000, 9)
    assert table_of(world, 1000, 0, empty={"email": 1000}) == [("raw.orders", "nulls")]
    assert "Left with no rows: dbt.orders." in world.board.findings[0].message
    world.accept("load.raw.orders", "nulls")
    assert world.look() == OWN


def test_a_forgotten_row_does_not_excuse_an_empty_increment():
    world = used(DAY, 9)
    world.wait(DAY)
    world.load(1000)
    world.load(0, intent="forget", deleted=1, dag="repair", kind="manual")
    world.build(share=0)
    assert world.look() == OWN


def test_a_restore_ends_a_finding_only_if_it_takes_back_all_of_it():
    world = used(DAY, 9)
    for _ in range(2):
        world.wait(DAY)
        world.load(1000)
        world.build(share=0.1)
    for rows, found in [(9100, OWN), (9000, [])]:
        world.ran("repair", [world.model("orders", rows, intent="restore")], "manual")
        assert world.look() == found


def test_the_finding_of_a_task_that_is_gone_ends():
    world = World()
    world.repeat(9, DAY, build=False)
    assert world.repeat(1, DAY, 400, build=False) == VOLUME
    world.publish(dags={"renamed": Schedule()})
    assert world.repeat(2, DAY, build=False, dag="renamed") == []


def test_an_edit_of_a_load_leaves_its_columns_watched():
    world = World()
    world.repeat(9, DAY, definition="1")
    world.repeat(1, DAY, definition="2")
    assert world.repeat(1, DAY, definition="2", empty={"email": 1000}) == [("raw.orders", "nulls")]


def test_a_backfill_renews_nothing_and_a_tuned_zero_is_usual():
    world = World(nodes=tuned("source.p.raw.orders", volume=3))
    assert world.repeat(9, DAY, 0, build=False) == [] and world.watch(3 * DAY) == STALE
    world.load(5, intent="backfill", kind="backfill")
    assert world.look() == STALE


def test_a_size_that_a_table_grew_through_is_no_precedent():
    world = World()
    world.sizes["raw.orders"] = 100_000
    world.repeat(8 * 24, HOUR, build=False)
    assert world.repeat(1, HOUR, build=False, deleted=146_000) == VOLUME


def copied(world, rows, times=1, source=5000, **more):
    return world.repeat(times, HOUR, rows, build=False, source=source, **more)


def quiet_copy():
    world = World()
    copied(world, 5000, is_whole=True, empty={"email": 500})
    for edited in (1, 30, 4):
        assert copied(world, 0, 20) == copied(world, edited) == []
    return world


def test_a_copy_that_rarely_changes_is_judged_by_its_source():
    assert copied(quiet_copy(), 0, source=2500) == VOLUME


def test_an_emptied_column_of_a_copy_is_one_finding_until_it_is_mended():
    world, nulls = quiet_copy(), [("raw.orders", "nulls")]
    copied(world, 100, 70)
    assert copied(world, 5000, empty={"email": 5000}) == copied(world, 100, 2) == nulls
    assert copied(world, 5000, empty={"email": 500}) == []


def test_a_copys_new_rows_and_its_whole_have_a_past_each():
    world = World()
    for _ in range(3):
        assert copied(world, 5000, is_whole=True, empty={"email": 4000}) == []
        assert copied(world, 100, 8, empty={"total": 100}) == []
    assert copied(world, 100, empty={"email": 75, "total": 100}) == [("raw.orders", "nulls")]
