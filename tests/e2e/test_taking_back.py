"""A bad load and a bad model, taken back from the command line."""

import json

FILES = {
    "dags/tested.py": """
        from airflow.sdk import DAG

        from weirline.airflow import DbtTaskGroup

        with DAG("tested_first", is_paused_upon_creation=False):
            DbtTaskGroup(select="path:models/back", test_first=True)
    """,
    "dbt/models/back/all.yml": """
        sources: [{name: back, schema: raw_data, tables: [{name: tb_in}]}]
        models: [{name: tb_people, columns: [{name: id, data_tests: [unique]}]}]
    """,
    "dbt/models/back/tb_people.sql": "{{ config(materialized='table') }} "
    "select id, n from {{ source('back', 'tb_in') }}",
    "dbt/models/back/tb_log.sql": "{{ config(materialized='incremental', unique_key='id') }} "
    "select distinct id from {{ source('back', 'tb_in') }}",
    "dbt/models/back/tb_total.sql": "{{ config(materialized='table') }} "
    "select sum(n) as n from {{ ref('tb_people') }}",
    "dbt/models/back/tb_spare.sql": "{{ config(materialized='table') }} select 1 as id",
}


def test_a_bad_load_is_held_back_and_undone_and_a_bad_model_is_restored(laptop, tmp_path):
    def load(text):
        (file := tmp_path / "people.csv").write_text(text)
        laptop.cli("load", file, "--table", "raw_data.tb_in")

    def people():
        return [tuple(row.values()) for row in laptop.sql("select * from dbt.tb_people order by 1")]

    with laptop.changed(FILES):
        load("id,n\n1,10\n2,20")
        first = laptop.run("tested_first").check()
        load("id,n\n2,21\n3,30")
        red = laptop.run("tested_first")
        assert red.tasks["dbt.tb_people"] == "failed" and people() == [(1, 10), (2, 20)]
        assert "tb_people is held back. Readers keep the copy of" in red.log("dbt.tb_people")
        assert (
            "tb_total is held back. Readers keep"
            in laptop.cli("history", "--run", red.run_id).stdout
        )
        sql = laptop.cli("history", "unique_tb_people_id", "--sql").stdout
        assert laptop.json("sql", sql) == [{"unique_field": 2, "n_records": 2}]

        assert [row["load"] for row in laptop.json("history", "raw_data.tb_in")] == [2, 1]
        undone = laptop.cli("undo", "raw_data.tb_in", "--json")
        assert json.loads(undone.stdout) == {"load": 2, "rows": 2}
        assert f"`weirline restore tb_log --run {first.run_id}`" in undone.stderr
        assert "--full-refresh --select source:back.tb_in+`" in undone.stderr
        mended = laptop.json("restore", "tb_log", "--run", first.run_id)
        assert mended == [{"node": "tb_log", "run": first.run_id, "rows": 2}]

        bad = FILES["dbt/models/back/tb_people.sql"].replace("id, n", "id, 0 as n")
        laptop.write({"dbt/models/back/tb_people.sql": bad, "dbt/models/back/tb_spare.sql": None})
        assert "No model builds" in laptop.cli("sync").stderr
        laptop.run("tested_first").check()
        assert people() == [(1, 0), (2, 0)]
        assert (
            "Out of date until the next run: tb_total" in laptop.cli("restore", "tb_people").stderr
        )
        assert people() == [(1, 10), (2, 20)]
        assert laptop.json("history", "tb_people")[0]["reason"].startswith("Restored to what")
        assert laptop.cli("restore", "quote", check=False).returncode == 2

        assert "dbt.tb_spare" in [row["relation"] for row in laptop.json("orphans")]
        dropped = {row["relation"]: row["dropped"] for row in laptop.json("orphans", "--drop")}
        assert dropped["dbt.tb_spare"]
        assert laptop.sql("select 1 from pg_class where relname like 'tb_spare%'") == []
