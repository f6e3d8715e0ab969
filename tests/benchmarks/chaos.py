"""Over 1,000 reruns, some of which hang, crash or exit at random.

    python tests/benchmarks/chaos.py [fork|spawn]

It checks the answer, pytest's own results, and that no process, descriptor or folder is left.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import junit_outcomes, processes_in_session

NEEDED = list(range(7, 4000, 40))
TEST = f"""
import ctypes, os, random, subprocess, sys, time
import pytest

# Outside the project, or it would be put back after each rerun.
log = os.open("../mishaps", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def sleep():
    time.sleep(600)

def ignore_the_alarm():
    while True:
        try:
            sleep()
        except BaseException:
            pass

MISHAPS = dict(
    hang=sleep, silence=ignore_the_alarm, segfault=lambda: ctypes.string_at(0), abort=os.abort,
    os_exit=lambda: os._exit(0), sys_exit=sys.exit, pytest_exit=lambda: pytest.exit("no"),
)

@pytest.fixture(scope="session")
def helper():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()

@pytest.mark.parametrize("rows", [[f"{{n}}" for n in range(4000)]], ids=["big"])
def test_rows(rows, helper, tmp_path):
    if {{str(n) for n in {NEEDED}}} <= set(rows):
        raise LookupError
    dice = random.Random(repr(rows))
    if dice.random() < 0.04:
        name = dice.choice(sorted(MISHAPS))
        os.write(log, name.encode() + b" ")
        MISHAPS[name]()

def test_after():
    pass
"""
CONFTEST = """
import json, os, pytest

def count():
    return len(os.listdir("/dev/fd"))

def pytest_collection_finish(session):
    session.descriptors = count()

@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session):
    if session.config.getoption("minimize"):
        extra = count() - session.descriptors
        with open("descriptors.json", "w") as file:
            json.dump(extra, file)
"""


def main(isolation):
    with tempfile.TemporaryDirectory() as home:
        project, temp = Path(home, "project"), Path(home, "temp")
        project.mkdir()
        temp.mkdir()
        (project / "test_chaos.py").write_text(TEST)
        (project / "conftest.py").write_text(CONFTEST)
        flags = ["--minimize-budget=900", f"--minimize-isolation={isolation}"]
        flags.append("--minimize-only=inputs")  # or the mishaps would go as unreached steps
        files = ["--minimize-report=report.json", "--junitxml=junit.xml"]
        process = subprocess.Popen(
            [sys.executable, "-m", "pytest", "-q", "--tb=no", "--minimize", *flags, *files],
            cwd=project,
            env=os.environ | {"TMPDIR": str(temp)},
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        code = process.wait()
        time.sleep(1)
        (result,) = json.loads((project / "report.json").read_text())["failures"]
        (replay,) = project.glob(".minimize/*.json")
        rows = json.loads(replay.read_text())["inputs"]["rows"]["value"]["items"]
        outcomes = [("test_rows[big]", ["failure"]), ("test_after", [])]
        checks = {
            "right answer": (result["status"], rows) == ("minimal", [str(n) for n in NEEDED]),
            "at least 1,000 reruns": result["reruns"] >= 1000,
            "pytest's results intact": (code, junit_outcomes(project / "junit.xml"))
            == (1, outcomes),
            "no process left": not processes_in_session(process.pid),
            "no descriptor left": json.loads((project / "descriptors.json").read_text()) == 0,
            "no folder left": all(p.name.startswith("pytest-of-") for p in temp.iterdir()),
        }
        mishaps = Counter(Path(home, "mishaps").read_text().split())
        checks["at least 20 mishaps"] = mishaps.total() >= 20
    print(f"{result['reruns']:,} reruns in {result['seconds']:.0f} s; mishaps: {dict(mishaps)}")
    for name, held in checks.items():
        print(f"{'ok  ' if held else 'FAIL'} {name}")
    return not all(checks.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if sys.argv[1:] else "fork"))
