"""What the plugin costs, and what more runners gain."""

import re
import subprocess
import sys
from functools import partial

from running import ENVIRONMENT, PYTEST, minimal, project, quickest, timed

PASSING = """
import time, pytest

@pytest.mark.parametrize("n", range(5000))
def test_it(n):
    {body}
"""
MILLISECOND = "end = time.perf_counter() + 0.001\n    while time.perf_counter() < end: pass"
SCATTERED = """
import time

def check(rows, needed=set(range(7, {count}, {gap}))):
    {work}
    if needed <= set(rows):
        raise LookupError
"""
CALLER = """
import app, pytest

@pytest.mark.parametrize("rows", [list(range({count}))], ids=["all"])
def test_it(rows):
    app.check(rows)
"""


def scattered(folder, count, gap, work=""):
    app = SCATTERED.format(count=count, gap=gap, work=work)
    return project(folder, app=app, test_it=CALLER.format(count=count))


def overhead(folder):
    for name, body, flags in (
        ("Installed but off, 5,000 trivial tests", "pass", []),
        ("`--minimize`, 5,000 passing tests of 1 ms", MILLISECOND, ["--minimize"]),
    ):
        project(folder, test_it=PASSING.format(body=body))
        plain, ours = quickest(
            partial(timed, PYTEST, folder),
            partial(timed, [*PYTEST, "-pminimize", *flags], folder),
            times=9,
        )
        yield name, f"{ours:.2f} s against {plain:.2f} s", f"{ours / plain - 1:+.1%}"
    yield "Import, on top of pytest", f"{quickest(import_seconds, times=9)[0] * 1000:.1f} ms", ""


def import_seconds():
    command = [sys.executable, "-Ximporttime", "-c", "import pytest, pytest_minimize.plugin"]
    log = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True).stderr
    return int(re.search(r"(\d+) \| pytest_minimize.plugin", log)[1]) / 1e6


def rerun(folder):
    """All the time of a reduction, over its reruns, against what one more test adds to a run."""
    passing = project(folder / "passing", test_it=PASSING.format(body="pass"))
    failing = scattered(folder / "failing", 400, 2)

    def each_rerun():
        failure = minimal(failing, "--minimize-only=inputs")[1]
        return failure["seconds"] / failure["reruns"]

    whole, none, ours = quickest(
        partial(timed, PYTEST, passing),
        partial(timed, [*PYTEST, "--collect-only", "-qq"], passing),
        each_rerun,
        times=5,
    )
    plain = (whole - none) / 5000
    measured = f"{ours * 1000:.2f} ms against {plain * 1000:.2f} ms"
    yield "One rerun, against one passing test", measured, f"{ours / plain:.1f} times"


def jobs(folder):
    for name, work, count in (
        ("A test that waits, 8 jobs against 1", "time.sleep(0.15)", 8),
        ("A CPU-bound test, 2 jobs against 1", "sum(range(4_000_000))", 2),
    ):
        scattered(folder, 600, 50, work)
        one, many = (
            minimal(folder, "--minimize-only=inputs", f"--minimize-jobs={n}")[0] for n in (1, count)
        )
        yield name, f"{many:.1f} s against {one:.1f} s", f"{one / many:.1f} times faster"
