"""Where to look: the project's lines that only the failing run needs."""

from __future__ import annotations

import tokenize
from collections.abc import Callable
from pathlib import Path

from ...report.result import Line
from ...rerun.protocol import Request
from ...subjects.candidate import Candidate
from ..experiment import Experiment

_MOST_LINES = 10


def only_when_failing(
    experiment: Experiment, failing: Candidate, passing: Candidate, relative: Callable[[Path], str]
) -> list[Line]:
    """The latest first. What ran only to fill a cache or to import is left out by a second look."""
    runs = []
    for candidate in (failing, passing, failing):
        answer = experiment.probe(Request(candidate, list_lines=True))
        if not (
            answer.passed if candidate is passing else answer.reproduces and experiment.last.lines
        ):
            return []
        runs.append(experiment.last.lines)
    found = [line for line in reversed(runs[2]) if line in runs[0] and line not in runs[1]]
    return [Line(_source(f, n), f"{relative(Path(f))}:{n}") for f, n in found[:_MOST_LINES]]


def _source(file: str, number: int) -> str:
    try:
        with tokenize.open(file) as source:
            return source.readlines()[number - 1].strip()
    except (OSError, SyntaxError, ValueError, IndexError):
        return ""
