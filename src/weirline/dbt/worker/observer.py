"""What follows a job from inside its process. `run_job` lists them."""

from collections.abc import Mapping
from typing import Any

from weirline.dbt.results import Node


class Observer:
    """`task` is dbt's own, with its `config`, `args`, `manifest`, `graph` and `node_results`.

    Only a command that runs nodes has one. An exception in any method fails the job.
    """

    def before_selection(self, task: Any) -> None:
        """The project is parsed. `task.previous_state` and the like can still be set."""

    def planned(self, task: Any, nodes: Mapping[str, Any], parse_key: str) -> None:
        """These of dbt's nodes will run, and their locks are held. Equal keys, equal manifests."""

    def instead(self, node: Any) -> Any:
        """A `RunResult` for one of dbt's nodes whose turn has come, if it need not be run."""

    def node_started(self, node: Node) -> None:
        """Called from dbt's threads."""

    def amended(self, node: Node) -> Node:
        """A node's end as it is to be reported."""
        return node

    def node_ended(self, node: Node) -> None:
        """Called once for each, before any node that waits for it starts, from dbt's threads."""

    def ended(self, task: Any, error: BaseException | None) -> None:
        """dbt has ended or is being stopped. No lock has been given back on that account."""
