"""Whether `up` has nothing to do. This is its usual case, so nothing slow is imported here."""

from pathlib import Path
from typing import Any

from weirline.local import deploy_inputs, state
from weirline.releases import last_build, layout

_ENV = "local"


def stack(root: Path, options: state.Options) -> state.Running | None:
    """The running stack, if it needs neither a deploy nor a sync."""
    root, library = root.resolve(), last_build.library_digest()
    running = deploy_inputs.stack_to_keep(root, options, library)
    if running is None:
        return None
    last = last_build.read(root, _ENV)
    tree = last_build.tree_digest(root, last["watched"], library)
    bundle = last_build.bundle_of(root, _ENV, last, tree)
    folder = state.folder(root, options.live)
    return running if bundle and _is_live(bundle, folder, running.bucket) else None


def _is_live(bundle: Path, folder: Path, bucket: str) -> bool:
    """Ask the bucket itself, so that it does not matter who has synced or rolled back.

    The emulator writes an object to its disk before it answers, and reading it there spares
    importing boto3. If it is not found there, `up` syncs.
    """

    def stored(key: str) -> dict[str, Any]:
        file = next(folder.glob(f"aws/s3/*/{bucket}/{key}"), None)
        return state.read(file) if file else {}

    built = state.read(bundle / layout.INDEX)
    moves = stored(layout.DAGS + layout.POINTER).get("history")
    if not moves or any(moves[0][part] != built[part] for part in built):
        return False
    # A sync that was cut off has moved the pointer, and not yet copied the DAG files.
    return stored(layout.COPIED).get("mark") == layout.mark(built["dags"], built["graph"])
