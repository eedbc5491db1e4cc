"""The one object that names the live release, and remembers those before it."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from weirline.aws import s3
from weirline.errors import WeirlineError
from weirline.releases import layout

KEY = layout.DAGS + layout.POINTER
MARK = layout.MARK

Mover = Literal["sync", "deploy", "rollback"]


@dataclass(frozen=True)
class Move:
    """What went live together: a dbt release, the DAG files, and the graph that they draw."""

    release: str
    dags: str
    graph: str
    models: int
    by: Mover = field(compare=False)
    at: str = field(compare=False)  # ISO 8601, UTC

    @property
    def files(self) -> tuple[str, str, str]:
        return (
            layout.release_file(self.release),
            layout.dags_file(self.dags),
            layout.graph_file(self.graph),
        )

    @property
    def mark(self) -> str:
        """The last line of each published DAG file. Once Airflow shows it, it has seen this move.

        A change to SQL alone leaves it the same, since tasks read the pointer for themselves.
        """
        return layout.mark(self.dags, self.graph)


@dataclass(frozen=True)
class Pointer:
    history: tuple[Move, ...]  # newest first
    deployed: tuple[str, str] | None  # the release and the DAG files that a deploy last brought
    etag: str | None
    shapes: tuple[str, ...] = ()  # of the plans in the live graph

    @property
    def live(self) -> Move:
        if not self.history:
            raise WeirlineError("No dbt release has been published. Run `weirline sync`.")
        return self.history[0]

    def releases(self) -> list[dict[str, object]]:
        """Each release that is kept, with the last time that it went live."""
        latest: dict[str, Move] = {}
        for move in self.history:
            latest.setdefault(move.release, move)
        return [
            {"release": id, "live": m is self.live, "at": m.at, "by": m.by, "models": m.models}
            for id, m in latest.items()
        ]


def read(bucket: str) -> Pointer:
    """The pointer as it is now. Before the first deploy its history is empty."""
    found = s3.get(bucket, KEY)
    if found is None:
        return Pointer((), None, None)
    body = json.loads(found[0])
    deployed = tuple(body["deployed"]) if body["deployed"] else None
    history = tuple(Move(**move) for move in body["history"])
    shapes = tuple(plan["shape"] for plan in body["graph"].values())
    return Pointer(history, deployed, found[1], shapes)


def write(bucket: str, pointer: Pointer, graph: Any) -> None:
    """Replace the pointer, if it is still the one that `pointer.etag` was read from."""
    body = {
        "release": pointer.live.release,
        "deployed": pointer.deployed,
        "history": [asdict(move) for move in pointer.history],
        "graph": graph,
    }
    if s3.put_if(bucket, KEY, json.dumps(body, separators=(",", ":")).encode(), pointer.etag):
        return
    # boto3 repeats a write whose answer was lost, and the repeat then loses to the first.
    now = read(bucket)
    if (now.history[:1], now.deployed) != (pointer.history[:1], pointer.deployed):
        raise WeirlineError(
            "Another sync, rollback or deploy moved the live release first, so this one changed "
            "nothing. See `weirline releases`, then try again."
        )
