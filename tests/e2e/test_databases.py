"""A team's database, copied, cleaned and read by dbt, from the command line."""

import json

from tests.copies.site import holding
from tests.fixtures.databases import ENCODED

SOURCE = '\n[sources.app]\nconnection = "app"\nschedule = "0 0 1 1 *"\n'
HIDDEN = 'exclude = ["users.password"]\nhash = ["users.email"]\n'
FILES = {
    "dags/mirrored.py": """
        from airflow.sdk import DAG

        from weirline.airflow import DbtBuildOperator

        with DAG("mirrored", is_paused_upon_creation=False):
            DbtBuildOperator(task_id="dbt", select="source:app+", test_first=True)
    """,
    "dbt/models/app_users.sql": "{{ config(materialized='incremental', unique_key='id') }} "
    "select id, name from {{ source('app', 'users') }}",
}


def test_a_database_is_copied_and_a_person_is_forgotten(laptop, postgres_server):
    (source := postgres_server.new_database()).run(
        "create table users (id int primary key, name text, email text, password text)",
        "insert into users values (1, 'Ada-planted', 'a@planted', 'pw-planted'), (2, 'Bo', '', '')",
    )
    settings = (laptop.root / "weirline.toml").read_text() + SOURCE
    laptop.cli("secret", "app", "--connection", feed=source.url)
    with laptop.changed({"weirline.toml": settings}):
        assert laptop.run("load-app").check().result("load")["rows_added"] == 2
        laptop.cli("sources", "app", "--output", "dbt/models/app.yml")
        laptop.write(FILES | {"weirline.toml": settings + HIDDEN})
        laptop.sync()
        assert "Deleted the old versions" in laptop.cli("run", "load-app").stderr
        laptop.run("mirrored").check()
        twins = "select 1 from pg_tables where tablename = 'app_users' and schemaname <> 'dbt'"
        assert laptop.sql(twins)

        done = laptop.cli("forget", "raw_app.users", "--where", "email=a@planted", "--json")
        assert json.loads(done.stdout) == {"rows": 1, "files": 1}
        assert "--full-refresh --select app_users`" in done.stderr and not laptop.sql(twins)
        assert laptop.sql("select id, name from raw_app.users") == [{"id": 2, "name": "Bo"}]

        checks = {each["check"]: each for each in laptop.json("status", check=False)}
        assert checks["source app"]["detail"].endswith("over TLS, and can read 1 table.")
        assert "personal data" not in checks
    hidden = ("@planted", "-planted", ENCODED)
    assert (
        holding(
            laptop.deployment.bucket,
            *hidden,
            under=("landing/copies", "landing/tables/raw_app", "staging/", "history/"),
        )
        == []
    )
    logs = [*(laptop.folder / "airflow/logs").rglob("*.log"), *(laptop.folder / "logs").iterdir()]
    assert [log for log in logs if any(each.encode() in log.read_bytes() for each in hidden)] == []
