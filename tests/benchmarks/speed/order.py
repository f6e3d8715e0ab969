"""Finding a polluter, beside detect-test-pollution."""

import subprocess
import sys
import time

from running import ENVIRONMENT, PYTEST, minimal, project, timed

SUITE = """
import pytest

SETTINGS = {{}}

@pytest.mark.parametrize("n", range({count}))
def test_feature(n):
    if n == {count} // 3:
        SETTINGS["debug"] = True

def test_victim():
    assert not SETTINGS
"""


def order(folder):
    packages = folder / "packages"
    subprocess.run([sys.executable, "-m", "venv", folder / "pip"], check=True)
    install = [folder / "pip/bin/pip", "install", "-q", "--no-deps", "--target", packages]
    subprocess.run([*install, "detect-test-pollution"], check=True, capture_output=True)
    for count in (1000, 10_000):
        home = project(folder / str(count), test_it=SUITE.format(count=count))
        seconds, failure = minimal(home, "--minimize-budget=60")
        assert failure["after"] == [f"test_it.py::test_feature[{count // 3}]"]
        ours = seconds - timed(PYTEST, home)
        peer = [sys.executable, packages / "bin/detect-test-pollution", "--tests", "test_it.py"]
        peer += ["--failing-test", "test_it.py::test_victim"]
        began, variables = time.perf_counter(), ENVIRONMENT | {"PYTHONPATH": str(packages)}
        output = subprocess.check_output(peer, cwd=home, env=variables, text=True)
        theirs = time.perf_counter() - began
        assert f"the polluting test is: {failure['after'][0]}" in output, output
        yield (
            f"One polluter among {count:,} tests, against detect-test-pollution",
            f"{ours:.1f} s against {theirs:.1f} s",
            f"{theirs / ours:.1f} times faster",
        )
        spawned = minimal(home, "--minimize-budget=60", "--minimize-isolation=spawn")[0]
        measured = f"{spawned:.1f} s against {seconds:.1f} s"
        yield "The same with spawn, over fork", measured, f"{spawned / seconds:.1f} times"
