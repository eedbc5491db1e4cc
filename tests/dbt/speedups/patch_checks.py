"""Run by test_patches.py in dbt's environment. Each check must give the same with patches."""

import io
import json
import multiprocessing
import random
import tempfile
from argparse import Namespace
from collections import ChainMap
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import sqlparse
from dbt import flags
from dbt.adapters.base import BaseAdapter
from dbt.adapters.cache import RelationsCache
from dbt.adapters.events.types import ConnectionClosed, SQLQuery
from dbt.adapters.redshift.relation import RedshiftRelation
from dbt.artifacts.resources import NodeConfig
from dbt.artifacts.schemas import base
from dbt.artifacts.schemas.results import RunStatus, TimingInfo
from dbt.artifacts.schemas.run import RunResult
from dbt.cli.main import dbtRunner
from dbt.clients.jinja import get_rendered
from dbt.compilation import Linker
from dbt.context import providers
from dbt.contracts.state import PreviousState
from dbt.events import types
from dbt.graph.selector_methods import QualifiedNameSelectorMethod
from dbt_common.behavior_flags import Behavior
from dbt_common.clients import agate_helper
from dbt_common.clients.jinja import get_environment
from dbt_common.events.base_types import EventLevel
from dbt_common.events.event_manager import EventManager
from dbt_common.events.functions import env_scrubber
from dbt_common.events.logger import LineFormat, LoggerConfig
from dbt_common.exceptions import DbtRuntimeError

from weirline.dbt import speedups
from weirline.dbt.engine.events import READ_AT_DEBUG, EventReader
from weirline.dbt.overlay.orders import MARK
from weirline.dbt.speedups.first_use import FILES

MODELS = ["ab", "x/bb", "x/ab/cc", "y/x.ab", "y/é-1", "m_v1", "m_v2"]
VERSIONS = "models: [{name: m, versions: [{v: 1}, {v: 2}]}]"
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


def artifacts():
    linker, odd = Linker(), {"é": [Decimal("1.5"), datetime(2025, 1, 2), float("inf"), None]}
    linker.link_graph(manifest())
    with tempfile.TemporaryDirectory() as folder:
        base.write_json(f"{folder}/new/odd.json", odd)
        manifest().write(f"{folder}/manifest.json")
        # The second is read from memory.
        states = [PreviousState(Path(folder), Path("target"), Path()).manifest for _ in range(2)]
        written = Path(folder, "new/odd.json").read_bytes()
    adapter = SimpleNamespace(Relation=RedshiftRelation, config=SimpleNamespace(quoting={}))
    schemas = BaseAdapter._get_cache_schemas(adapter, manifest().nodes.values())
    parts = (part for state in states for part in (state.nodes, state.macros, state.unit_tests))
    read = [node.to_dict() for part in parts for node in part.values()]
    return written, json.dumps(linker.get_graph_summary(manifest())), read, schemas


def templates():
    rendered = [
        get_rendered(text, {"x": x}, native=native)
        for text in TEMPLATES
        for native in (False, True)
        for x in (1, 3)
    ]
    return rendered, [repr(get_environment().parse(text)) for text in TEMPLATES * 2]


@cache
def manifest():
    files = FILES | {f"models/{name}.sql": "select 1" for name in MODELS}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (files | {"models/m.yml": VERSIONS}).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(dedent(text))
        places = ["--project-dir", folder, "--profiles-dir", folder]
        quiet = ["--log-level=none", "--log-level-file=none", "--no-send-anonymous-usage-stats"]
        outcome = dbtRunner().invoke(["parse", *places, *quiet])
    assert outcome.success, outcome.exception
    return outcome.result


def selections():
    nodes = {**manifest().nodes, **manifest().unit_tests}
    names = {".".join(node.fqn[n:]) for node in nodes.values() for n in range(len(node.fqn))}
    names |= {"m", "warm_up.m", "warm_up.x", "warm_up.nothing"}
    terms = sorted({*names, *(f"{name[:-1]}[{name[-1]}]" for name in names), "*.a[b]", "x.[ab]"})
    found = {
        (term, len(among)): sorted(
            QualifiedNameSelectorMethod(manifest(), None, []).search(among, term)
        )
        for among in (set(nodes), set(sorted(nodes)[::2]))
        for term in terms
    }
    assert found["warm_up.a[b]", len(nodes)] == ["model.warm_up.ab"]
    assert found["[m]", len(nodes)] == ["model.warm_up.m.v1", "model.warm_up.m.v2"]
    return found


