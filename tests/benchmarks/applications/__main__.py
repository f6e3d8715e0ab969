"""Small applications with one bug each, and a second stage behind the line that fails.

    python tests/benchmarks/applications [--aside] [--show] [NAME ...]

Each is minimized with no reference. Its result is wrong if it still fails once the bug is fixed.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import aside
import tuned

MOST_LINES, WIDTH = 15, 100
PYTEST = f"{sys.executable} -B -m pytest -q -pno:cacheprovider"


def run(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)


def fate(application, folder):
    """Returns what became of it, the reruns, and the summary."""
    files, (old, new) = application
    for name, text in {"pytest.ini": "", **files}.items():
        (folder / name).write_text(text)
    output = run(f"{PYTEST} --tb=no --minimize --minimize-report=report.json", folder).stdout
    (failure,) = json.loads((folder / "report.json").read_text())["failures"]
    assert old in files["app.py"]
    (folder / "app.py").write_text(files["app.py"].replace(old, new))
    assert run(f"{PYTEST} test_app.py", folder).returncode == 0, "the fix does not fix it"
    if not failure["command"]:
        return failure["status"], failure["reruns"], output
    kept = filter(None, [failure["file"], failure["regression_test"]])
    checks = [shutil.copy(folder / file, folder) for file in kept]
    checks.append(failure["command"].rpartition(" ")[2])
    lines = failure["reproduction"]["short_text"].splitlines()
    is_short = sum(len(line) // WIDTH + 1 for line in lines) <= MOST_LINES
    is_right = all(run(f"{PYTEST} {check}", folder).returncode == 0 for check in checks)
    is_useful = is_short and 2 * failure["size"]["after"] < failure["size"]["before"]
    verdict = "wrong" if not is_right else "useful" if is_useful else "too long"
    return verdict, failure["reruns"], output


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME")
parser.add_argument("--aside", action="store_true", help="the five that shaped no rule")
parser.add_argument("--show", action="store_true", help="print each summary")
options = parser.parse_args()

totals = Counter()
print("| Application | Result | Reruns |\n|---|---|---|")
for name, application in (aside if options.aside else tuned).APPLICATIONS.items():
    if name in options.names or not options.names:
        with tempfile.TemporaryDirectory() as temp:
            verdict, reruns, summary = fate(application, Path(temp))
        totals.update({verdict: 1, "reruns": reruns})
        print(f"| {name} | {verdict} | {reruns} |", summary * options.show, flush=True)
print(", ".join(f"{count} {what}" for what, count in totals.items()))
