"""Each way of installing runs the README's example, in a clean environment elsewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHON"))}


def run(*command, folder):
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The wheel is built from the sdist, so it lacks whatever the sdist lacks."""
    folder = tmp_path_factory.mktemp("dist")
    done = run(sys.executable, "-m", "build", f"--outdir={folder}", ROOT, folder=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


@pytest.fixture(params=["wheel", "sdist", "git"])
def requirement(request):
    if request.param != "git":
        pattern = "*.whl" if request.param == "wheel" else "*.tar.gz"
        (file,) = request.getfixturevalue("built").glob(pattern)
        return file
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


def test_example_shrinks_as_the_readme_shows(requirement, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    installing = run(scripts / "pip", "install", requirement, folder=tmp_path)
    assert installing.returncode == 0, installing.stderr
    shutil.copytree(ROOT / "docs" / "example", tmp_path / "docs" / "example")

    output = run(
        scripts / "pytest", "docs/example", "--minimize", "-Werror", folder=tmp_path
    ).stdout

    shown = re.search(r"```text\n.*?\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    for line in shown.splitlines():
        assert line.partition(" reruns in ")[0].rstrip("0123456789") in output
    command = shlex.split(shown.splitlines()[-1])
    assert " 1 failed" in run(scripts / command[0], *command[1:], folder=tmp_path).stdout
