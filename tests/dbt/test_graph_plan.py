import re
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from weirline.dbt.graph import Selection
from weirline.dbt.graph_plan import ManifestNode, plan


def model(name, *parents, **more):
    return ManifestNode("model", name, parents=parents, **more)


def check(name, *parents):
    return ManifestNode("test", name, parents=parents)


def draw(*nodes, without=(), **selection):
    by_id = {node.name: node for node in nodes}
    tasks = plan(by_id, by_id.keys() - set(without), Selection(**selection)).tasks
    return {task.id: (list(task.nodes), list(task.upstream)) for task in tasks}


def test_a_models_tests_are_one_task_that_gates_its_children():
    assert draw(model("a"), check("t1", "a"), check("t2", "a"), model("b", "a")) == {
        "a": (["a"], []),
        "a.test": (["t1", "t2"], ["a"]),
        "b": (["b"], ["a.test"]),
    }


def test_no_task_waits_on_an_ephemeral_model():
    assert draw(model("a"), model("e", "a", ephemeral=True), model("b", "e")) == {
        "a": (["a"], []),
        "b": (["b"], ["a"]),
    }


def test_order_holds_across_a_model_that_is_not_selected():
    drawn = draw(model("a"), model("b", "a"), model("c", "b"), without=["b"])
    assert drawn["c"] == (["c"], ["a"])


def test_a_test_on_two_models_runs_once_after_both_and_gates_what_reads_both():
    drawn = draw(
        model("a"), model("b"), check("t", "a", "b"), model("both", "a", "b"), model("one", "a")
    )
    assert drawn["t.test"] == (["t"], ["a", "b"])
    assert drawn["both"][1] == ["a", "b", "t.test"]
    assert drawn["one"][1] == ["a"]


def test_a_test_on_a_model_and_its_parent_joins_the_models_own():
    drawn = draw(model("a"), model("b", "a"), check("t", "a", "b"), check("u", "b"))
    assert drawn["b.test"] == (["t", "u"], ["b"])


def test_unit_tests_come_before_their_model():
    drawn = draw(model("a"), model("b", "a"), ManifestNode("unit_test", "u", parents=["b"]))
    assert drawn["b.unit_test"] == (["u"], ["a"])
    assert drawn["b"][1] == ["b.unit_test"]


def test_freshness_is_checked_on_request_for_the_sources_that_are_read():
    nodes = [
        ManifestNode("source", "s", has_freshness=True),
        ManifestNode("source", "unread", has_freshness=True),
        model("e", "s", ephemeral=True),
        model("a", "e"),
    ]
    assert draw(*nodes).keys() == {"a"}
    assert draw(*nodes, without=["s", "unread", "e"], source_freshness=True) == {
        "source.s.freshness": (["s"], []),
        "a": (["a"], ["source.s.freshness"]),
    }


def test_a_thousand_models_become_a_task_a_folder():
    layers = [
        model(f"m{n}", *([f"m{n - 250}"] if n >= 250 else []), folder=["models", f"l{n // 250}"])
        for n in range(1000)
    ]
    drawn = draw(*layers, max_tasks=300)
    assert {id: (len(nodes), upstream) for id, (nodes, upstream) in drawn.items()} == {
        f"models.l{n}.all": (250, [f"models.l{n - 1}.all"] if n else []) for n in range(4)
    }


names = st.sampled_from(["build", "verdict", "a", "a.test", "a b", "a_b", "..", "é", "x" * 300])


@given(st.lists(names | st.text(min_size=1), min_size=2, max_size=8, unique=True))
def test_any_name_gives_a_valid_unique_task_id(chosen):
    nodes = {f"m{n}": model(name) for n, name in enumerate(chosen)}
    nodes |= {f"t{id}": check("t", id) for id in nodes}
    ids = [task.id for task in plan(nodes, nodes, Selection()).tasks]
    assert len({*ids, "build", "assets", "verdict"}) == len(nodes) + 3
    assert all(re.fullmatch(r"[\w.-]{1,200}", id) and ".." not in f"dbt.{id}" for id in ids)
    backwards = dict(reversed(nodes.items()))
    assert [task.id for task in plan(backwards, backwards, Selection()).tasks] == ids


@st.composite
def projects(draw):
    nodes = {}
    for n in range(draw(st.integers(1, 9))):
        parents = draw(st.sets(st.sampled_from(sorted(nodes)), max_size=3)) if nodes else ()
        nodes[f"m{n}"] = model(
            f"m{n}",
            *sorted(parents),
            ephemeral=draw(st.sampled_from([False, False, True])),
            folder=draw(st.lists(st.sampled_from("xy"), max_size=2)),
        )
    models = st.sampled_from(sorted(nodes))
    for n in range(draw(st.integers(0, 6))):
        nodes[f"t{n}"] = check(f"t{n}", *sorted(draw(st.sets(models, max_size=3))))
    left_out = draw(st.sets(st.sampled_from(sorted(nodes)), max_size=3))
    return nodes, nodes.keys() - left_out


def above(parents, id):
    return {found for parent in parents[id] for found in {parent, *above(parents, parent)}}


def dbt_waits_for(nodes):
    """dbt's rule, as its linker states it: a node waits for each test of its ancestors alone."""
    parents = {id: set(node.parents) for id, node in nodes.items()}
    tests = [id for id in nodes if nodes[id].kind == "test" and parents[id]]
    gated = {
        id: parents[id] | {t for t in tests if parents[t] <= above(parents, id)}
        if nodes[id].kind == "model"
        else parents[id]
        for id in nodes
    }
    return {id: above(gated, id) for id in nodes}


def waits_as_drawn(tasks):
    by_id = {task.id: task for task in tasks}
    upstream = {task.id: task.upstream for task in tasks}
    return {
        id: {node for other in above(upstream, task.id) for node in by_id[other].nodes}
        for task in tasks
        for id in task.nodes
    }


@settings(max_examples=300)
@given(projects())
def test_each_node_runs_once_and_waits_for_exactly_what_dbt_makes_it_wait_for(project):
    nodes, selected = project
    tasks = plan(nodes, selected, Selection()).tasks
    running = {id for id in selected if not nodes[id].ephemeral}
    assert Counter(id for task in tasks for id in task.nodes) == Counter(running)
    expected = dbt_waits_for(nodes)
    assert waits_as_drawn(tasks) == {id: expected[id] & running for id in running}


@given(projects(), st.integers(1, 6))
def test_merged_tasks_keep_to_the_limit_and_lose_no_node_or_order(project, limit):
    nodes, selected = project
    whole = waits_as_drawn(plan(nodes, selected, Selection()).tasks)
    tasks = plan(nodes, selected, Selection(max_tasks=limit)).tasks
    assert len(tasks) <= limit
    assert Counter(id for task in tasks for id in task.nodes) == Counter(whole.keys())
    merged = waits_as_drawn(tasks)
    for place, task in enumerate(tasks):
        assert set(task.upstream) <= {earlier.id for earlier in tasks[:place]}
        assert all(whole[id] <= merged[id] | set(task.nodes) for id in task.nodes)
