"""The plain facts of a reduction: what it began with, what went, and what the result runs on."""

from __future__ import annotations

import contextlib
import importlib.metadata
import itertools
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from ...inputs.candidate import Candidate
from ...inputs.index import modules_imported_by
from ...observe.failure import Failure
from ...policy.failure import Manner
from ...report.result import Reduction, Requirements, Result
from ...report.text import counted, listed, shortened
from ...runner.invocation import Invocation, is_installed
from ...values.tree import Node
from ..failed import FailedTest
from ..finding import Finding

_MOST_REDUCTIONS = 8
_MOST_MESSAGE_LINES = 12
_LONGEST_LINE = 200


def record_search(finding: Finding, result: Result) -> None:
    original, plan = finding.baseline.gate.original, finding.shown.plan
    result.original.parts, result.original.depth = _parts_and_depth(original.inputs)
    result.original.parts += (steps := finding.listing.count(original.plan))
    result.reductions = _main_reductions(finding)
    tried = result.explanation.not_needed
    for value in result.inputs:
        if value.remark in ("does not matter", "not needed"):
            tried.append(f"tried {'with an empty' if value.code else 'without'} {value.name}")
        elif " -> " in value.remark:
            tried.append(f"tried with less of {value.name}: {value.remark}")
    if (gone := steps - finding.listing.count(plan)) > 0:
        tried.append(f"tried without {gone:,} of {counted(steps, 'step')}")
    if plan.dropped:
        names = listed(sorted(plan.dropped), 6)
        tried.append(f"tried without {counted(len(plan.dropped), 'fixture')}: {names}")


def record_failure(result: Result, failure: Failure, finding: Finding | None = None) -> None:
    lines = f"{failure.exception}: {failure.message}".removesuffix(": ").split("\n")
    result.actual = "\n".join(
        shortened(line, _LONGEST_LINE) for line in lines[:_MOST_MESSAGE_LINES]
    )
    result.expected = "the test passes, as it does on its own" if result.earlier else "no exception"
    if finding and (failing := finding.strategy.target.failing).manner in (
        Manner.ASSERTED,
        Manner.NOT_REFUSED,
    ):
        steps = (s for s in finding.code.steps(finding.shown.plan) if s.site == failing.site)
        line = next(map(finding.listing.line_of, steps), None)
        result.expected = shortened(line.code, _LONGEST_LINE) if line else "its assertion holds"


def requirements_of(test: FailedTest, invocation: Invocation) -> Requirements:
    frames = test.failure.signature.frames if test.failure.signature else ()
    files = {str(test.item.path), *(f.file for f in frames if not is_installed(f.file))}
    names = {name for file in files for name in _imported_by(Path(file))} - {"pytest"}
    packages = [_with_version(name) for name in sorted(names) if _is_a_package(name)]
    ini = test.item.config.inipath
    return Requirements(
        platform.python_version(),
        pytest.__version__,
        packages,
        invocation.relative(ini) if ini else None,
    )


def _imported_by(file: Path) -> Iterator[str]:
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
        yield from (name.partition(".")[0] for name in modules_imported_by(file))


def _is_a_package(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return name not in sys.stdlib_module_names and isinstance(file, str) and is_installed(file)


def _with_version(name: str) -> str:
    try:
        return f"{name} {importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:  # its distribution has another name
        version = vars(sys.modules[name]).get("__version__")
        return f"{name} {version}" if isinstance(version, str) else name


def _parts_and_depth(inputs: Node) -> tuple[int, int]:
    parts, depth, level = 0, 0, [inputs]
    while level := [node for node in level if node.children]:
        parts, depth = parts + sum(len(node.children) for node in level), depth + 1
        level = [c for node in level if not node.flat for c in node.children if isinstance(c, Node)]
    return parts, depth


def _main_reductions(finding: Finding) -> list[Reduction]:
    """In the order that they happened."""

    def what_changed(pair: tuple[Candidate, Candidate]) -> str:
        before, after = pair
        return listed(
            [*after.changed_from(before), *["steps"] * (after.plan.key != before.plan.key)]
        )

    found = []
    for what, group in itertools.groupby(
        itertools.pairwise(finding.baseline.gate.lineage), what_changed
    ):
        pairs = list(group)
        found.append(Reduction(what, finding.measure(pairs[0][0]), finding.measure(pairs[-1][1])))
    largest = sorted(found, key=lambda each: each.after - each.before)[:_MOST_REDUCTIONS]
    return [each for each in found if each in largest and each.after < each.before]
