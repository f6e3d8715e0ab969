"""How long a user waits for an answer, over what a plain run of the same test takes."""

import shutil
import threading
import time
from functools import partial
from pathlib import Path

from costs import PASSING
from running import PYTEST, minimal, minimize, project, quickest, timed

EXAMPLE = Path(__file__).parents[3] / "docs" / "example"
APP = """
import time

def load(rows):
    if {-1, -2} <= {row["count"] for row in rows}:
        raise LookupError

def load_slowly(rows):
    time.sleep(1)
    if any(row["count"] == -1 for row in rows):
        raise LookupError

def read(text):
    if any(line.startswith("panic: disk") for line in text.splitlines()):
        raise LookupError

def use(things, needed=set(range(7, 600, 6))):
    if needed <= {thing.number for thing in things}:
        raise LookupError
"""
ROWS = """
import app, pytest

ROWS = [{{"id": n, "name": f"item {{n}}", "count": n % 9}} for n in range({count})]
ROWS[{count} // 3]["count"], ROWS[{count} * 3 // 4]["count"] = -1, -2

@pytest.mark.parametrize("rows", [ROWS], ids=["all"])
def test_it(rows):
    app.{function}(rows)
"""
TEXT = """
import app, pytest

LINES = [f"{n:08} worker {n % 17} finished job {n * 7} in {n % 900} ms" for n in range(210_000)]
LINES[140_001] = "panic: disk 3 is full"

@pytest.mark.parametrize("text", ["\\n".join(LINES)], ids=["all"])
def test_it(text):
    app.read(text)
"""
OPAQUE = """
import app, pytest, threading

class Thing:
    def __init__(self, number):
        self.number, self.lock = number, threading.Lock()

@pytest.mark.parametrize("things", [[Thing(n) for n in range(600)]], ids=["all"])
def test_it(things):
    app.use(things)
"""


def rows(folder, count, function="load"):
    return project(folder, app=APP, test_it=ROWS.format(count=count, function=function))


def waits(folder):
    example = shutil.copytree(EXAMPLE, folder / "example")
    for name, home in (
        ("The README's 2,000 rows", example),
        ("50,000 dict rows, two needed", rows(folder / "rows", 50_000)),
    ):
        plain, ours = quickest(
            partial(timed, PYTEST, home), lambda home=home: minimal(home)[0], times=5
        )
        yield f"{name}, over a plain run", f"{ours:.2f} s against {plain:.2f} s", times(ours, plain)


def large(folder):
    for name, home in (
        ("500,000 dict rows", rows(folder / "rows", 500_000)),
        ("10 MB of text", project(folder / "text", app=APP, test_it=TEXT)),
    ):
        with Memory() as memory:
            seconds = minimal(home, "--minimize-budget=60")[0]
        yield name, f"{seconds:.1f} s; {memory.peak / 2**20:,.0f} MB in all processes", ""


def opaque(folder):
    passing = project(folder / "passing", test_it=PASSING.format(body="pass"))
    failing = project(folder / "failing", app=APP, test_it=OPAQUE)

    def each_rerun():
        failure = minimal(failing, "--minimize-only=inputs")[1]
        return failure["seconds"] / failure["reruns"]

    whole, none, ours = quickest(
        partial(timed, PYTEST, passing),
        partial(timed, [*PYTEST, "--collect-only", "-qq"], passing),
        each_rerun,
        times=3,
    )
    plain = (whole - none) / 5000
    measured = f"{ours * 1000:.2f} ms against {plain * 1000:.2f} ms"
    yield "One rerun on 600 opaque objects, over one passing test", measured, times(ours, plain)


def slow(folder):
    seconds, (failure,) = minimize(rows(folder, 2000, "load_slowly"), "--minimize-budget=60")
    measured = f"{failure['status']} after {failure['reruns']} reruns, in {seconds:.0f} s"
    yield "A test of 1 s on 2,000 rows, one needed", measured, ""


def times(ours, plain):
    return f"{ours / plain:.1f} times"


class Memory:
    """The peak of all that this process has started. Pages that several share count once."""

    def __enter__(self):
        self.peak, self._is_over = 0, False
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_over = True
        self._thread.join()

    def _watch(self):
        while not self._is_over:
            self.peak = max(self.peak, sum(map(_held, _descendants("self"))))
            time.sleep(0.25)


def _descendants(pid):
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in _read(file).split():
            yield child
            yield from _descendants(child)


def _held(pid):
    lines = _read(Path(f"/proc/{pid}/smaps_rollup")).splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))


def _read(file):
    try:
        return file.read_text()
    except OSError:  # the process has ended
        return ""
