"""On the laptop, the files in a project's samples/ stand in for its sources."""

from contextlib import suppress
from pathlib import Path

from weirline.aws import s3
from weirline.config import LOCAL, Config, LoadOptions, Source, sources
from weirline.deployment import Deployment
from weirline.errors import BadInput
from weirline.operate import load_dag, runs
from weirline.progress import say
from weirline.sources.landing import digest

FOLDER = "samples"


def load(root: Path, config: Config) -> None:
    """Load samples/SOURCE/ and samples/[DATABASE.]SCHEMA.TABLE/, each if it has changed."""
    bucket, known = Deployment.current().bucket, config.sources_in(LOCAL)
    database = Deployment.current().warehouse.database
    for folder in sorted((root / FOLDER).glob("[!.]*")):
        if folder.suffix == ".md":
            continue
        source = known.get(folder.name)
        if not folder.is_dir() or not (source or "." in folder.name):
            raise BadInput(
                f"{FOLDER}/{folder.name} stands in for nothing. Put files in {FOLDER}/NAME/ for a "
                f"[sources.NAME], or in {FOLDER}/SCHEMA.TABLE/ for any other table."
            )
        paths = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
        state = digest(
            (source, [(path.name, digest(path.read_bytes())) for path in paths])
        ).encode()
        note = f"{FOLDER}/{folder.name}"
        if not paths or state == (s3.get(bucket, note) or (None,))[0]:
            continue
        say(f"Loading {note}/")
        if source:
            _put(source, folder, paths)
            runs.run(source.feed(folder.name).dag).check()
        else:
            table = sources.table_name(folder.name, any_database=True)
            table = table.removeprefix(f"{database}.") if table.count(".") == 2 else table
            load_dag.load(paths, table, LoadOptions(), replace=True)
        s3.put(bucket, note, state)


def _put(source: Source, folder: Path, paths: list[Path]) -> None:
    """Into the emulator, at the place that the source follows."""
    client = s3.client()
    with suppress(client.exceptions.BucketAlreadyOwnedByYou):
        client.create_bucket(Bucket=source.bucket)
    for path in paths:
        key = source.prefix + path.relative_to(folder).as_posix()
        if not source.matches(key):
            raise BadInput(f"{path} would be at {key}, which {source.files} does not match.")
        s3.put(source.bucket, key, path.read_bytes())
