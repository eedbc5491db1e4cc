"""A bare `cdk deploy` finds the Python that has weirline, however that was installed."""

import subprocess

import pytest

from weirline import shipped


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def python(path):
    program(path, '#!/bin/sh\necho "$0 $1"')
    return path


def run(folder, **variables):
    environ = {"PATH": f"{folder}/bin:/usr/bin:/bin", **variables}
    command = ["sh", shipped.path("stacks/python.sh"), "app.py"]
    return subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("place", "launcher"),
    [
        ("pip/bin/python3.11", "#!{}\nimport sys"),
        ("pipx/bin/python", "#!{} -E\nimport sys"),
        ("pip with space/python", "#!/bin/sh\n'''exec' \"{}\" \"$0\" \"$@\"\n' '''"),
        ("pip-long/python", "#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''"),
        ("uv with space/python", "#!/bin/sh\n'''exec' '{}' \"$0\" \"$@\"\n' '''"),
        ("bin/python3", '#!/usr/bin/env bash\nexec pyenv exec "$program" "$@"'),
    ],
)
def test_the_commands_own_python_is_used(tmp_path, place, launcher):
    interpreter = python(tmp_path / place)
    program(tmp_path / "bin/weirline", launcher.format(interpreter))
    python(tmp_path / ".venv/bin/python")
    assert run(tmp_path).stdout == f"{interpreter} app.py\n"


def test_a_variable_comes_first_then_the_projects_own_environment(tmp_path):
    assert "WEIRLINE_PYTHON" in run(tmp_path).stderr
    python(tmp_path / ".venv/bin/python")
    program(tmp_path / ".venv/bin/weirline", "")
    assert run(tmp_path).stdout == ".venv/bin/python app.py\n"
    chosen = python(tmp_path / "chosen")
    assert run(tmp_path, WEIRLINE_PYTHON=str(chosen)).stdout == f"{chosen} app.py\n"
