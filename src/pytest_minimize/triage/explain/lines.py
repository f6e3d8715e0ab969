"""Where to look: the project's lines that only the failing run needs."""

from __future__ import annotations

import tokenize
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from ...inputs.candidate import Candidate
from ...report.result import Line
from ...runner.protocol import Request
from ..oracle.experiment import Experiment

_MOST_LINES = 10


def only_when_failing(
    experiment: Experiment,
    failing: Candidate,
    passing: Sequence[Candidate],
    relative: Callable[[Path], str],
) -> list[Line]:
    """In the order that they ran. A second look leaves out what only filled a cache or imported."""

    def lines_of(candidate: Candidate) -> Collection[tuple[str, int]] | None:
        answer = experiment.probe(Request(candidate, list_lines=True))
        is_as_before = answer.reproduces if candidate is failing else answer.passed
        return experiment.last.lines if is_as_before else None

    if not passing or not (first := lines_of(failing)):
        return []
    if not (harmless := [lines for lines in map(lines_of, passing) if lines is not None]):
        return []
    again = (line for line in lines_of(failing) or () if line in first)
    found = [line for line in again if not any(line in lines for lines in harmless)]
    return [Line(_source(f, n), f"{relative(Path(f))}:{n}") for f, n in found[:_MOST_LINES]]


def _source(file: str, number: int) -> str:
    try:
        with tokenize.open(file) as source:
            return source.readlines()[number - 1].strip()
    except (OSError, SyntaxError, ValueError, IndexError):
        return ""
