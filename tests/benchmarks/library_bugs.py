"""Scripts for libraries, on public regressions that are met through small applications.

    python tests/benchmarks/library_bugs.py [--show] [--off] [NAME ...]

Each bug is minimized on the release that has it, against the release before. The release with the
fix is the judge: the script has to pass there. It needs uv, and downloads those releases.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

BUGS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
# A conftest that notes how long the script takes.
TIMER = """
import pathlib, time
from pytest_minimize.reduction import library_script

def timed(*given, work=library_script.with_a_script):
    began = time.monotonic()
    finding = work(*given)
    pathlib.Path("seconds").write_text(str(time.monotonic() - began))
    return finding

library_script.with_a_script = timed
"""
CACHE = Path(tempfile.gettempdir(), "minimize-library-bugs")


def installed(pins):
    folder = CACHE / "+".join(pins) / "site-packages"
    if not folder.exists():
        words = ["--python", sys.executable, "--compile-bytecode", f"--target={folder}", *pins]
        subprocess.run(["uv", "pip", "install", "-q", *words], check=True)
    return folder


def run(folder, pins, *words):
    variables = os.environ | {"PYTHONPATH": str(installed(pins))}
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, env=variables, capture_output=True, text=True
    )
    return done, time.monotonic() - began


def measure(name, bug, folder, options):
    good, buggy, fixed = ([*bug[k], *bug.get("also", ())] for k in ("good", "buggy", "fixed"))
    for file, text in {"pytest.ini": "", **bug["files"]}.items():
        (folder / file).write_text(text, "utf-8")
    codes = [run(folder, pins, "-m", "pytest")[0].returncode for pins in (good, buggy, fixed)]
    if codes != [0, 1, 0]:
        return f"{name}: not a regression here {codes}"
    plain = run(folder, buggy, "-m", "pytest")[1]
    (folder / "conftest.py").write_text(TIMER)
    against = "off" if options.off else ",".join(bug["good"])
    words = ["--minimize", f"--minimize-against={against}", "--minimize-report=report.json", "-v"]
    done, seconds = run(folder, buggy, "-m", "pytest", *words)
    script = json.loads((folder / "report.json").read_text())["failures"][0]["library_script"]
    if not script:
        why = [line.strip() for line in done.stdout.splitlines() if "no script" in line]
        return f"{name}: no script {why}"
    text = (folder / script["file"]).read_text("utf-8")
    with tempfile.TemporaryDirectory() as empty:
        fails, passes = (
            run(empty, p, folder / script["file"])[0].returncode for p in (buggy, fixed)
        )
    lines = sum(bool(line.strip()) and line[0] != "#" for line in text.splitlines())
    runs = float((folder / "seconds").read_text()) / plain
    verdict = "faithful" if fails and not passes else "WRONG"
    found = (
        f"{name}: {verdict}, {lines} lines, {runs:.1f} plain runs for it, {seconds:.1f} s in all"
    )
    return f"{found}\n{text}" if options.show else found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BUGS))
    parser.add_argument("--show", action="store_true", help="print each script")
    parser.add_argument("--off", action="store_true", help="use no reference")
    options = parser.parse_args()
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(name, BUGS[name], Path(folder), options), flush=True)


if __name__ == "__main__":
    main()
