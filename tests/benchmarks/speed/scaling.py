"""How time and memory grow with the input, and with the number of reruns."""

import json
import subprocess
import time

from running import ENVIRONMENT, PYTEST, minimal, project

# The peak of pytest's own process, which holds the search, over what it held before the test ran.
PEAK = """
import re

def kilobytes(field, pid="self"):
    return int(re.search(field + r":\\s+(\\d+)", open(f"/proc/{pid}/status").read())[1])

def pytest_sessionstart(session):
    session.before = kilobytes("VmRSS")

def pytest_sessionfinish(session):
    open("peak", "w").write(str(kilobytes("VmHWM") - session.before))
"""
ELEMENTS = """
import app, pytest

@pytest.mark.parametrize("ids", [list(range({count}))], ids=["all"])
def test_it(ids):
    app.need(ids, range({count} // 8, {count}, {count} * 3 // 4))  # minimize: keep
"""
DOCUMENT = """
import json, pathlib, pytest

@pytest.mark.parametrize("path", [pathlib.Path(__file__).with_name("orders.json")], ids=["all"])
def test_it(path):
    for order in json.loads(path.read_text()):
        1 / (order.get("count", 1) + 7)
"""
APP = """
def need(values, wanted):
    if all(value in values for value in wanted):
        raise KeyError

def equal(values, wanted=[f"row {n}" for n in range(1300)]):
    if values == wanted:
        raise KeyError

def put(store, key):
    store[key] = True

def check(store):
    if "first" in store and "last" in store:
        raise KeyError
"""
WATCHED = """
import app, os, pytest
from conftest import kilobytes

PYTEST, LOG = os.getpid(), os.open("../log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

@pytest.fixture(scope="session")
def service():
    yield {}

@pytest.fixture
def client(service, tmp_path):
    yield service

@pytest.mark.parametrize("rows", [[f"row {n}" for n in range(1300)]], ids=["all"])
def test_it(rows, client):
    os.write(LOG, b"%d %d\\n" % (kilobytes("VmRSS", PYTEST), kilobytes("VmRSS")))
    app.equal(rows)
"""


def elements(folder, count):
    project(folder, app=APP, test_it=ELEMENTS.format(count=count))


def document(folder, size):
    orders = [
        {"id": n, "customer": f"customer {n % 977}", "count": n % 9, "tags": ["new", "paid"]}
        for n in range(size // 79)
    ]
    orders[len(orders) * 2 // 3]["count"] = -7
    (project(folder, test_it=DOCUMENT) / "orders.json").write_text(json.dumps(orders))


def steps(folder, count):
    keys = [f"key{n}" for n in range(count)]
    keys[count // 8], keys[count * 7 // 8] = "first", "last"
    body = "".join(f"    put(store, {key!r})\n" for key in keys)
    test = f"from app import *\n\ndef test_it():\n    store = {{}}\n{body}    check(store)\n"
    project(folder, app=APP, test_it=test)


def scale(folder):
    for make, size, unit in (
        (elements, 1_000_000, "elements"),
        (document, 10_000_000, "bytes of JSON"),
        (steps, 2000, "steps"),
    ):
        figures = []
        for count in (size // 10, size):
            make(home := project(folder / f"{make.__name__}{count}", conftest=PEAK), count)
            figures.append((minimal(home)[0], int((home / "peak").read_text()) / 1024))
        (seconds, memory), (more_seconds, more_memory) = figures
        yield (
            f"{size // 10:,} to {size:,} {unit}",
            f"{seconds:.1f} to {more_seconds:.1f} s; {memory:.0f} to {more_memory:.0f} MB",
            f"{more_seconds / seconds:.1f} times the time; "
            f"{more_memory / memory:.1f} times the memory",
        )


def memory(folder):
    home = project(folder / "project", app=APP, conftest=PEAK, test_it=WATCHED)
    (folder / "log").touch()  # in the project, it would be put back after each rerun
    command = [*PYTEST, "-pminimize", "--minimize", "--minimize-budget=600"]
    with subprocess.Popen(command, cwd=home, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None and (folder / "log").read_bytes().count(b"\n") <= 20_000:
            time.sleep(0.5)
        run.terminate()
    log = [list(map(int, line.split())) for line in (folder / "log").read_text().splitlines()]
    assert len(log) > 20_000, len(log)
    for column, name in enumerate(("pytest's process", "the runner")):
        early, late = (max(row[column] for row in log[:end]) / 1024 for end in (2000, 20_000))
        measured = f"{early:.0f} to {late:.0f} MB"
        yield f"Peak memory of {name}, 2,000 to 20,000 reruns", measured, f"{late / early - 1:+.0%}"
