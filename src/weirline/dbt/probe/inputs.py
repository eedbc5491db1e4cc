"""What a task gives dbt, which may change how it reads a project."""

from typing import TypedDict


class Inputs(TypedDict):
    vars: str  # YAML
    env: dict[str, str]


NOTHING: Inputs = {"vars": "{}", "env": {}}
