"""A source is files or a database, and takes only the keys of its kind."""

import pytest

from weirline import config
from weirline.errors import BadInput
from weirline.project import dag_file

APP = 'name = "shop"\n[sources.my-app]\nconnection = "app"\n'


def loaded(folder, text):
    (folder / config.FILE).write_text(text)
    return config.load(folder)


def test_a_database_has_its_defaults_and_each_environments_overrides(tmp_path):
    given = 'tables = "users"\n[env.prod.sources.my-app]\nschema = "Live"\nkeep_deleted = true'
    settings = loaded(tmp_path, APP + given)
    here, there = (settings.databases_in(env)["my-app"] for env in ("local", "prod"))
    assert (here.schema_name, here.keep_deleted) == ("raw_my_app", False)
    assert (there.schema_name, there.keep_deleted, there.tables) == ("live", True, ("users",))
    assert settings.sources_in("prod") == {}
    assert [feed.dag for feed in settings.feeds("prod")] == ["load-my-app"]


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ('files = "s3://acme-raw/"', "either files"),
        ('key = "id"', "key cannot be set for a database"),
        ('exclude = "password"', 'with its table, as "users.email"'),
        ('schema = "dbt"', "dbt's schema"),
        ('schema = "weirline_candidates_dbt"', "other than weirline's"),
        ("port = 5433", "port is for security_group"),
        ('[sources.b]\nconnection = "b"\nschema = "raw_my_app"', "its own schema"),
        ('[sources.b]\nconnection = "postgres://u:secret@h/d"', "weirline secret NAME"),
        ('[sources.b]\nfiles = "s3://acme-raw/"\nschema = "x"', "schema cannot be set for files"),
        ('[sources.b]\nfiles = "s3://acme-raw/"\nkey = "a"\nexclude = "A"', "Hash it instead"),
        ('[env.prod.sources.my-app]\nkey = "id"', "env.prod.sources.my-app: key cannot"),
    ],
)
def test_a_mistake_is_named(tmp_path, more, said):
    with pytest.raises(BadInput, match=said) as refusal:
        loaded(tmp_path, APP + more)
    assert "u:secret" not in str(refusal.value)


def test_a_written_dag_runs_after_any_source_and_can_go_back_to_a_schedule(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    loaded(tmp_path, APP + '[sources.b]\nfiles = "s3://acme-raw/"')
    (tmp_path / "dbt").mkdir()
    (tmp_path / "dbt/dbt_project.yml").write_text("name: shop")
    path, _ = dag_file.write(tmp_path, "loads")
    made = {}
    exec(path.read_text().replace("DbtTaskGroup(", "dict(").replace("\n):", "\n) as dag:"), made)
    either = made["dag"].timetable.asset_condition
    assert type(either).__name__ == "AssetAny"
    assert [asset.name for asset in either.objects] == ["sources/my-app", "sources/b"]
    with pytest.raises(BadInput, match="Did you mean my-app"):
        dag_file.write(tmp_path, "loads", after=["myapp"])
    assert "Asset" not in dag_file.write(tmp_path, "@daily")[0].read_text()
