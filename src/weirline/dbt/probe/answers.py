"""What the probe answers. Whatever dbt objects to reaches the caller as BadInput."""

import json
from collections.abc import Callable
from typing import Any

from weirline.dbt.probe import parsed_nodes, project_files
from weirline.errors import BadInput


def _refusing(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(**arguments: Any) -> Any:
        try:
            return json.loads(json.dumps(function(**arguments), default=str))  # paths become text
        except Exception as error:
            raise BadInput(str(error)) from None

    return call


def ready() -> None:
    """Answers once dbt is imported."""


parsed_nodes.compare_with_nothing()
release_files = _refusing(project_files.of_release)
source_files = _refusing(project_files.of_source)
nodes = _refusing(parsed_nodes.nodes)
own_schemas = _refusing(parsed_nodes.own_schemas)
selected = _refusing(parsed_nodes.selected)
whole_graph = _refusing(parsed_nodes.whole_graph)
untestable = _refusing(parsed_nodes.untestable)
comparing_selectors = _refusing(parsed_nodes.comparing_selectors)
relations = _refusing(parsed_nodes.relations)
