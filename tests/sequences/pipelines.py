"""A generated DAG with its models, and the faults that are now in them."""

import json
import random
from dataclasses import dataclass, field

LOG = "dbt.sequence_log"
LOG_MODEL = """{{ config(materialized='table') }}
select ''::varchar as pipeline, ''::varchar as node, ''::varchar as event, 0::float8 as noted,
  0 as edit
"""
# SQL that fails, rows that fail the test, a test with wrong arguments, and SQL that fails once.
ERROR, BAD_ROWS, WRONG_TEST, FLAKY = "error", "bad rows", "wrong test", "flaky"

MACROS = f"""
{{% macro noted(node, event, edit=0) %}}
insert into {LOG} select '{{{{ node.split("_")[0] }}}}', '{{{{ node }}}}', {{{{ event }}}},
  {{{{ modules.datetime.datetime.now().timestamp() }}}}, {{{{ edit }}}}
{{% endmacro %}}

{{% test below(model, most) %}}
{{% set failing %}} select * from {{{{ model }}}} where id > {{{{ most }}}} {{% endset %}}
{{% if execute and flags.WHICH in ("build", "test") %}}
  {{% set event = "case when exists (" ~ failing ~ ") then 'failed' else 'passed' end" %}}
  {{% do run_query(noted(model.identifier ~ ".test", event, most)) %}}
{{% endif %}}
{{{{ failing }}}}
{{% endtest %}}
"""
MODEL = """
{{{{ config(
    materialized="table",
    pre_hook=before_begin("{{{{ noted(this.name, \\"'began'\\", {edit}) }}}}"),
    post_hook="{{{{ noted(this.name, \\"'passed'\\") }}}}",
) }}}}
select {id} as id {parents}
"""
DAG = """
from airflow.sdk import DAG, Variable

from weirline.airflow import DbtDocsGenerateOperator, DbtTaskGroup, LoadOperator


def rows():
    assert Variable.get("{name}", "") != "broken"
    return [{{"id": 1}}]


with DAG("{name}", is_paused_upon_creation=False):
    {chain}
"""


@dataclass
class Model:
    name: str
    group: str
    parents: list
    is_tested: bool
    fault: str | None = None
    edits: int = 0

    @property
    def task(self):
        return f"{self.group}.{self.name}"

    @property
    def most(self):
        """The argument of its test."""
        return 0 if self.fault == WRONG_TEST else 9

    def possible_faults(self):
        return [ERROR, ERROR, FLAKY, *([BAD_ROWS, WRONG_TEST] if self.is_tested else [])]

    def set_fault(self, fault):
        self.fault, self.edits = fault, self.edits + 1

    def sql(self):
        began = f"node = '{self.name}' and event = 'began' and edit = {self.edits}"
        flaky = f"(select 1 / least(count(*) - 1, 1) from {LOG} where {began})"
        id = {ERROR: "1 / 0", BAD_ROWS: "100", FLAKY: flaky}.get(self.fault, "1")
        parents = ", ".join(f"{{{{ ref('{parent.name}') }}}}" for parent in self.parents)
        return MODEL.format(edit=self.edits, id=id, parents=parents and f"from {parents}")

    def properties(self):
        return {"name": self.name, "data_tests": [{"below": {"arguments": {"most": self.most}}}]}


@dataclass
class Pipeline:
    name: str  # of its DAG. It has no underscore, and begins the name of each of its models.
    per_task: dict  # for each group, in their order
    retries: int
    has_load: bool
    has_docs: bool
    models: list = field(default_factory=list)
    load_is_broken: bool = False

    def files(self):
        tested = [model.properties() for model in self.models if model.is_tested]
        return {
            "dbt/macros/sequences.sql": MACROS,
            f"dags/{self.name}.py": DAG.format(name=self.name, chain=" >> ".join(self._tasks())),
            f"dbt/models/{self.name}/properties.yml": json.dumps({"models": tested}),
            **{f"dbt/models/{self.name}/{m.group}/{m.name}.sql": m.sql() for m in self.models},
        }

    def _tasks(self):
        folder = f"path:models/{self.name}"
        if self.has_load:
            yield f'LoadOperator(task_id="load", table="raw_data.{self.name}", fetch=rows)'
        for group, apart in self.per_task.items():
            retries = f"retries={self.retries}, retry_delay=0"
            yield f'DbtTaskGroup("{group}", select="{folder}/{group}", per_task={apart}, {retries})'
        if self.has_docs:
            always = 'trigger_rule="all_done"'
            yield f'DbtDocsGenerateOperator(task_id="docs", select="{folder}", {always})'


def draw(name, chance: random.Random):
    groups = ["dbt", "more"] if chance.random() < 0.3 else ["dbt"]
    pipeline = Pipeline(
        name,
        {group: chance.random() < 0.25 for group in groups},
        retries=int(chance.random() < 0.3),
        has_load=chance.random() < 0.35,
        has_docs=chance.random() < 0.25,
    )
    for group, letters in zip(groups, ("abcd"[: chance.randint(2, 4)], "z"), strict=False):
        for letter in letters:
            earlier = [model for model in pipeline.models if model.group == group]
            parents = chance.sample(earlier, chance.randint(0, min(2, len(earlier))))
            pipeline.models.append(Model(f"{name}_{letter}", group, parents, chance.random() < 0.6))
    for model in chance.sample(pipeline.models, chance.choice([1, 2, 2])):
        model.set_fault(chance.choice(model.possible_faults()))
    pipeline.load_is_broken = pipeline.has_load and chance.random() < 0.3
    return pipeline
