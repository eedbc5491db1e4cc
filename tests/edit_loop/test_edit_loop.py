"""A slice of the campaign, and the command's warm processes. `make edits` runs 200 edits."""

import json
from collections import Counter

import boto3
import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.differential import sides
from tests.edit_loop import campaign
from tests.fixtures.dbt import until, write
from weirline.deployment import STACK_OUTPUT
from weirline.project_root import warm_folder
from weirline.warm import place

pytestmark = pytest.mark.slow


def test_after_each_edit_the_warm_command_gives_what_stock_dbt_does(redshift, moto_url, tmp_path):
    tally = Counter()
    with sides.opened(redshift, moto_url) as both:
        found = campaign.differences(*both, tmp_path, seed=11, edits=6, tally=tally)
    assert not found, "\n".join(found)
    assert tally["parse kept"] >= 2
    assert tally["parsed"] >= 1


@pytest.fixture
def root(tmp_path, warehouse, cli):  # noqa: F811
    """A project whose environment `dev` is the tests' warehouse."""
    template = {"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}}
    template["Outputs"] = {STACK_OUTPUT: {"Value": warehouse.deployment.model_dump_json()}}
    boto3.client("cloudformation").create_stack(
        StackName="loop-dev", TemplateBody=json.dumps(template)
    )
    files = {"weirline.toml": 'name = "loop"\n[env.dev]', "dbt/dbt_project.yml": "name: p"}
    yield write(tmp_path, files | {"dbt/models/a.sql": "select 'one' as word"})
    place.stop_all(tmp_path)
    boto3.client("cloudformation").delete_stack(StackName="loop-dev")


def test_the_command_stays_warm_until_down_or_until_it_is_idle(root, cli, monkeypatch):  # noqa: F811
    def warm():
        return sorted(path.read_text() for path in place.running(warm_folder(root)))

    status, out, _ = cli("dbt", "--env", "dev", "--", "show", "-s", "a")
    assert (status, "one" in out, len(first := warm())) == (0, True, 2)

    write(root, {"dbt/models/a.sql": "select 'two' as word"})
    status, out, _ = cli("dbt", "--env", "dev", "--", "show", "-s", "a")
    assert (status, "two" in out, warm()) == (0, True, first)

    status, out, err = cli("dbt", "--env", "dev", "--", "show", "-s", "b")
    assert (status, "Traceback" in out) == (2, False)
    assert "Error: dbt show failed: The selection 'b' matches no enabled node" in err

    assert cli("down")[0] == 0
    assert not warm()

    monkeypatch.setenv("WEIRLINE_WARM", "1")
    assert cli("dbt", "--env", "none", "--", "ls")[0] == 2
    assert warm()
    until(lambda: not warm(), seconds=10)
