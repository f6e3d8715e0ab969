"""Timed pytest runs in a scratch project."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time

# Other plugins would only add the same time to both sides. Bytecode is cached, as for any user.
ENVIRONMENT = {
    **{k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHONDONTWRITE"))},
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-pno:cacheprovider"]


def project(folder, **files):
    folder.mkdir(exist_ok=True)
    (folder / "pytest.ini").touch()
    for name, source in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(source))
    return folder


def timed(command, folder, **variables):
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, env=ENVIRONMENT | variables, capture_output=True)
    return time.perf_counter() - began


def minimize(folder, *arguments, **variables):
    """The seconds of the whole pytest run, and its failures. Nothing saved is used again."""
    shutil.rmtree(folder / ".minimize", ignore_errors=True)
    options = ["-pminimize", "--minimize", "--minimize-report=report.json", "--minimize-budget=600"]
    seconds = timed([*PYTEST, *options, *arguments], folder, **variables)
    return seconds, json.loads((folder / "report.json").read_text())["failures"]


def minimal(folder, *arguments, **variables):
    seconds, (failure,) = minimize(folder, *arguments, **variables)
    assert failure["status"] == "minimal", failure["reason"]
    return seconds, failure


def quickest(*runs, times):
    """The least that each took. They take turns, so that a busy spell hits all alike."""
    return list(map(min, zip(*([run() for run in runs] for _ in range(times)), strict=True)))
