"""Run by test_patches.py in dbt's environment: checks that need dbt's own code."""

import os
import random
import sys
from pathlib import Path
from types import SimpleNamespace

import networkx
import sqlparse
from dbt.adapters.base import BaseAdapter
from dbt.adapters.cache import RelationsCache
from dbt.adapters.redshift.relation import RedshiftRelation
from dbt.cli import requires
from dbt.clients.jinja import get_rendered
from dbt.events.types import LogStartLine
from dbt.flags import get_flags
from dbt.plugins.manager import PluginManager
from dbt_common.clients import agate_helper
from dbt_common.clients.jinja import get_environment
from dbt_common.context import set_invocation_context
from dbt_common.exceptions import DbtRuntimeError
from weirline.dbt.worker import env_vars, locks
from weirline.dbt.worker.patches import speedups

from weirline.dbt.command import Command
from weirline.dbt.job import Job

WORDS = [
    "select 1",
    ";",
    " ",
    "\n",
    "'a;b'",
    "-- c;",
    "/* ; */",
    "GO",
    "go",
    "$$;$$",
    "begin",
    "end",
]
NAMES = ["a", "A", "ab", '"a"', "b", "é"]
TEMPLATES = ["{{ x }}", "{% set x = 2 %}{{ x }}", "{{ range(x) | list }}", "{{ [x, 'a'] }}", "a"]


def outcome(function, *arguments, **named):
    try:
        return function(*arguments, **named)
    except Exception as error:
        return type(error)


def statements():
    draw = random.Random(1)
    texts = ("".join(draw.choices(WORDS, k=draw.randrange(6))) for _ in range(1500))
    return [sqlparse.split(text) for text in texts]


def relations():
    draw, found = random.Random(1), []
    for _ in range(100):
        known = RelationsCache()
        for _ in range(4):
            known.add(RedshiftRelation.create("d", *draw.choices(NAMES, k=2), "table"))
        quoting = dict.fromkeys(("database", "schema", "identifier"), draw.random() < 0.5)
        adapter = SimpleNamespace(config=SimpleNamespace(quoting=quoting))
        adapter._make_match_kwargs = BaseAdapter._make_match_kwargs.__get__(adapter)
        schema, name = draw.choices(NAMES, k=2)
        listed = known.get_relations("D", schema)
        found += [listed, outcome(BaseAdapter._make_match, adapter, listed, "d", schema, name)]
    return found


def templates():
    rendered = [
        get_rendered(text, {"x": x}, native=native)
        for text in TEMPLATES
        for native in (False, True)
        for x in (1, 3)
    ]
    return rendered, [repr(get_environment().parse(text)) for text in TEMPLATES * 2]


def small_things():
    event = LogStartLine(description="a", index=1, total=2)
    return (
        (event.message(), event.to_dict(), event.index),
        (len(agate_helper.empty_table()), agate_helper.empty_table().column_names),
        PluginManager.get_prefixed_modules(),
        str(DbtRuntimeError("the secret is hunter2")),
    )


def speedups_change_nothing():
    set_invocation_context({})
    vars(get_flags()).setdefault("LOG_CACHE_EVENTS", False)
    checks = (statements, relations, templates, small_things)
    stock = [check() for check in checks]
    speedups.install()
    for check, expected in zip(checks, stock, strict=True):
        assert check() == expected, check.__name__
    assert "hunter2" not in stock[-1][-1]


def lock_names_are_linear():
    """In a chain of views, each is dropped with every one before it."""
    size, looked = 5000, []

    class View(SimpleNamespace):
        resource_type, is_relational, is_ephemeral_model = "model", True, False
        database = schema = "d"
        config = SimpleNamespace(materialized="view", get={}.get)

    nodes = {n: View(unique_id=n, alias=f"v{n}", depends_on_nodes=[n - 1][:n]) for n in range(size)}

    def look(id):
        looked.append(id)
        return nodes[id]

    manifest = SimpleNamespace(nodes=SimpleNamespace(get=look), expect=look)
    graph = SimpleNamespace(graph=networkx.path_graph(size, networkx.DiGraph))
    write, read = locks.names(
        SimpleNamespace(manifest=manifest, graph=graph), [*nodes.values()][10:]
    )
    assert (len(write), len(read)) == (size - 10, 10)
    assert len(looked) < 4 * size


def variables_win_in_order():
    os.environ.update(AWS_REGION="us-east-1", OF_TASK="task", OF_WORKER="worker")
    project = dict.fromkeys(("AWS_REGION", "OF_TASK", "OF_WORKER"), "eu-west-1")
    env_vars.install(Job(Command("run"), env_names=("OF_TASK",)), Path(), project)
    assert [requires.get_env()[name] for name in project] == ["eu-west-1", "task", "eu-west-1"]
    assert os.environ["AWS_REGION"] == "us-east-1"  # the bucket and the warehouse are still there


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
