import shutil
import uuid

import pytest

from tests.fixtures.dbt import project, worker, write  # noqa: F401
from weirline.preview.findings import Side
from weirline.preview.start import run


@pytest.fixture
def preview(project, tmp_path):  # noqa: F811
    """Preview these edits of `project`, which stands for the live release. None deletes a file."""

    def edited(files, **options):
        working = tmp_path / uuid.uuid4().hex
        shutil.copytree(project.folder, working)
        write(working, {name: text for name, text in files.items() if text is not None})
        for name in (name for name, text in files.items() if text is None):
            (working / name).unlink()
        sides = Side(str(project.folder)), Side(str(working))
        return run(sides[0], lambda: sides, print, cache=tmp_path / "parsed", **options)

    return edited
