import pytest

from tests.history.conftest import node
from weirline.aws import s3
from weirline.errors import BadInput, WeirlineError
from weirline.history.change import Change
from weirline.history.record import VERSION, pack, unpack

ODD = "scheduled__2027-01-15T08:00:00+00:00/ü ?#"


def test_a_run_shows_each_node_from_the_last_try_that_had_it(store, ask):
    store(ODD, [node("a", rows=5), node("b", 1, state="error", message="no \x1b[2J")])
    assert "\x1b" not in ask("--run", ODD)
    store(ODD, [node("b", 60, 2.5, rows=7)], number=2, at=60)
    found = [(r["node"], r["state"], r["seconds"], r["rows"]) for r in ask("--run", ODD, "--json")]
    assert found == [("b", "success", 2.5, 7), ("a", "success", 1.0, 5)]
    assert [row["run"] for row in ask("B", "--json")] == [ODD]
    assert ask("model.p.b", "--json") == ask("b", "--json")
    assert "success  4.5 s  2 success" in ask()


def test_a_model_s_past_shows_its_trend_and_the_sql_of_each_run(store, ask):
    for day in range(9):
        at = day * 86_400
        nodes = [node("a", at, 1 + day, sql=f"select {day // 2}"), node("b", at, 1 + day % 2 / 9)]
        store(f"day{day}", nodes, at=at)
    assert "a has been slowing: from 1.0 s to 9.0 s over 9 runs" in ask("a")
    assert "b takes a steady time" in ask("b")
    assert [row["sql"][-1] for row in ask("a", "--sql", "--json")] == list("433221100")
    assert ask("a", "--sql", "--run", "day3") == "select 1\n"


def test_the_calls_do_not_grow_with_history(store, ask):
    def calls():
        made = []
        events = s3.client().meta.events
        events.register("before-call.s3", count := lambda **_: made.append(1))
        answers = ask("--limit", "3", "--json"), ask("a", "--limit", "3", "--json")
        events.unregister("before-call.s3", count)
        return len(made), [[row["run"] for row in rows] for rows in answers]

    for number in range(40):
        store(f"r{number}", [node("a", number * 300)], at=number * 300)
        if number == 5:
            few, _ = calls()
    assert calls() == (few, [["r39", "r38", "r37"]] * 2)


def test_what_is_not_there_is_named(store, ask, bucket, tmp_path):
    assert ask() == "No run is recorded yet.\n"
    store("r", [node("orders")])
    store("r", [node("orders")], dag="other")
    for words, message in {
        ("order",): "Did you mean orders",
        ("--run", "x"): "No run x is recorded",
        ("--run", "r", "--output", str(tmp_path / "page")): "Choose one with --dag",
    }.items():
        with pytest.raises(BadInput, match=message):
            ask(*words)
    key = next(s3.keys(bucket, "history/runs/"))
    s3.put(bucket, key, pack(unpack(s3.get(bucket, key)[0]) | {"version": VERSION + 1}))
    with pytest.raises(WeirlineError, match="A later weirline"):
        ask()


def test_json_has_the_rows_that_a_load_or_a_model_changed_where_they_are_known(store, ask):
    loaded = Change("raw.t", written=3, added=2, replaced=1, deleted=0)
    nodes = [node("t", kind="load", change=loaded), node("a", change=Change("dbt.a", written=0))]
    store("r", [*nodes, node("b", change=Change("dbt.b", is_whole=True))])
    counts = {
        row["node"]: {name: row[name] for name in row if name.startswith("rows_")}
        for row in ask("--run", "r", "--json")
    }
    of_load = {"rows_added": 2, "rows_replaced": 1, "rows_deleted": 0}
    assert counts == {"t": of_load, "a": {"rows_written": 0}, "b": {}}
