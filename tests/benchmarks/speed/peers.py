"""Time to an answer on three failures, beside reducers that start pytest for every candidate."""

import contextlib
import json
import os
import random
import shlex
import signal
import subprocess
import time

from inputs import textbook_ddmin
from running import ENVIRONMENT, PYTEST, minimal, project

TEST = """
import os, pathlib, pytest
from app import load

@pytest.mark.parametrize("path", [pathlib.Path(os.environ["DATA"])], ids=["data"])
def test_load(path):
    load(path.read_text())
"""
PAYMENTS = """
import csv, io

def load(text):
    totals = {}
    for row in csv.DictReader(io.StringIO(text)):
        if row["currency"] == "JPY" and "." in row["amount"]:
            raise OverflowError("yen have no minor unit")
        totals[row["currency"]] = row["amount"]
"""
SERVICES = """
import json

def load(text):
    for service in json.loads(text)["services"]:
        check = service.get("health", {})
        if check.get("retries") == 0 and "path" in check:
            raise OverflowError("no attempts to spread the interval over")
"""
LOG = """
def load(text):
    open_sessions = set()
    for line in text.splitlines():
        *_, action, session = line.split()
        if action == "login":
            open_sessions.add(session)
        elif action == "renew" and session in open_sessions:
            raise OverflowError("a session was renewed in place")
"""


def payments(dice):
    rows = [
        f"{n},2026-{n % 12 + 1:02}-{n % 28 + 1:02},customer {dice.randrange(300)},"
        f"{dice.randrange(10_000) / 100},{'JPY' if n == 1311 else dice.choice(['EUR', 'USD'])}\n"
        for n in range(2000)
    ]
    return "id,date,customer,amount,currency\n" + "".join(rows)


def services(dice):
    entries = [
        {
            "name": f"service-{n}",
            "ports": [dice.randrange(1024, 9000) for _ in range(3)],
            "health": {"path": "/ready", "interval": 30, "retries": 0 if n == 187 else 3},
        }
        for n in range(300)
    ]
    return json.dumps({"version": 3, "services": entries}, indent=2)


def log(dice):
    events = [(dice.choice(["login", "view", "logout"]), f"s{n}") for n in range(1500)]
    events[240], events[1130] = ("login", "s240"), ("renew", "s240")
    return "".join(
        f"2026-03-04T10:{n // 60:02}:{n % 60:02} web{n % 4} {action} {session}\n"
        for n, (action, session) in enumerate(events)
    )


FAILURES = (
    ("CSV, 2,000 rows", PAYMENTS, "data.csv", payments),
    ("JSON, 300 services", SERVICES, "data.json", services),
    ("Log, 1,500 lines", LOG, "data.log", log),
)


def peers(folder, options):
    program = install_shrinkray(folder / "peer", options.peer_python)
    for name, app, file, make in FAILURES:
        home = project(folder / make.__name__, app=app, test_it=TEST)
        (data := home / file).write_text(text := make(random.Random(0)))
        seconds = min(minimal(home, DATA=str(data))[0] for _ in range(3))
        size = next(home.glob(f".minimize/*/{file}")).stat().st_size
        (script := home / "fails.sh").write_text(
            f'#!/bin/sh\nexport DATA="$(realpath "$1")"\ncd {shlex.quote(str(home))}\n'
            f"{shlex.join(PYTEST)} | grep -q ' - Overflow'\n"
        )
        script.chmod(0o755)
        for peer, reduce in (("shrinkray", shrinkray(program)), ("textbook ddmin", ddmin)):
            data.write_text(text)
            began = time.perf_counter()
            is_done = reduce(script, data, options.cap)
            theirs = time.perf_counter() - began
            yield (
                f"{name}, against {peer}",
                f"{size} bytes in {seconds:.1f} s, against {data.stat().st_size:,} in "
                f"{theirs:.0f} s" + " (stopped)" * (not is_done),
                f"{'' if is_done else 'at least '}{theirs / seconds:.0f} times faster",
            )


def install_shrinkray(home, python):
    """Without the library for its language-model passes, which would have to be compiled."""
    subprocess.run([python, "-m", "venv", home], check=True)
    install = [home / "bin/pip", "install", "-q", "--prefer-binary"]
    subprocess.run([*install, "--no-deps", "shrinkray>=26.9"], check=True, capture_output=True)
    listing = "import importlib.metadata as m; print(*m.requires('shrinkray'), sep='\\n')"
    needs = subprocess.check_output([home / "bin/python", "-c", listing], text=True).splitlines()
    wanted = [need for need in needs if "llama" not in need and "extra ==" not in need]
    subprocess.run([*install, *wanted], check=True, capture_output=True)
    return home / "bin/shrinkray"


def shrinkray(program):
    def reduce(script, data, cap):
        flags = ["--no-llm", "--ui=basic", "--no-history", "--input-type=arg", "--volume=quiet"]
        with subprocess.Popen(
            [program, *flags, f"--parallelism={os.cpu_count()}", script, data],
            cwd=data.parent,
            env=ENVIRONMENT,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                assert process.wait(cap) == 0
                return True
            os.killpg(process.pid, signal.SIGKILL)
        return False

    return reduce


def ddmin(script, data, cap):
    """On lines, and then on characters."""
    deadline, candidate = time.perf_counter() + cap, data.with_stem("candidate")

    def fails(parts):
        if time.perf_counter() > deadline:
            raise TimeoutError
        candidate.write_text("".join(parts))
        if is_failing := subprocess.run([script, candidate], env=ENVIRONMENT).returncode == 0:
            data.write_text("".join(parts))
        return is_failing

    with contextlib.suppress(TimeoutError):
        textbook_ddmin(data.read_text().splitlines(keepends=True), fails)
        textbook_ddmin(list(data.read_text()), fails)
        return True
    return False
