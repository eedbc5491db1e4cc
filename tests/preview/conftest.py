import shutil

import pytest

from tests.fixtures.dbt import project, worker, write  # noqa: F401
from weirline.preview.run import run


@pytest.fixture
def preview(project, tmp_path):  # noqa: F811
    """Preview these edits of `project`, which stands for the live release. None deletes a file."""

    def edited(files, **options):
        working = tmp_path / f"working-{len(list(tmp_path.glob('working-*')))}"
        shutil.copytree(project.folder, working)
        write(working, {name: text for name, text in files.items() if text is not None})
        for name in (name for name, text in files.items() if text is None):
            (working / name).unlink()
        return run((project.folder, {}), (working, {}), print, **options)

    return edited
