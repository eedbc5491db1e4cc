"""What a job stores, and the selectors that compare with it."""

import gzip
import itertools
import json

import pytest

from tests.fixtures.dbt import GATED, until
from weirline.aws import s3
from weirline.dbt.job import Attempt
from weirline.history import page
from weirline.history.reader import Reader
from weirline.history.run_report import RunReport
from weirline.warehouse import data_api

pytestmark = pytest.mark.slow


@pytest.fixture
def run(project, warehouse):
    numbers = itertools.count(1)

    def again(start=False, **command):
        attempt = Attempt("shop", f"run{next(numbers)}", "2027-01-01T00:00:00+00:00", "dbt")
        return (project.start if start else project.run)(job={"attempt": attempt}, **command)

    return again


def entries(warehouse, run_id):
    reader = Reader(warehouse.bucket)
    (run,) = reader.runs(run_id)
    return {entry.node.name: entry for entry in reader.with_sql(run.entries)}


def names(result):
    return {id.split(".")[2] for id in result.nodes}


def test_a_failed_run_is_stored_with_dbt_s_artifacts_and_no_secret(project, warehouse, run):
    secret = "hunter2'\\é pass"
    written = "{{ var('key') | replace('\\\\', '\\\\\\\\') | replace(\"'\", \"''\") }}"
    project.models(
        passing="{{ config(materialized='ephemeral') }} select * from {{ ref('base') }}",
        base="{{ config(meta={'k': var('key')}) }} select 1 as id union all select 1",
        keyed=f"select id from {{{{ ref('passing') }}}} where '{written}' <> ''",
        broken=f"select '{written}'::int as id",
    )
    project.write({"tests/single.sql": "select id from {{ ref('keyed') }}"})
    result = run(vars={"key": secret}, env={"DBT_ENV_SECRET_KEY": secret})
    assert (result.ok, result.error) == (False, None)
    assert "could not be stored" not in project.log

    found = entries(warehouse, "run1")
    states = {name: (each.node.state, each.node.rows) for name, each in found.items()}
    assert states == {
        "base": ("success", 2),
        "keyed": ("success", 2),
        "broken": ("error", None),
        "single": ("fail", None),
    }
    assert found["keyed"].node.parents == ("model.p.base",)
    record = found["base"].record
    own = {each["unique_id"]: each for each in record.artifacts["run_results.json"]["results"]}
    assert found["base"].node.seconds == round(own["model.p.base"]["execution_time"], 3)
    assert "model.p.keyed" in Reader(warehouse.bucket).read(record.manifest)["nodes"]
    assert (
        data_api.query(warehouse.deployment.warehouse, found["single"].node.sql) == [{"id": 1}] * 2
    )

    bodies = [s3.get(warehouse.bucket, key)[0] for key in s3.keys(warehouse.bucket, "")]
    texts = [gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body for body in bodies]
    reader = Reader(warehouse.bucket)
    shown = page.page(RunReport.of(reader, *reader.runs("run1")))
    assert b"hunter2" not in b"".join(texts) + shown.encode()


def test_a_node_waits_for_those_behind_a_model_that_is_not_selected(project, warehouse, run):
    project.models(a="select 1 as id", b="select * from {{ ref('a') }}")
    project.models(c="select * from {{ ref('b') }}")
    run().check()
    run(exclude=["b"]).check()
    assert "model.p.a" in entries(warehouse, "run2")["c"].node.parents


def test_a_killed_dbt_is_stored_as_far_as_it_got(project, warehouse, run, gate):
    project.models(first="select 1 as id", slow=GATED + ", {{ ref('first') }} as f (x)")
    running = run(start=True)
    until(gate.waiting)
    project.jobs()[0].kill()
    running.result()
    found = entries(warehouse, "run1")
    assert (found["first"].node.state, found["slow"].node.state) == ("success", "error")
    assert "died" in found["slow"].record.error


def test_state_and_result_compare_with_the_task_s_own_past(project, warehouse, run):
    project.models(a="select 1 as id", b="select * from {{ ref('a') }}", c="select 3 as id")
    changed = {"select": ("state:modified+",), "flags": ("--defer",)}
    assert names(run(**changed)) == {"a", "b", "c"}
    assert "no earlier green run. Everything is selected" in project.log
    shared = set(s3.keys(warehouse.bucket, "history-shared/"))
    assert names(run(**changed).check()) == set()
    assert set(s3.keys(warehouse.bucket, "history-shared/")) == shared

    project.models(a="select 2 as id", b="select 1 / 0 as id from {{ ref('a') }}")
    assert names(run(**changed)) == {"a", "b"}
    assert names(run(select=("result:error",))) == {"b"}
    # Back to the code of the last green run, but `a` holds what the other code built.
    project.models(a="select 1 as id", b="select * from {{ ref('a') }}")
    assert names(run(**changed).check()) == {"a", "b"}

    s3.delete(warehouse.bucket, next(s3.keys(warehouse.bucket, "history/runs/run5/")))
    assert names(run(**changed)) == {"a", "b", "c"}


def test_source_status_needs_no_task_of_its_own(project, warehouse, run):
    fresh = {
        "loaded_at_field": "loaded",
        "freshness": {"warn_after": {"count": 1, "period": "day"}},
    }
    tables = [{"name": name, "config": fresh} for name in "xy"]
    project.write({"models/s.yml": json.dumps({"sources": [{"name": "public", "tables": tables}]})})
    for name in "xy":
        warehouse.query(f"create table public.{name} as select '2026-01-01'::timestamp as loaded")
        project.models(**{f"of_{name}": f"select * from {{{{ source('public', '{name}') }}}}"})
    fresher = {"select": ("source_status:fresher+",)}
    assert names(run(**fresher)) == {"of_x", "of_y"}
    warehouse.query("insert into public.y values ('2026-01-02')")
    assert names(run(**fresher)) == {"of_y"}
    assert names(run(**fresher).check()) == set()


def test_history_that_cannot_be_written_fails_nothing_and_is_no_proof(
    project, warehouse, run, refusing
):
    project.models(a="select 1 as id", b="select 2 as id")
    run().check()
    project.models(a="select 5 as id")
    run(env={"AWS_ENDPOINT_URL_S3": refusing(f"{warehouse.bucket}/history")}).check()
    assert "history could not be stored" in project.log
    project.models(a="select 1 as id")
    assert names(run(select=("state:modified",))) == {"a", "b"}


@pytest.fixture
def refusing(moto_url):
    """An S3 that denies writes to some keys, and passes all else on."""
    import threading

    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    servers = []

    def start(part):
        moto = DomainDispatcherApplication(create_backend_app)

        def app(environ, respond):
            if environ["REQUEST_METHOD"] == "PUT" and part in environ["PATH_INFO"]:
                environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
                respond("403 Forbidden", [])
                return [b"<Error><Code>AccessDenied</Code></Error>"]
            return moto(environ, respond)

        servers.append(make_server("127.0.0.1", 0, app, threaded=True))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].port}"

    yield start
    for server in servers:
        server.shutdown()
