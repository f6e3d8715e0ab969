"""Results by cause: one to read, and the tests that fail like it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from .result import Result, Status
from .text import counted


@dataclass
class Cause:
    result: Result
    duplicates: list[Result]


def duplicate_of(first: Result, result: Result, reason: str) -> Result:
    """What is left of a result once another stands for it."""
    return Result(
        result.nodeid,
        Status.DUPLICATE,
        f"{reason} {first.nodeid}; --minimize-duplicates minimizes it too",
        same_as=first.nodeid,
        earlier=[replace(each, imports=[], inputs=[], steps=[]) for each in result.earlier],
        reruns=result.reruns,
        seconds=result.seconds,
        original=result.original,
        failure=result.failure,
    )


def merged(results: list[Result]) -> list[Result]:
    """Of those that several workers found for one cause, the best stands for the others."""
    ranked = sorted(
        results, key=lambda r: (list(Status).index(r.status), len(r.caveats), r.size_after)
    )
    best: dict[str, Result] = {}
    replaced: dict[str, Result] = {}
    for result in ranked:
        if result.cause and best.setdefault(result.cause, result) is not result:
            replaced[result.nodeid] = best[result.cause]
    kept = []
    for result in results:
        first = replaced.get(result.same_as or result.nodeid)
        if first is None or first is result:
            kept.append(result)
        elif first.nodeid != result.nodeid:  # with --dist=each, every worker runs every test
            kept.append(duplicate_of(first, result, "it fails in the same way as"))
    return kept


def by_cause(results: list[Result]) -> list[Cause]:
    """Those with a reproduction first, and among them the widest."""
    duplicates = defaultdict(list)
    for result in results:
        duplicates[result.same_as].append(result)
    causes = [Cause(result, duplicates[result.nodeid]) for result in duplicates[None]]
    return sorted(causes, key=lambda cause: (not cause.result.command, -len(cause.duplicates)))


def tally(causes: list[Cause]) -> str:
    """A failure that was not tried may have any cause, so it counts as none."""
    tests = sum(len(cause.duplicates) + 1 for cause in causes)
    skipped = [cause for cause in causes if cause.result.status is Status.SKIPPED]
    reduced = sum(bool(cause.result.command) for cause in causes)
    left = sum(len(cause.duplicates) + 1 for cause in skipped)
    found = f"{counted(len(causes) - len(skipped), 'cause')}, {reduced:,} reduced"
    return f"{counted(tests, 'failure')}, {found}" + f"; {left:,} skipped" * bool(left)
