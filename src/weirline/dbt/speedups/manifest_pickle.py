"""A manifest as bytes. Its own pickle would put its later fields in the wrong places."""

import pickle
from dataclasses import fields
from typing import Any

from dbt.contracts.graph.manifest import Manifest


def dumps(manifest: Any) -> bytes:
    public = (field.name for field in fields(manifest) if not field.name.startswith("_"))
    return pickle.dumps({name: getattr(manifest, name) for name in public})


def loads(pickled: bytes) -> Any:
    return Manifest(**pickle.loads(pickled))
