"""`weirline graph`: a selection resolved from its file is the one that dbt resolves."""

import json
import random
import shutil

import pytest
from click.testing import CliRunner

from tests.fixtures.dbt import project, worker, write  # noqa: F401
from weirline import venvs
from weirline.cli.main import weirline
from weirline.dbt import graph_file
from weirline.dbt.command import Command
from weirline.dbt.graph import Selection
from weirline.dbt.job import InGroup, Job
from weirline.dbt.probe import asking
from weirline.dbt.probe.inputs import NOTHING
from weirline.dbt.run import run
from weirline.errors import BadInput

pytestmark = pytest.mark.slow

PLACES = ("models", "models/staging", "models/staging/eu", "models/marts")
VALUES = (
    *(f"m{n}" for n in range(12)),
    *("staging", "staging.eu", "p.marts", "p", "people", "people.v1", "people_v2", "sales", "seed"),
    *("tag:a", "tag:b", "models/staging", "path:models/marts/", "models/all.yml", "path:nowhere"),
    *("m3.sql", "file:m4", "source:raw", "source:raw.events", "source:p.raw.events", "lib", "typo"),
    *("package:lib", "package:this", "config.materialized:table", "path:models", "sales.eu"),
)


def generated(choose):
    tree = {
        "dbt_project.yml": "name: p",
        "selectors.yml": "selectors: [{name: tables, definition: 'config.materialized:tab*'}]",
        "package-lock.yml": "packages: [{name: lib, local: lib}]",
        "dbt_packages/lib/dbt_project.yml": "name: lib",
        "dbt_packages/lib/models/lent.sql": "select 1",
        "seeds/seed.csv": "id\n1\n",
        "models/blank.sql": "",
        "models/sales.eu.sql": "select 1",
        "models/people_v1.sql": "select * from {{ ref('m1') }}",
        "models/people_v2.sql": "select 1",
        "analyses/look.sql": "select * from {{ ref('m1') }}",
        "tests/agree.sql": "select * from {{ ref('m2') }}, {{ ref('m7') }}",
    }
    parents = ["source('raw', 'events')", "ref('seed')", "ref('lent')"]
    for n in range(12):
        kind = choose.choice(["table", "view", "view", "ephemeral"])
        reads = ", ".join("{{ " + parent + " }}" for parent in choose.sample(parents, 1 + n % 2))
        settings = f"materialized='{kind}', tags={choose.sample('abc', n % 3)}"
        tree[f"{PLACES[n % 4]}/m{n}.sql"] = f"{{{{ config({settings}) }}}} select * from {reads}"
        parents.append(f"ref('m{n}')")
    tested = {"columns": [{"name": "id", "data_tests": ["not_null"]}]}
    models = [{"name": f"m{n}", **tested} for n in choose.sample(range(12), 5)]
    properties = {
        "sources": [{"name": "raw", "tables": [{"name": "events", **tested}]}],
        "models": [*models, {"name": "people", "versions": [{"v": 1}, {"v": 2}]}],
        "unit_tests": [{"name": "u", "model": "m5", "given": [], "expect": {"rows": []}}],
    }
    return tree | {"models/all.yml": json.dumps(properties)}


def graph(folder, *options):
    done = CliRunner().invoke(weirline, ["graph", str(folder), *options], catch_exceptions=False)
    assert done.exit_code == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("graph"), tree := generated(random.Random(7)))
    graph(folder)
    written = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert written == {*tree, graph_file.NAME}
    return folder


def test_generated_selections_mean_what_they_mean_to_dbt(folder, tmp_path):
    choose, saved = random.Random(11), json.loads((folder / graph_file.NAME).read_text())

    def term(value):
        first = choose.choice(["{}", "{}", "+{}", "{}+", "1+{}+2", "@{}"]).format(value)
        return first + choose.choice(["", "", "", f",+{choose.choice(VALUES)}+"])

    # A term that matches nothing is refused, so each is also tried as an exclusion.
    selections = [Selection(), Selection(selector="tables")]
    selections += [Selection(exclude=[term(value)]) for value in VALUES[8:]]
    selections += [Selection(select=[f"+m{n}+1 tag:a"], exclude=[term("m3")]) for n in (5, 9)]
    with asking.start(venvs.dbt(), tmp_path, {}) as dbt:
        for each in selections:
            words = Command("ls", each.select, each.exclude, each.selector).argv()[1:]
            wanted = dbt("selected", folder=folder, task=NOTHING, words=words, terms=[])
            assert graph_file.selected(folder, each, saved) == sorted(wanted), words


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"select": ["m1 typo"]}, "'typo' matches no node. Run `weirline graph"),
        ({"select": ["m*"]}, r"only dbt can resolve 'm\*'. Define it in selectors.yml"),
        ({"exclude": ["state:modified"]}, "only dbt can resolve"),
        ({"flags": ["--indirect-selection", "cautious"]}, "only dbt can resolve"),
        ({"selector": "new"}, "no selector 'new'. Run `weirline graph"),
        ({"select": ["blank"]}, "selects nothing"),
    ],
)
def test_a_selection_that_cannot_be_drawn_names_the_step(folder, selection, message):
    with pytest.raises(BadInput, match=message):
        graph_file.plan(folder, Selection(**selection))


@pytest.mark.parametrize("text", [None, "", "[]", '{"version": "0.0.1"}'])
def test_a_file_that_cannot_be_used_names_the_step(tmp_path, text):
    if text is not None:
        (tmp_path / graph_file.NAME).write_text(text)
    with pytest.raises(BadInput, match="Run `weirline graph"):
        graph_file.plan(tmp_path, Selection())


def test_a_graph_that_no_longer_fits_is_never_run(project, warehouse):  # noqa: F811
    models = {"a": "select 1 as id", "b": "select 2 as id", "c": "select * from {{ ref('b') }}"}
    project.models(**models)
    graph(project.folder)
    group = InGroup(other_nodes=("model.p.b", "model.p.c"))

    def first_task(**changed):
        shutil.rmtree(project.folder / "models")
        project.models(**{name: sql for name, sql in (models | changed).items() if sql})
        return run(Job(Command("build", nodes=("model.p.a",)), str(project.folder), group=group))

    for changed, named in [
        ({"c": "select * from {{ ref('a') }}"}, "model.p.c"),
        ({"c": None}, "model.p.c"),
        ({"d": "select 1"}, "model.p.d"),
    ]:
        with pytest.raises(BadInput, match=f"{named}.*Run `weirline graph"):
            first_task(**changed).check()
    assert not warehouse.query("select 1 from pg_tables where schemaname = 'dbt'")
    first_task(a="select 3 as id").check()
    assert warehouse.query("select id from dbt.a") == [(3,)]
