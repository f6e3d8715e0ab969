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


def test_readmes_example_shrinks(requirement, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    installing = run(scripts / "pip", "install", requirement, folder=tmp_path)
    assert installing.returncode == 0, installing.stderr
    shutil.copytree(ROOT / "docs" / "example", tmp_path / "docs" / "example")

    output = run(
        scripts / "pytest", "docs/example", "--minimize", "-Werror", folder=tmp_path
    ).stdout

    assert "december: 2,000 -> 1 item" in output
    assert "source='D18', target='D18')]" in output
    command = shlex.split(re.search(r"^  (pytest .*)", output, re.MULTILINE)[1])
    assert " 1 failed" in run(scripts / command[0], *command[1:], folder=tmp_path).stdout
