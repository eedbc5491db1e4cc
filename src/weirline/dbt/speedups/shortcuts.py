"""Small patches that take out work which dbt repeats, or does for nobody.

`python -m bench.patches` measures what each saves. One that saves under 3% in every case goes.
"""

import marshal
import os
import re
import threading
from collections import ChainMap, defaultdict
from collections.abc import Callable
from functools import cache, partial
from multiprocessing import synchronize
from pathlib import Path
from typing import Any, cast

import parsedatetime
import redshift_connector
import sqlparse
from dbt.adapters.base import BaseAdapter
from dbt.adapters.cache import RelationsCache
from dbt.compilation import Compiler
from dbt.flags import get_flags
from dbt.graph.selector_methods import QualifiedNameSelectorMethod
from dbt.parser import manifest as parser
from dbt.task import runnable
from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.clients import agate_helper
from dbt_common.clients.jinja import MacroFuzzTemplate, NativeSandboxTemplate
from dbt_common.dataclass_schema import dbtClassMixin
from dbt_common.events import functions as event_functions
from dbt_common.exceptions import base as exceptions

from weirline.dbt.speedups import at_end, hints
from weirline.dbt.speedups.patching import around, swap

# `plan.selection.exactly` writes shop.marts.orders as shop.marts.order[s].
_EXACT_NAME = re.compile(r"(?P<start>[\w.-]*\.[\w-]*)\[(?P<end>[\w-])\]")


def write_only_what_is_read() -> None:
    """dbt writes its manifest after the parse and again after the run, and its graph as well."""

    def after_the_parse(write: Callable[..., None], manifest: Any, target: str) -> None:
        wanted = hints.get("manifest", "parsed")
        # `docs generate` writes its only manifest by this function, and may read it back.
        may_wait = wanted == "compiled" and get_flags().WHICH != "generate"
        if may_wait and (as_parsed := hints.get("as_parsed")):
            # The first write counts only if the command fails before the second.
            Path(target, "manifest.json").unlink(missing_ok=True)
            at_end.callback(if_unwritten, write, as_parsed, target)
        elif wanted:
            write(manifest, target)

    def if_unwritten(write: Callable[..., None], make: Callable[[], Any], target: str) -> None:
        if not Path(target, "manifest.json").exists():
            write(make(), target)

    def if_compiled(write: Callable[..., None], *arguments: Any) -> None:
        if hints.get("manifest", "compiled") == "compiled":
            write(*arguments)

    around(parser, "write_manifest", after_the_parse)
    around(runnable, "write_manifest", if_compiled)
    around(Compiler, "write_graph_file", if_compiled)


def find_nodes_by_name() -> None:
    """dbt compares each term with every node, so selecting nodes one by one grows as the square."""
    around(QualifiedNameSelectorMethod, "search", _search)


def lock_between_threads() -> None:
    """dbt runs threads, but takes its locks from multiprocessing, which starts a helper process."""
    swap(synchronize, "Lock", lambda ctx: threading.Lock())
    swap(synchronize, "RLock", lambda ctx: threading.RLock())


def name_the_application() -> None:
    """The driver reads the source of each frame on the stack, to learn who called it."""
    swap(redshift_connector, "connect", partial(redshift_connector.connect, application_name="dbt"))


def name_the_flag_source() -> None:
    """Each of the adapter's behaviour flags reads the stack, to learn which module made it."""
    swap(BehaviorFlagRendered, "_default_source", staticmethod(lambda: "dbt"))


def defer_catalog_helpers() -> None:
    """Each cursor builds large tables for catalog calls, which dbt does not make."""
    for helper in ("MetadataServerProxy", "MetadataAPIPostProcessor"):
        around(redshift_connector.cursor, helper, _OnFirstUse)


def share_the_empty_table() -> None:
    """Each statement that returns no rows builds one, which cannot be changed."""
    swap(agate_helper, "empty_table", cache(agate_helper.empty_table))


def share_the_calendar() -> None:
    """Each table of rows gets a parser of dates, whose constants are slow to build."""
    swap(parsedatetime, "Constants", cache(parsedatetime.Constants))


def look_up_names_quickly() -> None:
    """A macro looks up each of its names in nested ChainMaps, which Python 3.11 does slowly."""

    def contains(chain: ChainMap[Any, Any], name: object) -> bool:
        for names in chain.maps:  # noqa: SIM110  # The generator is what costs.
            if name in names:
                return True
        return False

    swap(ChainMap, "__contains__", contains)


