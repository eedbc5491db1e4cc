import re
from pathlib import Path

from click.testing import CliRunner

from weirline.cli.main import weirline


def test_a_project_gets_a_whole_build_folder_with_its_own_packages_and_nothing_else(
    tmp_path, monkeypatch
):
    settings = 'name = "shop"\n[env.prod.airflow]\ndbt_requirements = ["left-pad==1.0"]'
    (tmp_path / "weirline.toml").write_text(settings)
    monkeypatch.chdir(tmp_path)

    folder = Path(CliRunner().invoke(weirline, ["image", "--env", "prod"]).stdout.strip())

    dockerfile = (folder / "Dockerfile").read_text()
    copied = re.findall(r"(?m)^COPY (\S+)", dockerfile)
    assert {path.name for path in folder.iterdir()} == {"Dockerfile", *copied}
    pins = (folder / "requirements.txt").read_text().splitlines()
    assert all("==" in pin for pin in pins)
    assert {"dbt-redshift", "cryptography", "left-pad"} <= {pin.split("==")[0] for pin in pins}
    assert int(re.findall(r"(?m)^USER (.*)", dockerfile)[-1]) > 0
