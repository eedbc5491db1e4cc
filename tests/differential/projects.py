"""A generated dbt project. Every relation in it has the columns id, happened and n.

Failures come from outside the project, as real ones do: a statement fails while the table
`raw_data.faults` names it. So a retry runs the very same files with the very same arguments.
"""

import json
from dataclasses import dataclass, field
from datetime import date, timedelta

from tests.differential import macros
from tests.differential.models import KINDS, SOURCE, Model, trap

START, END = "start", "end"  # the names by which the run's hooks are made to fail
PEEK = "peek"
_DIGITS = ".strftime('%Y%m%d%H%M%S%f')"
CLOCKS = (
    f"run_started_at{_DIGITS}",
    f"modules.datetime.datetime.now(){_DIGITS}",
    f"modules['date' ~ 'time'].datetime.today(){_DIGITS}",
    f"context['run_' ~ 'started_at']{_DIGITS}",
    "py_current_timestring()",
    "own_clock()",
)


@dataclass
class Project:
    today: date
    models: list[Model] = field(default_factory=list)
    seed: list[int] | None = None  # the seed's values of n
    snapshot: str | None = None  # its strategy
    package: int | None = None  # what the package's macro returns
    own_step: int = 1
    clock: tuple[str, str] | None = None  # how the clock is read, and the config that it reaches
    start: str | None = None  # "check", or the model whose newest day the start hook deletes
    end: str | None = None  # "check" or "results"
    own_table: str | None = None  # the adapter for which it has a `table` materialization
    kinds: tuple[str, ...] = tuple(KINDS)  # those that its models may be
    audits: bool = False  # Its hooks write a row for each invocation, and then close it.
    grants_at_end: bool = False  # to whom a var names
    peeks: bool = False  # A model asks whether m1 is selected.
    names_schemas: bool = False  # by a macro of its own
    flags: dict = field(default_factory=dict)

    def faults(self):
        hooks = [START] * bool(self.start) + [END] * bool(self.end)
        return [name for model in self.models for name in model.faults()] + hooks

    @property
    def can_peek(self):
        """The manual says that a retry does not show the other kinds as selected."""
        kinds = ("table", "view", "late", "keyed", "watermark", "append")
        first = self.models[0]
        sends_queries = first.clears or first.jinja
        return self.peeks and first.kind in kinds and not (self.own_table or sends_queries)

    def files(self):
        """By their paths from the project's folder."""
        events = {"name": "events", "config": {"event_time": "happened"}}
        step = f"{self.own_step} + common.step()" if self.package else self.own_step
        own_step = f"{{% macro own_step() %}}{{{{ return({step}) }}}}{{% endmacro %}}"
        files = {
            "dbt_project.yml": json.dumps(
                {
                    "name": "p",
                    "profile": "p",
                    "flags": self.flags,
                    "on-run-start": self._start_hooks() + [macros.OPEN_AUDIT] * self.audits,
                    "on-run-end": self._end_hooks()
                    + [macros.CLOSE_AUDIT] * self.audits
                    + [macros.GRANT_BY_VAR] * self.grants_at_end,
                }
            ),
            "models/sources.yml": json.dumps(
                {"sources": [{"name": "raw_data", "tables": [events, {"name": "rates"}]}]}
            ),
            "macros/ours/own.sql": own_step + macros.MACROS,
        }
        if any(model.jinja for model in self.models):
            files["macros/hooks.sql"] = macros.HOOK_MACROS
        if any(model.kind == "own" for model in self.models):
            files["macros/rebuilt.sql"] = macros.materialization("rebuilt")
        if self.own_table:
            files["macros/table.sql"] = macros.materialization("table", self.own_table)
        if self.names_schemas:
            files["macros/naming.sql"] = macros.NAMING
        if self.audits:
            files["models/signed.sql"] = (
                "{{ config(materialized='table', meta={'by': invocation_id}) }}\n"
                "select {{ config.get('meta', {}).get('by') == invocation_id }} as is_one_call"
            )
        if self.can_peek:
            files["models/peek.sql"] = (
                f'{{{{ config(materialized="table", pre_hook="{trap(PEEK)}") }}}}\n'
                "-- {{ ref('m1') }}\nselect {{ 'model.p.m1' in selected_resources }} as seen"
            )
        for model in self.models:
            files.update(model.files(self.today))
        if self.seed:
            rows = (f"{100 + id},2024-01-01 12:00:00,{n}\n" for id, n in enumerate(self.seed))
            files["seeds/fixed.csv"] = "id,happened,n\n" + "".join(rows)
        if self.snapshot:
            config = {"unique_key": "id", "strategy": self.snapshot}
            config |= (
                {"check_cols": ["n"]} if self.snapshot == "check" else {"updated_at": "changed"}
            )
            snapshot = {"name": "history", "relation": SOURCE, "config": config}
            files["snapshots/history.yml"] = json.dumps({"snapshots": [snapshot]})
        if self.package:
            files |= {
                "packages.yml": "packages: [{local: ../common}]",
                "../common/dbt_project.yml": "name: common",
                "../common/macros/step.sql": (
                    f"{{% macro step() %}}{{{{ return({self.package}) }}}}{{% endmacro %}}"
                ),
                "../common/models/shared.sql": (
                    "select 200 id, '2024-01-01'::timestamp happened, {{ common.step() }} n"
                ),
            }
        if self.clock:
            reading, place = self.clock
            value = f"'archive_' ~ {reading}" if place == "alias" else f"{{'at': {reading}}}"
            files["models/archive.sql"] = (
                f"{{{{ config(materialized='table', {place}={value}) }}}}\n"
                "select '{{ config.get('meta', {}).get('at') }}'::varchar as parsed"
            )
        return files

    def _start_hooks(self):
        if self.start in (None, "check"):
            return [trap(START)] if self.start else []
        return [
            trap(START),
            f"{{{{ delete_since('{self.start}', '{self.today - timedelta(1)}') }}}}",
        ]

    def _end_hooks(self):
        return {None: [], "check": [trap(END)], "results": [trap(END), "{{ note(results) }}"]}[
            self.end
        ]
