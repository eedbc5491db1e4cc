"""What is published of a project: the release's files and the DAG files."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from weirline import config, files, shipped
from weirline.errors import BadInput
from weirline.releases import layout

MAX_FILES = 20_000
MAX_BYTES = 100 * 1024 * 1024
SUPPLIED = "weirline_dags.py"  # the library's own DAGs

_SECRET = re.compile(r"pass(word)?|token|.*(secret|private_key).*")


def release(folder: Path, found: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, bytes]:
    """The files that the probe `found` of the dbt project in `folder`, by their names in a zip."""
    for name in (name for name in env if name.startswith("AIRFLOW__WEIRLINE__")):
        raise BadInput(f"[dbt.env] in {config.FILE} cannot set {name}: it describes the stack.")
    bodies = _read(folder, {name: Path(path) for name, path in found["files"].items()})
    bodies |= {name: text.encode() for name, text in found["texts"].items()}
    # The zip starts as far up as the project reads, so that `../common` is where it was.
    height = max(Path(name).parts.count("..") for name in bodies)
    inner = Path(*folder.parts[len(folder.parts) - height :])
    bodies = {os.path.normpath(inner / name): body for name, body in bodies.items()}
    if height:
        bodies[layout.PROJECT] = os.fsencode(inner)
    return bodies | {layout.VARIABLES: json.dumps(env, sort_keys=True).encode()}


def dags(root: Path, also: Collection[Path] = ()) -> dict[str, bytes]:
    """dags/ without its hidden files, but for those in `also`, with what weirline adds."""
    folder = root / "dags"
    paths = {str(path.relative_to(folder)): path for path in (*files.walk(folder), *also)}
    ours = {config.FILE: root / config.FILE, SUPPLIED: shipped.PACKAGE / "airflow/supplied.py"}
    if taken := paths.keys() & {layout.POINTER, layout.STANDBY, layout.INPUTS, *ours}:
        raise BadInput(f"Rename dags/{min(taken)}: weirline publishes a file of that name there.")
    for path in paths.values():
        if key := plain_secret(path):
            raise BadInput(
                f"{path} holds a {key} in plain text, and would be uploaded. Write "
                "\"{{ env_var('DBT_ENV_SECRET_PASSWORD') }}\" and set it in the task's `env`."
            )
    return _read(folder, paths | ours)


def left_out(paths: Collection[Path], start: Path) -> list[str]:
    """A note that names the files, if there are any."""
    names = sorted(os.path.relpath(path, start) for path in paths)
    more = f", and {len(names) - 50:,} more" if len(names) > 50 else ""
    return [f"Left out, as hidden, secret or not read: {', '.join(names[:50])}{more}"] * bool(names)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        found = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"{path} is not valid YAML: {error}") from None
    return found if isinstance(found, dict) else {}


def project_name(folder: Path) -> str:
    file = folder / "dbt_project.yml"
    if not file.is_file():
        raise BadInput(f"{folder} is not a dbt project: it has no {file.name}.")
    name = read_yaml(file).get("name")
    if not isinstance(name, str) or not re.fullmatch(r"[^\d\W]\w*", name):
        raise BadInput(f"{file} needs a `name` of letters, digits and underscores.")
    return name


def _read(folder: Path, paths: Mapping[str, Path]) -> dict[str, bytes]:
    sizes = {path: path.stat().st_size for path in paths.values()}
    if len(paths) > MAX_FILES or sum(sizes.values()) > MAX_BYTES:
        raise BadInput(
            f"{folder} is over the limit of {MAX_BYTES >> 20} MB in {MAX_FILES:,} files. The "
            f"largest is {max(sizes, key=sizes.__getitem__)}. Load big data with `weirline load`."
        )
    return {name: paths[name].read_bytes() for name in sorted(paths)}


def plain_secret(path: Path) -> str | None:
    """The setting that holds one, if this is a profiles.yml."""
    for profile in read_yaml(path).values() if path.name == "profiles.yml" else ():
        outputs = profile.get("outputs") if isinstance(profile, dict) else None
        for output in outputs.values() if isinstance(outputs, dict) else ():
            for key, value in output.items() if isinstance(output, dict) else ():
                if _SECRET.fullmatch(str(key)) and value and "env_var" not in str(value):
                    return str(key)
    return None
