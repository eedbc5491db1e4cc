"""What Airflow boots from: the files and options that the MWAA resource names."""

import compileall
import hashlib
import io
import shutil
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import boto3

from weirline import files, venvs


@dataclass(frozen=True)
class Image:
    venv: Path
    dags: Path
    plugins: Path
    startup: Path | None = None
    options: dict[str, str] = field(default_factory=dict)  # as MWAA takes them: section.key
    dbt: Path = field(default_factory=venvs.dbt)  # spares the startup script its build
    role: str = ""  # the execution role's name
    prefix: str = ""  # of the DAG files in the bucket


def fetch(name: str, bucket: str, folder: Path, dbt: Path | None = None) -> Image:
    """Unpack an environment's files into `folder`."""
    environment = boto3.client("mwaa").get_environment(Name=name)["Environment"]

    def file(kind: str) -> bytes:
        key, version = (
            str(environment.get(kind + part, "")) for part in ("S3Path", "S3ObjectVersion")
        )
        found = boto3.client("s3").get_object(Bucket=bucket, Key=key, VersionId=version)
        return found["Body"].read()

    plugins = folder / "plugins"
    unpack_plugins(file("Plugins"), plugins)
    startup = folder / "startup.sh"
    startup.write_bytes(file("StartupScript"))
    # The constraints that the file names are online. The image's own pins hold in their place.
    lines = file("Requirements").decode().splitlines(keepends=True)
    return Image(
        venv=venvs.airflow("".join(line for line in lines if not line.startswith("-"))),
        dags=folder / "dags",
        plugins=plugins,
        dbt=dbt or venvs.dbt(),
        role=environment["ExecutionRoleArn"].rpartition("/")[2],
        startup=startup,
        options=environment.get("AirflowConfigurationOptions", {}),
        prefix=environment["DagS3Path"].rstrip("/") + "/",
    )


def unpack_plugins(archive: bytes, folder: Path) -> None:
    """Compiling them is slow, so the last start's are kept if they are the same and intact."""
    record = folder.with_suffix(".digest")

    def digest() -> str:
        unpacked = files.digest(files.walk(folder, lambda _: False))
        return f"{sys.implementation.cache_tag} {hashlib.sha256(archive).hexdigest()} {unpacked}"

    if record.exists() and record.read_text() == digest():
        return
    shutil.rmtree(folder, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    compileall.compile_dir(folder, quiet=2)
    record.write_text(digest())
