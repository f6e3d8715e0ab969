"""Minimizing one trial, and holding what the plugin says against the real commit."""

import ast
import json
import re
import shlex
import shutil

MOST_CHANGED_LINES = 10


def judged(clone, trial):
    """Returns a record, and the summary."""
    shutil.rmtree(clone.root / ".minimize", ignore_errors=True)
    clone.show(trial.head, trial.bad)
    plain = min(clone.pytest(*trial.options)[1] for _ in range(2))
    report = clone.folder / "report.json"
    done, seconds = clone.pytest(*trial.options, "--minimize", f"--minimize-report={report}")
    ours = done.stdout.partition(" minimal reproductions ")[2].partition("\n")[2]
    summary = re.split(r"(?m)^=+ \w", ours)[0].strip()
    lines = [line for line in summary.splitlines() if not line.startswith("minimizing ")]
    failures = json.loads(report.read_text())["failures"]
    causes = [each for each in failures if each["status"] != "duplicate"]
    touched = _touched(clone, trial)
    record = {
        "project": clone.name,
        "kind": trial.kind,
        "commit": trial.commit[:7],
        "failures": len(failures),
        "causes": len(causes),
        "is_found": any(_lies_in(clone, each["change"], touched) for each in causes),
        "lines": len(lines),
        "runs": round(seconds / plain, 1),
        "plain": round(plain, 2),
        "wrong": [fault for each in causes for fault in _faults(clone, trial, each)],
    }
    return record, summary


def _faults(clone, trial, cause):
    def mended_by(command):
        return not clone.run(*shlex.split(command))[0].returncode

    if cause["status"] == "error":
        yield "error"
    if command := (cause["change"] or {}).get("command"):
        clone.show(trial.head, trial.bad)
        if not mended_by(command) or clone.pytest(*cause["after"], cause["nodeid"])[0].returncode:
            yield "the patch does not mend the test"
    if not cause["command"]:
        return
    clone.show(trial.head, trial.good)
    if not mended_by(cause["command"]):
        yield "the command fails with the other source"
    if kept := cause["regression_test"]:
        copy = shutil.copy(clone.root / kept, (clone.root / cause["original"]["file"]).parent)
        if clone.pytest(copy)[0].returncode:
            yield "the regression test fails with the other source"


def _touched(clone, trial):
    """Returns the functions of the failing source in which the other source differs."""
    found = set()
    for name in clone.git("diff", "--name-only", trial.bad, trial.good).decode().splitlines():
        diff = clone.git("diff", "-U0", trial.bad, trial.good, "--", name).decode(errors="replace")
        for start, count in re.findall(r"(?m)^@@ -(\d+)(?:,(\d+))?", diff):
            lines = range(int(start), int(start) + (int(count or 1) or 2))
            found |= {(name, _function_at(clone.root / name, line)) for line in lines}
    return found


def _function_at(file, line):
    """Returns the first line of the outermost one, and 0 outside of any."""
    nodes = ast.walk(ast.parse(file.read_bytes())) if file.exists() else ()
    functions = (n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    return next((n.lineno for n in functions if n.lineno <= line <= n.end_lineno + 1), 0)


def _lies_in(clone, change, touched):
    hunks = change["hunks"] if change else []
    size = sum(len(each["removed"]) + len(each["added"]) for each in hunks)
    places = ((h["file"], _function_at(clone.root / h["file"], h["line"])) for h in hunks)
    return size <= MOST_CHANGED_LINES and not touched.isdisjoint(places)
