"""Write and read dbt's JSON artifacts with less work. In a large project they outweigh a model."""

import hashlib
import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dbt.artifacts.schemas import base
from dbt.artifacts.schemas.manifest import WritableManifest
from dbt.compilation import Linker
from dbt.contracts import state
from dbt.contracts.graph.manifest import Manifest
from dbt_common.utils.encoding import JSONEncoder

from weirline.dbt.speedups import manifest_pickle
from weirline.dbt.speedups.patching import around, swap
from weirline.warm import memory

_STATE = "the last state's manifest"


def install() -> None:
    swap(base, "write_json", _write_json)
    around(Linker, "get_graph_summary", _summary)
    # dbt reads a state in these two steps. The second now does both.
    swap(state, "WritableManifest", SimpleNamespace(read_and_check_versions=Path))
    swap(state, "Manifest", SimpleNamespace(from_writable_manifest=_read_state))


def _write_json(path: str, data: dict[str, Any]) -> bool:
    """`json.dump` encodes in Python, and `json.dumps` gives the same text in C."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(data, cls=JSONEncoder), "utf-8")
    return True


def _summary(summarize: Any, linker: Any, manifest: Any) -> Any:
    """dbt makes a dictionary of each whole node, and takes only its kind from that."""

    def kind_alone(id: str) -> Any:
        kind = {"resource_type": manifest.expect(id).resource_type.value}
        return SimpleNamespace(to_dict=lambda omit_none: kind)

    return summarize(linker, SimpleNamespace(expect=kind_alone))


def _read_state(file: Path) -> Any:
    """Each command with `--schema` defers to the same manifest, until the next release."""
    digest = hashlib.sha256(file.read_bytes()).digest()
    if (kept := memory.recall(_STATE)) and kept.startswith(digest):
        return manifest_pickle.loads(kept.removeprefix(digest))
    manifest = Manifest.from_writable_manifest(WritableManifest.read_and_check_versions(str(file)))
    if hashlib.sha256(file.read_bytes()).digest() == digest:
        memory.keep(_STATE, digest + manifest_pickle.dumps(manifest))
    return manifest