def find_secrets_once() -> None:
    """Each event reads every variable, and so does each error that a dispatch raises to itself."""
    find, found = exceptions.env_secrets, dict[int, list[str]]()

    def of_this_process() -> list[str]:
        if os.getpid() not in found:
            found[os.getpid()] = find()
        return found[os.getpid()]

    for module in (exceptions, event_functions):
        swap(module, "env_secrets", of_this_process)


def share_test_contexts() -> None:
    """A test's arguments get a copy of every macro, where a model's SQL gets a view."""
    swap(NativeSandboxTemplate, "new_context", MacroFuzzTemplate.new_context)


def split_only_scripts() -> None:
    """dbt-redshift takes each statement apart, in Python, to see whether it is several."""
    around(sqlparse, "split", _split)


def find_relations_by_name() -> None:
    """dbt compares each model with every relation in full, so this grows as the square."""
    around(BaseAdapter, "_make_match", _match)
    around(BaseAdapter, "_get_cache_schemas", _schemas)
    swap(RelationsCache, "get_relations", _relations)


def validate_once() -> None:
    """Parsing checks each node's config against a JSON schema several times, and many are alike."""
    validate, valid = vars(dbtClassMixin)["validate"].__func__, set[tuple[type, bytes]]()

    def if_new(kind: type, data: Any) -> None:
        try:
            # This tells 1 from true, and takes only plain values. Version 2 writes equals alike.
            key = kind, marshal.dumps(data, 2)
        except ValueError:
            validate(kind, data)
            return
        if key not in valid:
            validate(kind, data)
            valid.add(key)

    swap(dbtClassMixin, "validate", classmethod(if_new))


class _OnFirstUse:
    def __init__(self, make: Callable[[Any], Any], cursor: Any) -> None:
        self._make = partial(make, cursor)
        self._made = None

    def __getattr__(self, name: str) -> Any:
        self._made = self._made or self._make()
        return getattr(self._made, name)


def _search(search: Callable[..., Any], method: Any, nodes: set[str], term: str) -> Any:
    """Only a node whose name ends as an exact term does can match it, so dbt sees only those."""
    exact = _EXACT_NAME.fullmatch(term)
    if not exact:
        return search(method, nodes, term)
    alike = _nodes_by_last_word(method).get(_last_word(exact["start"] + exact["end"]), {})
    return (
        id
        for id, node in alike.items()
        if id in nodes and method.node_is_match(term, node.fqn, node.is_versioned)
    )


def _nodes_by_last_word(method: Any) -> dict[str, dict[str, Any]]:
    """dbt makes a new `method` for each term, so the index is kept on the manifest."""
    kept = vars(method.manifest)
    if "weirline_index" not in kept:
        index: dict[str, dict[str, Any]] = defaultdict(dict)
        for id, node in method.non_source_nodes(_EveryId()):
            index[_last_word(node.fqn[-1])][id] = node
        kept["weirline_index"] = index
    return cast(dict[str, dict[str, Any]], kept["weirline_index"])


def _last_word(name: str) -> str:
    return name.rpartition(".")[2]


class _EveryId:
    def __contains__(self, _: object) -> bool:
        return True


def _split(split: Callable[..., list[str]], sql: str, *rest: Any, **named: Any) -> list[str]:
    text = sql.strip()
    if rest or named or not text or ";" in text[:-1] or "GO" in text:
        return split(sql, *rest, **named)
    return [text]


def _match(
    match: Callable[..., Any], adapter: Any, relations: Any, database: str, schema: str, name: str
) -> Any:
    if name is not None:
        wanted = name.lower().strip('"')
        relations = [each for each in relations if wanted in str(each.path.identifier).lower()]
    return match(adapter, relations, database, schema, name)


def _schemas(find: Callable[..., Any], adapter: Any, nodes: Any) -> Any:
    """dbt makes a relation of each node to learn its schema. One of each place will do."""

    def place(node: Any) -> str:
        catalog = getattr(node, "catalog_name", None), node.config.get("catalog")
        return repr((node.database, node.schema, node.quoting_dict, catalog))

    return find(adapter, {place(node): node for node in nodes}.values())


def _relations(known: Any, database: str | None, schema: str | None) -> list[Any]:
    place = database and database.lower(), schema and schema.lower()
    with known.lock:
        return [cached.inner for key, cached in known.relations.items() if key[:2] == place]
