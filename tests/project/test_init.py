import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from weirline import config, shipped
from weirline.errors import BadInput
from weirline.project import init


def listing(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def shop(tmp_path):
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "models/orders.sql": "select 1 as id",
        "models/logs/visits.sql": "select 1 as id",
        "target/manifest.json": "{}",
        ".git/HEAD": "",
        ".env": "PASSWORD=x",
    }
    for name, text in files.items():
        (tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop" / name).write_text(text)
    return tmp_path / "shop"


def test_the_starter_is_this_repositorys_own_project_under_the_folders_name(tmp_path):
    root = tmp_path / "new" / "Équipe Data 2"
    assert init.init(root) is None
    assert config.load(root).name == "equipe-data-2"
    for name in ("app.py", "cdk.json", "dags/bitcoin_price.py", "dbt/dbt_project.yml"):
        assert (root / name).read_bytes() == shipped.path(name).read_bytes()
    assert ".github/workflows/weirline.yml" in listing(root)
    ignored = set((root / ".gitignore").read_text().split())
    assert {".weirline/", "dbt/profiles.yml", "dbt/.user.yml"} <= ignored
    assert not [name for name in listing(root) if "__pycache__" in name]


@pytest.mark.slow
def test_a_users_dbt_project_is_copied_without_its_leftovers_and_gets_a_dag(tmp_path, shop):
    root = tmp_path / "p"
    assert init.init(root, shop) == "shop"
    assert listing(root / "dbt") == {
        "dbt_project.yml",
        "models/orders.sql",
        "models/logs/visits.sql",
    }
    assert listing(root / "dags") == {"shop_dag.py", "dbt_docs.py"}
    texts = {name: (root / name).read_text() for name in listing(root)}
    traces = r"(?i)\[quotes|weirline\S*quote|quote-|coin|report\.html"
    assert [name for name, text in texts.items() if re.search(traces, text)] == []
    assert set(config.load(root).env) >= {"dev", "prod"}


def test_a_repository_keeps_its_files_and_its_gitignore(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    (tmp_path / "README.md").write_text("mine")
    init.init(tmp_path)
    assert {"mine", ".weirline/"} <= set((tmp_path / ".gitignore").read_text().split())
    assert (tmp_path / "README.md").read_text() == "mine"


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "app.py").write_text("mine")
    with pytest.raises(BadInput, match=r"already has app\.py"):
        init.init(tmp_path)
    assert listing(tmp_path) == {"app.py"}


@pytest.mark.parametrize("text", [None, "name: [unclosed"])
def test_a_folder_that_is_no_dbt_project_is_refused_and_nothing_is_made(tmp_path, shop, text):
    (shop / "dbt_project.yml").unlink()
    if text:
        (shop / "dbt_project.yml").write_text(text)
    with pytest.raises(BadInput, match=r"dbt_project\.yml") as refusal:
        init.init(tmp_path / "p", shop)
    assert str(shop) in str(refusal.value)
    assert not (tmp_path / "p").exists()


@given(st.text(st.characters(exclude_characters="\0", codec="utf-8"), max_size=60))
def test_any_folder_gives_a_name_that_the_settings_accept(folder):
    name = init.name_for(Path("/nowhere", folder))
    assert config.Config.model_validate({"name": name}).name == name