def events():
    node = manifest().nodes["model.warm_up.a"]
    result = RunResult.from_node(node, RunStatus.Error, 'a "message"\né hunter2')
    began = datetime(2025, 1, 2, 3, 4, 5, 6000, UTC).replace(tzinfo=None)
    result.timing, result.execution_time = [TimingInfo("execute", began, began)], 1.5
    result.adapter_response, result.failures = {"rows_affected": 3}, 2
    told = MARK + json.dumps(["count", node.unique_id, 7])
    fired = [
        types.NodeStart(node_info=node.node_info),
        types.NodeFinished(node_info=node.node_info, run_result=result.to_msg_dict()),
        SQLQuery(conn_name="c", sql="select 'hunter2'", node_info=node.node_info),
        types.JinjaLogDebug(msg=told, node_info=node.node_info),
        types.GenericExceptionOnRun(unique_id=node.unique_id, exc="it failed"),
        types.LogStartLine(description="a", index=1, total=2, node_info=node.node_info),
        types.LogModelResult(description="é", status="OK", index=1, node_info=node.node_info),
        types.LogTestResult(name="t", status="pass", execution_time=1.5, node_info=node.node_info),
        ConnectionClosed(conn_name="c"),
    ]
    assert {type(event).__name__ for event in fired} > READ_AT_DEBUG
    manager, log = EventManager(), io.StringIO()
    manager.add_logger(
        LoggerConfig(
            "checks",
            scrubber=env_scrubber,
            line_format=LineFormat.Json,
            level=EventLevel.DEBUG,
            output_stream=log,
        )
    )
    for event in fired:
        manager.fire_event(event, EventLevel.INFO if type(event).__name__[:3] == "Log" else None)
    assert "hunter2" not in log.getvalue()
    heard = map(EventReader({}).read, log.getvalue().splitlines())
    found = [what_the_engine_reads(event) for event in heard if event.name != "ConnectionClosed"]
    assert len(found) == len(fired) - 1
    return found


def what_the_engine_reads(event):
    assert abs(event.seconds - datetime.now(UTC).timestamp()) < 600
    found = [event.name, event.level, event.node, event.thread]
    if event.name.startswith("weirline."):
        return [*found, event.text, event.data]
    found += [event.invocation, event.text if event.level != "debug" else ""]
    place = event.data.get("node_info", {}).get("node_relation", {})
    result = event.data.get("run_result", {})
    of_result = ("status", "message", "execution_time", "num_failures", "adapter_response")
    return [
        *found,
        *map(event.data.get, ("sql", "exc")),
        *map(place.get, ("schema", "alias")),
        *map(result.get, of_result),
    ]


def tables():
    rows = [{"day": "2025-01-02", "time": datetime(2025, 1, 2, 3), "n": 1}]
    made = [agate_helper.table_from_data(rows, ["day", "time", "n"]) for _ in range(2)]
    return [
        (table.column_names, list(map(type, table.column_types)), list(map(tuple, table.rows)))
        for table in (*made, agate_helper.empty_table(), agate_helper.empty_table())
    ]


def locks():
    context = multiprocessing.get_context("spawn")
    return [
        [lock.acquire(False), lock.acquire(False)] for lock in (context.Lock(), context.RLock())
    ]


def contexts():
    node, found = SimpleNamespace(resource_type="model", package_name="p"), []
    before = flags.get_flags()
    for which in ("run", "run", "build"):
        flags.set_flags(Namespace(WHICH=which, which=which))
        made = flags.get_flag_obj(), providers.args_to_dict(flags.get_flags())
        found.append(repr((sorted(vars(made[0]).items()), sorted(made[1].items()))))
        made[0].WHICH = made[1]["which"] = "changed by Jinja"
    flags.set_flags(before)
    try:
        providers.wrapped_exports(node)["raise_compiler_error"]("no")
    except DbtRuntimeError as error:
        found.append((type(error), error.msg, error.node is node))
    with_fqn = SimpleNamespace(fqn=[], **vars(node))
    return found, [isinstance(each, providers.IsFQNResource) for each in (node, with_fqn)]


def validations():
    """Each is checked twice, since the second may be answered from the first."""
    configs = [{"enabled": True}, {"enabled": 1}, {"enabled": Path()}, {"tags": []}, {"tags": ()}]
    found = [outcome(NodeConfig.validate, config) for config in configs * 2]
    assert found[0] != found[1]
    return found


def small_things():
    names = ChainMap({"a": None}, ChainMap({}, {"b": 1}))
    known = [{"name": "on", "default": True, "description": "d"}]
    error = str(DbtRuntimeError("the secret is hunter2"))
    assert "hunter2" not in error
    return (
        [name in names for name in "abc"],
        [Behavior(known, given).on.no_warn for given in ({}, {"on": False})],
        error,
    )


if __name__ == "__main__":
    speedups.hints["manifest"] = "compiled"  # With no hint, as in a preview, no event is logged.
    checks = (selections, events, statements, relations, templates, tables, locks, small_things)
    checks += (artifacts, validations, contexts)
    stock = [check() for check in checks]
    speedups.prepare(patched=True)
    assert speedups.installed == list(speedups.PATCHES)
    for check, expected in zip(checks, stock, strict=True):
        assert check() == expected, (check.__name__, check(), expected)
