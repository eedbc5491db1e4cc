"""The folder that the image is built from."""

import shutil
from pathlib import Path

from weirline import shipped
from weirline.config import Airflow
from weirline.releases import mwaa_files

# What the entry point needs besides dbt's packages, at the workers' versions.
_DECRYPTION = ("cryptography==", "cffi==", "pycparser==")


def write(folder: Path, settings: Airflow) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("Dockerfile", "entry.py"):
        shutil.copyfile(Path(__file__).with_name(name), folder / name)
    shutil.copyfile(shipped.path("requirements/excludes.txt"), folder / "excludes.txt")
    pins = [pin for pin in shipped.pins("image").splitlines(True) if pin.startswith(_DECRYPTION)]
    (folder / "requirements.txt").write_text(mwaa_files.dbt_requirements(settings) + "".join(pins))
