"""An operator for each dbt command."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from weirline.airflow import masking
from weirline.airflow.base_operator import DbtBaseOperator, mapping
from weirline.dbt.command import Command, as_yaml
from weirline.dbt.job import Job

if TYPE_CHECKING:
    from airflow.sdk import Context


class DbtBuildOperator(DbtBaseOperator):
    """With `test_first`, readers get a model's new rows only once they have passed its tests."""

    verb = "build"

    def __init__(self, *, test_first: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.test_first = test_first

    def job(self, context: "Context") -> Job:
        return replace(super().job(context), test_first=self.test_first)


class DbtRunOperator(DbtBaseOperator):
    verb = "run"


class DbtSeedOperator(DbtBaseOperator):
    verb = "seed"


class DbtSnapshotOperator(DbtBaseOperator):
    verb = "snapshot"


class DbtCompileOperator(DbtBaseOperator):
    verb = "compile"


class DbtSourceFreshnessOperator(DbtBaseOperator):
    verb = "source freshness"


class DbtDebugOperator(DbtBaseOperator):
    verb = "debug"


class DbtDepsOperator(DbtBaseOperator):
    """Proves that the packages install. Tasks share no disk, so it installs for itself alone."""

    verb = "deps"


class DbtCleanOperator(DbtBaseOperator):
    """Cleans a copy of the project: no task leaves anything in the project itself."""

    verb = "clean"


class DbtTestOperator(DbtBaseOperator):
    """`data` and `schema` are airflow-dbt's names for singular and generic tests."""

    verb = "test"

    def __init__(self, *, data: bool = False, schema: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data = data
        self.schema = schema

    def command(self, context: "Context") -> Command:
        command = super().command(context)
        if self.data == self.schema:
            return command
        other = "generic" if self.data else "singular"
        return replace(command, exclude=(*command.exclude, f"test_type:{other}", "test_type:unit"))


class DbtDocsGenerateOperator(DbtBaseOperator):
    """Stores the site, as one page, where the Airflow UI shows it."""

    verb = "docs generate"

    def job(self, context: "Context") -> Job:
        job = super().job(context)
        command = replace(job.command, flags=(*job.command.flags, "--static"))
        return replace(job, command=command, publish_docs=True)


class DbtRunOperationOperator(DbtBaseOperator):
    verb = "run-operation"
    template_fields: Sequence[str] = (*DbtBaseOperator.template_fields, "macro", "args")

    def __init__(
        self, *, macro: str, args: Mapping[str, Any] | str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.macro = macro
        self.args = masking.concealing(args)

    def command(self, context: "Context") -> Command:
        command = super().command(context)
        arguments = as_yaml(mapping("args", self.args))
        return replace(command, flags=(self.macro, "--args", arguments, *command.flags))
