"""Projects that earlier releases made, deployed and filled, each on a laptop stack of its own."""

import json
from pathlib import Path

import boto3
import psycopg
import pytest

from tests.fixtures.laptop import Laptop, weirline
from weirline import files
from weirline.aws import s3

pytestmark = pytest.mark.slow

QUOTES = "select coin_id, price::text, last_updated::text from public.quote"
EXAMPLE = Path(__file__).parents[2] / "docs/guides/example"
PAYMENTS = "select payment_id, amount::text from raw_data.payments order by 1"
REVENUE = "select revenue::text from {}.daily_revenue order by paid_on"
MARTS = """
from airflow.sdk import DAG
from weirline.airflow import DbtTaskGroup

with DAG("packaged"):
    DbtTaskGroup(select="package:shared")
"""


@pytest.fixture
def shop(released, tmp_path):
    released("init", "shop", cwd=tmp_path)
    yield Laptop(tmp_path / "shop")
    weirline("down", "--wipe", cwd=tmp_path / "shop")


@pytest.fixture
def own_project(second_release, tmp_path):
    second_release("init", "shop", "--dbt-project", EXAMPLE / "analytics", cwd=tmp_path)
    yield Laptop(tmp_path / "shop")
    weirline("down", "--wipe", cwd=tmp_path / "shop")


def kept_ids(shop):
    template = json.loads((shop.folder / "cdk.out/shop-local.template.json").read_text())
    kinds = ("::Bucket", "::Namespace", "::Workgroup", "::Environment")
    return {id for id, each in template["Resources"].items() if each["Type"].endswith(kinds)}


def stored(shop):
    with shop.attached():
        bucket = shop.deployment.bucket
        keys = [
            item["Key"] for top in ("landing/", "releases/") for item in s3.listing(bucket, top)
        ]
        return {key: s3.get(bucket, key)[0] for key in keys if key != "releases/copied.json"}


def test_it_works_after_an_upgrade_with_all_that_it_stored(released, shop):
    shop.write(
        {
            "dags/packaged.py": MARTS,
            "dbt/packages.yml": "packages: [{local: ../shared}]",
            "shared/dbt_project.yml": "name: shared",
            "shared/models/answer.sql": "select 1 as id",
        }
    )
    stack = shop.root / "stacks/stack.py"
    stack.write_text(stack.read_text() + "\n# The team's own.\n")
    released("up", cwd=shop.root)
    released("run", "bitcoin-price", cwd=shop.root)
    (first,) = json.loads(released("releases", "--json", cwd=shop.root))
    quotes = json.loads(released("sql", QUOTES, "--json", cwd=shop.root))
    ids, objects, dags = kept_ids(shop), stored(shop), files.digest(files.walk(shop.root / "dags"))
    assert (len(ids), len(quotes)) == (4, 1)
    with shop.attached():
        arn = shop.deployment.warehouse.reader_secret_arn
        held = json.loads(
            boto3.client("secretsmanager").get_secret_value(SecretId=arn)["SecretString"]
        )

    assert "Run `weirline upgrade`" in shop.cli("up", check=False).stderr
    assert "+# The team's own." in shop.cli("upgrade").stdout
    assert "Run `weirline up`" in shop.cli("sync", check=False).stderr
    shop.write({"shared/models/answer.sql": "select 2 as id"})
    assert "set-aside/" in shop.cli("up").stderr
    shop = Laptop(shop.root)

    assert (kept_ids(shop), files.digest(files.walk(shop.root / "dags"))) == (ids, dags)
    assert shop.json("sql", QUOTES) == quotes
    login = shop.json("connect")
    assert (login["user"], login["password"]) == (held["username"], held["password"])
    with psycopg.connect(dbname=login.pop("database"), **login) as dashboard:
        assert dashboard.execute("select symbol from dbt.quote").fetchall() == [("BTC",)]
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            dashboard.execute(QUOTES)
    # The DAG files and the graph of the first release are still there, beside the new ones.
    assert objects.items() <= stored(shop).items()
    for dag in ("bitcoin-price", "quote-marts"):
        shop.run(dag).check()
    assert quotes[0] in shop.json("sql", QUOTES)
    assert shop.sql("select symbol from dbt.dim_coin") == [{"symbol": "BTC"}]

    assert shop.json("rollback") == {"release": first["release"]}
    run = shop.run("packaged")
    run.check()
    assert "dbt.shared.answer" in run.tasks
    assert shop.sql("select id from dbt.answer") == [{"id": 1}]


def test_a_project_of_the_second_release_goes_on_to_the_guides(second_release, own_project):
    def old(*words):
        return second_release(*words, cwd=own_project.root)

    def revenue(schema):
        return [row["revenue"] for row in shop.json("sql", REVENUE.format(schema))]

    into = "--table", "raw_data.payments", "--key", "payment_id"
    old("up")
    old("load", EXAMPLE / "payments-01.csv", *into)
    old("run", "revenue")
    old("dbt", "--schema", "draft", "--", "build")
    payments = json.loads(old("sql", PAYMENTS, "--json"))
    (built,) = json.loads(old("history", "daily_revenue", "--json"))
    ids, objects = kept_ids(own_project), stored(own_project)

    own_project.cli("upgrade")
    own_project.cli("up")
    shop = Laptop(own_project.root)
    assert kept_ids(shop) == ids
    assert objects.items() <= stored(shop).items()
    assert (shop.json("sql", PAYMENTS), revenue("dbt")) == (payments, ["80.50"])
    assert built["run"] in [each["run"] for each in shop.json("history", "daily_revenue")]

    second_file = "load", str(EXAMPLE / "payments-02.csv"), *into, "--footer-rows", "1"
    shop.cli(*second_file)
    shop.run("revenue").check()
    assert revenue("dbt") == ["77.50", "70.00"]

    model = shop.root / "dbt/models/daily_revenue.sql"
    model.write_text(model.read_text().replace("group by", "where method <> 'voucher' group by"))
    assert "62.5" in shop.cli("dbt", "--", "show", "--select", "daily_revenue").stdout
    shop.cli("sql", "--admin", "drop schema draft cascade")  # The changelog has this step.
    shop.cli("dbt", "--schema", "draft", "--", "build", "--select", "daily_revenue+")
    assert (revenue("draft"), revenue("dbt")) == (["62.50", "60.00"], ["77.50", "70.00"])
    assert "Changed in payments (2), revenue (2)" in shop.cli("preview").stdout
    assert shop.json("lineage", "daily_revenue.revenue")["sources"] == ["raw_data.payments.amount"]

    shop.cli("undo", "raw_data.payments", "--yes")
    assert shop.json("sql", PAYMENTS) == payments
