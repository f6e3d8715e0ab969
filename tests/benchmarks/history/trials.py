"""Picking commits by a fixed rule, and making a failing checkout of each.

It goes from the newest commit back. One counts if it changes tests and at most 300 lines of other
Python files, and if one of those tests fails in the trial and passes with the other source.
"""

import itertools
import os
import re
import subprocess
import time
from dataclasses import dataclass, field

# A fix's test on its parent; a commit's source with the tests from before; a fix that is reverted.
KINDS = ("new-test", "broke", "reverted")
MOST_COMMITS, MOST_LINES, LATER_COMMITS = 250, 300, 10
LONGEST_PLAIN_RUN = 60  # seconds
TEST = re.compile(r"(^|/)(tests?/|test_[^/]*\.py$|conftest\.py$)")


@dataclass
class Trial:
    kind: str
    commit: str
    bad: str  # the tree in which tests fail
    good: str  # the same with the other source
    head: str  # what is committed
    options: list = field(default_factory=list)  # leave out the tests that fail with both


class Clone:
    def __init__(self, origin, python, folder):
        self.name, self.python, self.folder = origin.name, python, folder
        self.root = folder / "project"
        subprocess.run(["git", "clone", "-q", origin, self.root], check=True)
        self.tip = self.git("rev-parse", "HEAD")
        self.git("remote", "remove", "origin")
        self.git("switch", "-qC", "main")

    def git(self, *words, given=None):
        identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid")
        done = subprocess.run(
            ["git", *identity, *words], cwd=self.root, input=given, capture_output=True, check=True
        )
        return done.stdout if words[0] == "diff" else done.stdout.decode(errors="replace").strip()

    def tree(self, base, old, new, files):
        """Returns `base` with the change from `old` to `new` in those files, if that applies."""
        self.git("read-tree", base)
        try:
            self.git(
                "apply", "--cached", given=self.git("diff", "--binary", old, new, "--", *files)
            )
        except subprocess.CalledProcessError:
            return None
        return self.git("write-tree")

    def show(self, head, tree):
        """Lays out that tree, as uncommitted work on top of `head`."""
        self.git("reset", "-q", "--hard", head)
        self.git("clean", "-qxdff", "-e", ".minimize")
        self.git("read-tree", "-u", "--reset", tree)

    def run(self, *words, timeout=900):
        variables = os.environ | {"PYTHONPATH": f"{self.root}{os.pathsep}{self.root / 'src'}"}
        variables["PATH"] = f"{self.python.parent}{os.pathsep}{variables['PATH']}"
        began = time.monotonic()
        done = subprocess.run(
            words,
            cwd=self.root,
            env=variables | {"COLUMNS": "120"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
        return done, time.monotonic() - began

    def pytest(self, *words, **limit):
        return self.run(self.python, "-m", "pytest", *words, **limit)

    def failing(self, *files):
        """Returns the node ids of the tests that fail, or None if pytest cannot get through."""
        try:
            done, _ = self.pytest("--tb=no", "-rfE", *files, timeout=LONGEST_PLAIN_RUN)
        except subprocess.TimeoutExpired:
            return None
        found = re.findall(r"(?m)^(?:FAILED|ERROR) (\S+::[^\s\[]+)", done.stdout)
        return set(found) if done.returncode in (0, 1) else None


def trials_of(clone, kind):
    line = clone.git("rev-list", "--first-parent", f"-n{MOST_COMMITS + 1}", clone.tip).split()
    for number, (commit, parent) in enumerate(itertools.pairwise(line)):
        counts = (
            clone.git("diff", "--numstat", "--no-renames", parent, commit).decode().splitlines()
        )
        rows = [row.split("\t") for row in counts]
        tests = [name for _, _, name in rows if TEST.search(name)]
        source = [row for row in rows if row[2].endswith(".py") and row[2] not in tests]
        size, files = sum(int(a) + int(b) for a, b, _ in source), [row[2] for row in source]
        is_a_fix = re.search(
            r"(?i)\b(fix|bug)", clone.git("log", "--format=%B", f"{parent}..{commit}")
        )
        if not tests or not 0 < size <= MOST_LINES or not (is_a_fix or kind == "broke"):
            continue
        if kind == "new-test":
            trial = Trial(kind, commit, clone.tree(commit, commit, parent, files), commit, parent)
        elif kind == "broke":
            bad = clone.tree(parent, parent, commit, files)
            trial = Trial(kind, commit, bad, parent, parent)
        else:
            later = line[max(number - LATER_COMMITS, 0)]
            if later == commit or not (bad := clone.tree(later, commit, parent, files)):
                continue
            head = clone.git("commit-tree", "-p", commit, "-m", "Later work", bad)
            trial = Trial(kind, commit, bad, later, head)
        if trial.bad and _fails(clone, trial, [name for name in tests if name.endswith(".py")]):
            yield trial


def _fails(clone, trial, files):
    clone.show(trial.head, trial.bad)
    files = [name for name in files if (clone.root / name).exists()]
    if not (files and (failing := clone.failing(*files))):
        return False
    clone.show(trial.head, trial.good)
    if (anyway := clone.failing()) is None or not failing - anyway:
        return False
    trial.options = [f"--deselect={name}" for name in sorted(anyway)]
    clone.show(trial.head, trial.bad)
    return bool(clone.failing(*trial.options))
