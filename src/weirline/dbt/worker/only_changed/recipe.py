"""All that decides a node's result, apart from the tables that it reads."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from dbt.adapters.redshift.__version__ import version as adapter_version
from dbt.context.providers import generate_runtime_model_context
from dbt.version import __version__ as dbt_version

from weirline.dbt.worker.fingerprints import digest
from weirline.dbt.worker.only_changed import reads
from weirline.dbt.worker.only_changed.reads import Reads, Unsure

_BUILT_IN = {"dbt", "dbt_redshift", "dbt_postgres"}
_KNOWN = {"table", "view", "incremental", "snapshot", "seed", "test"}
_STRATEGIES = {None, "default", "append", "delete+insert", "merge", "check", "timestamp"}
GROW = ("incremental", "snapshot")  # their builds start from what the last has left
# What these macros do shows in a node's name or its compiled SQL.
_COMPILED = re.compile(
    r"macros/(get_custom_name|utils|generic_test_sql)/|tests/"
    r"|.*/(where_subquery|is_incremental|timestamps|datetime|freshness)\.sql"
)
# Settings that dbt writes into its SQL.
_EXPRESSIONS = ["unique_key", "incremental_predicates", "predicates", "updated_at", "check_cols"]
_EXPRESSIONS += ["dbt_valid_to_current", "fail_calc"]


class Recipes:
    def __init__(self, task: Any, dry_run: Callable[[], AbstractContextManager[None]]) -> None:
        self._task, self._dry_run = task, dry_run

    def hooks(self, node: Any, functions: Collection[str]) -> dict[str, Reads]:
        """Each as it would be sent, with what it reads. Raise if a build may write other tables."""
        self._check(node)
        before, after = (self._rendered(node, when) for when in ("pre_hook", "post_hook"))
        own = node.schema.lower(), node.alias.lower()
        # After the build, its own table holds nothing that the build before has left.
        found = {sql: reads.of_hook(sql, functions, own).without(own) for sql in after}
        return found | {sql: reads.of_hook(sql, functions, own) for sql in before}

    def _rendered(self, node: Any, when: str) -> list[str]:
        texts = [hook.sql for hook in node.config.get(when) or ()]
        if any("{" in text for text in texts):
            context = generate_runtime_model_context(node, self._task.config, self._task.manifest)
            try:
                with self._dry_run():
                    texts = [context["render"](text) for text in texts]
            except Exception:
                raise Unsure("a hook of its cannot be rendered ahead of the build") from None
        return [text for text in texts if text.strip()]

    def _check(self, node: Any) -> None:
        """Only dbt's own code is known to write nothing but the node's table."""
        kind, strategy = node.config.get("materialized"), node.config.get("incremental_strategy")
        if self._override:
            raise Unsure(f"the project replaces dbt's macro {self._override}")
        if kind not in _KNOWN or (kind in self._replaced and not self._is_built_in(kind)):
            raise Unsure(f"what the materialization {kind} does cannot be foreseen")
        if node.config.get("sql_header"):
            raise Unsure("it has a sql_header")
        if kind == "snapshot":
            strategy = node.config.strategy
        if kind in GROW and strategy not in _STRATEGIES:
            raise Unsure(f"the strategy {strategy} may build other rows each time")
        if node.resource_type == "test" and node.should_store_failures:
            raise Unsure("it stores its failures")
        if getattr(node, "is_latest_version", False):
            raise Unsure("dbt may keep a view on its latest version")

    def _is_built_in(self, kind: str) -> bool:
        find = self._task.manifest.find_materialization_macro_by_name
        return find(self._task.config.project_name, kind, "redshift").package_name in _BUILT_IN

    def digest(self, node: Any, hooks: list[str]) -> str:
        config, args = node.config.to_dict(), self._task.args
        columns = [column.to_dict() for column in node.columns.values()]
        described = config.get("persist_docs") or config.get("contract", {}).get("enforced")
        if node.resource_type == "seed":  # dbt does not hash a large one
            with Path(node.root_path, node.original_file_path).open("rb") as file:
                code = hashlib.file_digest(file, "sha256").hexdigest()
        else:
            code = node.compiled_code
        return digest(
            (dbt_version, adapter_version, self._task.config.flags, getattr(args, "empty", None)),
            (code, hooks, node.relation_name, config),
            described and (node.description, columns, getattr(node, "constraints", None)),
        )

    @cached_property
    def _replaced(self) -> set[str]:
        macros = (m for m in self._task.manifest.macros.values() if m.package_name not in _BUILT_IN)
        return {m.name.split("_")[1] for m in macros if m.name.startswith("materialization_")}

    @cached_property
    def _override(self) -> str | None:
        """A macro of the project's that dbt's materializations would call in place of their own."""
        config, macros = self._task.config, self._task.manifest.macros.values()
        owners = {config.project_name}
        for rule in config.dispatch:
            owners.update(rule["search_order"] if rule["macro_namespace"] in _BUILT_IN else ())
        theirs = {
            macro.name.split("__")[-1]
            for macro in macros
            if macro.package_name in _BUILT_IN and not _COMPILED.match(macro.original_file_path)
        }
        own = (macro.name for macro in macros if macro.package_name in owners - _BUILT_IN)
        named = (name for name in own if not name.startswith("materialization_"))
        return next((name for name in named if name.split("__")[-1] in theirs), None)


def queries(node: Any) -> Iterator[str]:
    """Its compiled SQL, and each setting that dbt runs as SQL."""
    if node.resource_type != "seed":
        yield node.compiled_code
    for name in _EXPRESSIONS:
        value = node.config.get(name) or ()
        for text in [value] if isinstance(value, str) else value:
            if text not in ("all", "count(*)"):
                yield f"select {text}"
    for name in ("warn_if", "error_if"):
        if (text := node.config.get(name)) not in (None, "!= 0"):
            yield f"select 0 {text}"
