"""The three files that make MWAA's image a weirline worker.

Any change to one costs an MWAA update of up to half an hour, so equal inputs give equal bytes.
"""

import io
import sys
import zipfile
from pathlib import Path

from weirline import shipped, venvs
from weirline.config import FILE, Airflow
from weirline.errors import BadInput, WeirlineError
from weirline.files import is_unwanted, walk
from weirline.progress import say
from weirline.releases.layout import digest

REQUIREMENTS = "requirements.txt"
PLUGINS = "plugins.zip"
STARTUP = "startup.sh"

_CONSTRAINTS = "weirline-constraints.txt"
# Amazon Linux 2023, as in MWAA's image.
_PLATFORM = ("--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_34")


def files(settings: Airflow) -> dict[str, bytes]:
    """What goes under mwaa/ in the bucket."""
    return {
        REQUIREMENTS: requirements(settings).encode(),
        PLUGINS: plugins(),
        STARTUP: startup(settings).encode(),
    }


def requirements(settings: Airflow) -> str:
    """What the workers need and the image lacks."""
    lines = sorted((_pins("workers") - _pins("image")) | set(settings.requirements))
    if settings.requirements:
        # MWAA would apply Airflow's own constraints, which pin hundreds more packages than `check`
        # knows of, and only log the conflict. This way what was checked is what is installed.
        lines.insert(0, f"--constraint /usr/local/airflow/plugins/{_CONSTRAINTS}")
    return _text(lines)


def dbt_requirements(settings: Airflow) -> str:
    return _text(sorted(_pins("dbt") | set(settings.dbt_requirements)))


def startup(settings: Airflow) -> str:
    script = Path(__file__).with_name(STARTUP).read_text()
    script = script.replace("@EXCLUDED@", "|".join(sorted(_pins("excludes"))))
    return script.replace("@PINS@\n", dbt_requirements(settings))


def plugins() -> bytes:
    """The library. MWAA unpacks it on every component's import path, with no package index."""
    contents = {
        # Airflow would import each file of the library as a plugin.
        ".airflowignore": b"weirline/\n",
        "weirline_plugin.py": b"from weirline.airflow.plugin import WeirlinePlugin\n",
        _CONSTRAINTS: _text(sorted(_pins("image"))).encode(),
    }
    left = {shipped.PACKAGE / name for name in shipped.LAPTOP_ONLY}
    for path in walk(shipped.PACKAGE, lambda part: part in left or is_unwanted(part)):
        contents[f"weirline/{path.relative_to(shipped.PACKAGE)}"] = path.read_bytes()
    buffer = io.BytesIO()
    # Not compressed, since two builds of zlib may not give the same bytes.
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(contents):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, contents[name])
    return buffer.getvalue()


def check(settings: Airflow) -> None:
    """Refuse packages that MWAA could not install, which it would only mention in a log."""
    on_workers = _pins("image") | _pins("workers") | set(settings.requirements)
    _resolve("requirements", _text(sorted(on_workers)))
    _resolve("dbt_requirements", dbt_requirements(settings))


def _resolve(setting: str, wanted: str) -> None:
    resolved = venvs.cache() / "resolved" / digest(wanted.encode(), *map(str.encode, _PLATFORM))
    if resolved.exists():
        return
    say(f"Checking that MWAA can install the {setting.replace('_', ' ')}")
    try:
        options = ["--python", sys.executable, *_PLATFORM, *venvs.EXCLUDES]
        venvs.uv("pip", "compile", *options, "-", feed=wanted)
    except WeirlineError as error:
        if "No solution found" not in str(error) and "parse" not in str(error):
            raise
        raise BadInput(
            f"{error}\nCorrect the name or version in airflow.{setting} of {FILE}."
        ) from None
    resolved.parent.mkdir(parents=True, exist_ok=True)
    resolved.touch()


def _pins(name: str) -> set[str]:
    lines = {line.partition("#")[0].strip() for line in shipped.pins(name).splitlines()}
    return lines - {""}


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
