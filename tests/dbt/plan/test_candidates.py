"""What `test_first` redirects, holds back, keeps, and draws as one task."""

import random
from datetime import datetime, timedelta

import pytest

from weirline.dbt import graph_plan
from weirline.dbt.graph import Selection
from weirline.dbt.graph_plan import ManifestNode
from weirline.dbt.plan import candidates
from weirline.dbt.plan.candidates import Name
from weirline.dbt.plan.project import Project, Resource
from weirline.dbt.plan.retention import Retention

THERE = '"weirline_candidates_dbt"."a"'


@pytest.mark.parametrize(
    ("sql", "sent"),
    [
        ('from "dev"."dbt"."a"', f"from {THERE}"),
        ("from DBT . A join dbt.ab on dbt.a.id", f"from {THERE} join dbt.ab on {THERE}.id"),
        (
            """select 'it\\'s dbt.a', "it's", 1 from dbt.a""",
            f"""select 'it\\'s dbt.a', "it's", 1 from {THERE}""",
        ),
        ("-- it's\nfrom dbt.a /* dbt.a */", f"-- it's\nfrom {THERE} /* dbt.a */"),
        ("from other.dbt.a, my_dbt.a, $x$ dbt.a $x$", "from other.dbt.a, my_dbt.a, $x$ dbt.a $x$"),
    ],
)
def test_only_a_name_is_redirected(sql, sent):
    assert candidates.redirected(sql, "dev", {Name("dbt", "a")}) == sent


@pytest.mark.parametrize(
    ("failed", "held"),
    [
        ("test.p.of_a.1", "abv"),
        ("test.p.of_v.1", "bv"),
        ("test.p.both.1", "abcv"),
        ("model.p.c", "c"),
    ],
)
def test_a_failure_holds_back_what_follows_and_the_tables_under_a_view(failed, held):
    parents = {"a": "", "b": "a", "c": "", "v": "b", "d": ""}
    nodes = [
        Resource(
            f"model.p.{name}",
            tuple(f"model.p.{each}" for each in of),
            materialized="view" if name == "v" else "table",
        )
        for name, of in parents.items()
    ]
    tests = {"of_a": "a", "of_v": "v", "both": "ac"}
    nodes += [
        Resource(f"test.p.{name}.1", tuple(f"model.p.{each}" for each in of))
        for name, of in tests.items()
    ]
    project = Project("p", {node.id: node for node in nodes})
    built = {f"model.p.{name}" for name in parents}
    shown = {"model.p.v": {"model.p.b"}}
    found = "".join(sorted(id[-1] for id in candidates.held_back(project, built, [failed], shown)))
    assert found == held


def test_the_last_versions_are_kept_and_the_last_of_each_day():
    now = datetime(2027, 1, 10, 12)
    published = {number: now - timedelta(hours=240 - number) for number in range(241)}
    assert sorted(Retention(3, 2).kept(published, now)) == [203, 227, 237, 238, 239, 240]


def test_each_test_is_in_the_task_that_builds_what_it_reads():
    for seed in range(200):
        draw, nodes = random.Random(seed), {}
        for number in range(8):
            parents = draw.sample(sorted(nodes), min(len(nodes), draw.randint(0, 2)))
            nodes[f"model.p.m{number}"] = ManifestNode(
                "model", f"m{number}", parents=parents, is_view=draw.random() < 0.3
            )
        models = sorted(nodes)
        for number in range(3):
            nodes[f"test.p.t{number}"] = ManifestNode(
                "test", f"t{number}", parents=draw.sample(models, draw.randint(1, 2))
            )
        plan = graph_plan.plan(nodes, nodes, Selection(test_first=True))
        task_of = {id: task for task in plan.tasks for id in task.nodes}
        assert sorted(id for task in plan.tasks for id in task.nodes) == sorted(nodes)
        for id, node in nodes.items():
            for parent in node.parents:
                assert task_of[parent] is task_of[id] or (
                    node.kind == "model" and parent in plan.before(task_of[id])
                )
                if node.kind == "test" and nodes[parent].is_view:
                    assert all(task_of[each] is task_of[id] for each in nodes[parent].parents)
