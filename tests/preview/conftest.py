import os
import shutil
import tempfile
import uuid
from functools import partial

import pytest

from tests.fixtures.dbt import Project, project, worker, write  # noqa: F401
from weirline import venvs
from weirline.preview.findings import Side
from weirline.preview.start import run


def preview_edits(live, files, **options):
    """Preview these edits of a project that stands for the live release. None deletes a file."""
    working = live.folder.with_name(uuid.uuid4().hex)
    shutil.copytree(live.folder, working)
    write(working, {name: text for name, text in files.items() if text is not None})
    for name in (name for name, text in files.items() if text is None):
        (working / name).unlink()
    sides = Side(str(live.folder)), Side(str(working))
    return run(sides[0], lambda: sides, print, **{"warm": True, "seconds": 120} | options)


@pytest.fixture
def preview(project):  # noqa: F811
    return partial(preview_edits, project)


@pytest.fixture(scope="module")
def module_project(module_warehouse, worker, tmp_path_factory):  # noqa: F811
    """As `project`, for tests that share a preview. Its `preview` takes edits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WEIRLINE_DBT_VENV", os.fspath(venvs.dbt()))
        patch.setenv("TMPDIR", str(worker))
        patch.delenv("WEIRLINE_WARM", raising=False)
        patch.setattr(tempfile, "tempdir", str(worker))
        made = Project(tmp_path_factory.mktemp("previews") / "live", worker)
        made.preview = partial(preview_edits, made)
        yield made
