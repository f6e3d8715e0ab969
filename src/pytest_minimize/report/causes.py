"""Results by cause: one to read, the tests that fail like it, and what to do next."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..remarks import Status, counted, listed
from .describe import as_duplicate
from .result import Result


@dataclass
class Cause:
    result: Result
    duplicates: list[Result]

    @property
    def has_an_answer(self) -> bool:
        return bool(self.result.command or self.result.change)


def merged(results: list[Result]) -> list[Result]:
    """Lets the best of the results that several machines found for a cause stand for the rest."""
    statuses = list(Status)
    ranked = sorted(results, key=lambda r: (statuses.index(r.status), len(r.caveats), r.size_after))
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
            kept.append(as_duplicate(result, first))
    return kept


def by_cause(results: list[Result]) -> list[Cause]:
    """Returns the causes, first those with an answer, and among them the widest."""
    duplicates = defaultdict(list)
    for result in results:
        duplicates[result.same_as].append(result)
    causes = [Cause(result, duplicates[result.nodeid]) for result in duplicates[None]]
    return sorted(causes, key=lambda cause: (not cause.has_an_answer, -len(cause.duplicates)))


def failures_by_change(causes: Iterable[Cause]) -> Counter[str]:
    results = (each for cause in causes for each in (cause.result, *cause.duplicates))
    return Counter(each.change.identity for each in results if each.change)


def tally(causes: list[Cause]) -> str:
    """Counts failures and causes. One that was not tried may have any cause, so it has none."""
    tests = sum(len(cause.duplicates) + 1 for cause in causes)
    skipped = (cause for cause in causes if cause.result.status is Status.SKIPPED)
    untried = [cause for cause in skipped if not (cause.result.change or cause.result.stays_whole)]
    left = sum(len(cause.duplicates) + 1 for cause in untried)
    found = f"{counted(tests, 'failure')}, {counted(len(causes) - len(untried), 'cause')}"
    return found + (f"; {left:,} not explained" if left else "")


def next_steps(result: Result) -> list[str]:
    needed = listed(result.passes_after) if result.passes_after else ""
    own_state = [f"Make it set up what {needed} leaves behind."] if needed else []
    hunks = result.change.hunks if result.change else []
    start = [f"Start reading at {hunks[0].file}:{hunks[0].line}."] if hunks else []
    if script := result.library_script:
        own_state.append(f"Run the script {script_hint(result)}: python {script.file}")
    if not result.command:
        return [result.reason or "", *start, *own_state]
    steps = ["Run the command until it passes; add --pdb to stop at the failure."]
    if result.caveats:
        steps[0] = "Read the caveats, then run the command; add --pdb to stop at the failure."
    leaks = [each.leak for each in result.earlier if each.leak]
    if result.earlier:
        where = listed(leaks or result.after)
        steps.append(f"Make {where} leave nothing behind, or make this test set up its own state.")
    steps += start
    if result.status is Status.PARTIAL:
        steps.append("Run --minimize again: the search goes on from this reproduction.")
    if test := result.regression_test:
        steps.append(f"Copy {test} beside the test, to keep it as a regression test.")
    if result.file and not script:
        steps.append(f"Attach {result.file} to a bug report.")
    return [*steps, *own_state]


def script_hint(result: Result) -> str:
    assert result.library_script
    release = f"{result.library_script.package} {result.library_script.version}"
    if result.change:
        return f"for the tracker of {release}"
    return f"with only {release} (the caller may be at fault)"
