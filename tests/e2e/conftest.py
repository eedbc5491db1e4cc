"""One laptop stack, on two Celery workers, that the tests of this package share.

To keep it between runs of pytest, set WEIRLINE_TEST_PROJECT to a folder: the project is made there
if it is missing, its stack is started if it is down, and it is left up.
"""

import os
from pathlib import Path

import pytest

from tests.fixtures.laptop import Laptop, weirline


@pytest.fixture(scope="package")
def laptop(tmp_path_factory):
    kept = os.environ.get("WEIRLINE_TEST_PROJECT")
    root = Path(kept or tmp_path_factory.mktemp("laptop") / "Équipe data").resolve()
    if not root.exists():
        weirline("init", root, cwd=None)
    shared = Laptop(root)
    try:
        if shared.stack is None:
            shared.up()
        yield shared
    finally:
        if kept:
            shared._catch_up()
        else:
            weirline("down", "--wipe", cwd=root)


@pytest.fixture(autouse=True)
def _attached_to_the_laptop(request):
    if "laptop" not in request.fixturenames:
        yield
        return
    with request.getfixturevalue("laptop").attached():
        yield
