"""What takes part in a job's calls of dbt. `build` lists them."""

from collections.abc import Collection, Mapping
from typing import Any

from weirline.dbt.engine.events import Event
from weirline.dbt.overlay.orders import Order
from weirline.dbt.results import Node


class Observer:
    """An exception in any method stops dbt, and fails the job."""

    def orders(self, nodes: Collection[str]) -> Mapping[str, Order]:
        """dbt is about to be called to run these nodes. Their locks are held."""
        return {}

    def hear(self, event: Event) -> None:
        """Called for each event in order, from one thread. dbt does not wait for it."""

    def node_started(self, node: Node) -> None:
        pass

    def amended(self, node: Node) -> Node:
        """A node's end as it is to be reported."""
        return node

    def node_ended(self, node: Node) -> None:
        """Called once for each, also for one that dbt was not given."""

    def tend(self) -> None:
        """Called several times a second while dbt runs, from the job's main thread."""

    def call_ended(self, was_orderly: bool) -> None:
        """dbt's process has gone, however that came about, and all its events have been heard."""

    def results_written(self, artifact: Mapping[str, Any]) -> None:
        """Called with the run_results.json of each call that leaves one."""

    def finish(self) -> None:
        """Every node has ended, with no failure but theirs. The locks are still held."""
