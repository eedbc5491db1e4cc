"""The three ways in, through real Airflow."""

import shutil

from weirline.aws import s3
from weirline.operate import rest

DAGS = """
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG

    from weirline.airflow import LoadOperator, source_asset

    def count(cursor):
        cursor["n"] = cursor.get("n", 0) + 1
        yield cursor

    with DAG("counting", is_paused_upon_creation=False):
        LoadOperator(task_id="load", table="raw_data.counted", fetch=count)

    with DAG("on-orders", schedule=[source_asset("shop-orders")], is_paused_upon_creation=False):
        EmptyOperator(task_id="hear")
"""


def test_a_file_loads_by_hand_and_a_bad_one_is_refused_with_its_line(laptop, tmp_path):
    (path := tmp_path / "Kunden 2026.csv").write_text("Id;Name\n1;Zoë\n1;Al\n", "utf-16")
    load = "load", path, "--table", "crm_files.people", "--key", "id"
    assert laptop.json(*load) == {"files": 1, "rows_added": 1, "rows_replaced": 0}
    path.write_text("id,name\n2,Bo\nx,Cy\n")
    refused = laptop.cli(*load, check=False)
    assert refused.returncode == 2 and "line 3, column id" in refused.stderr
    assert laptop.sql("select * from crm_files.people") == [{"id": 1, "name": "Al"}]


def test_samples_stand_in_for_a_source_and_a_function_keeps_its_cursor(laptop):
    settings = (laptop.root / "weirline.toml").read_text()
    settings += '\n[sources.shop-orders]\nfiles = "s3://acme-raw/orders/*.csv"\nkey = "id"\n'
    try:
        with laptop.changed({"weirline.toml": settings, "dags/counting.py": DAGS}):
            for _ in range(2):
                laptop.run("counting").check()
            laptop.write({"samples/shop-orders/a.csv": "id,total\n1,9.90\n"})
            laptop.sync()
            # This stack follows no schedule, so the run that the asset asks for stays in line.
            assert rest.call("GET", "/dags/on-orders/assets/queuedEvents")["queued_events"]
    finally:
        shutil.rmtree(laptop.root / "samples", ignore_errors=True)
    s3.delete("acme-raw", "orders/a.csv")  # the test of permissions deploys a source there
    assert laptop.sql("select n from raw_data.counted order by n") == [{"n": 1}, {"n": 2}]
    assert laptop.sql("select id, _file from raw_data.shop_orders") == [
        {"id": 1, "_file": "s3://acme-raw/orders/a.csv"}
    ]
