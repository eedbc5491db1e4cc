"""The time limit and Ctrl-C end a preview, whatever it is doing."""

import signal
import threading
import time

import pytest

from tests.fixtures.dbt import GATED, gate, until  # noqa: F401
from weirline.errors import WeirlineError
from weirline.preview.findings import Side
from weirline.preview.start import run

pytestmark = pytest.mark.slow

# This match would take years, and no other thread of its process runs meanwhile.
SPINNING = "{% if execute %}{{ modules.re.match('(a+)+$', 'a' * 99 ~ 'b') }}{% endif %} select 1"


def scratch(warehouse):
    return warehouse.admin("select nspname from pg_namespace where nspname ~ '^preview_'")


@pytest.fixture
def ctrl_c():
    """Press it, from any thread. A shell has its background jobs ignore that signal."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)


def test_ctrl_c_leaves_no_query_or_schema(project, preview, warehouse, gate, ctrl_c):  # noqa: F811
    def interrupt():
        until(gate.waiting)
        ctrl_c()

    project.models(a="select 1 as id")
    project.threads.submit(interrupt)
    with pytest.raises(KeyboardInterrupt):
        preview({"models/a.sql": GATED}, keep=True)
    assert (gate.waiting(), scratch(warehouse)) == (0, [])


def test_the_time_limit_ends_jinja_that_never_would(project, preview, warehouse):
    project.models(a="select 1 as id")
    with pytest.raises(WeirlineError, match="over 3 seconds"):
        preview({"models/a.sql": SPINNING}, seconds=3)
    until(lambda: not project.jobs())


def test_the_time_limit_covers_the_reading_of_the_working_folder(project, warehouse):
    with pytest.raises(WeirlineError, match="over 1 second,"):
        run(Side(str(project.folder)), lambda: time.sleep(600), print, seconds=1, warm=True)
