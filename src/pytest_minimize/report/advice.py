"""What to do next."""

from __future__ import annotations

from .causes import Cause
from .result import LEAKS, Result, Status
from .text import counted, listed, shortened


def next_steps(result: Result) -> list[str]:
    if not result.command:
        return [result.reason or ""]
    steps = ["Run the command until it passes; add --pdb to stop at the failure."]
    if result.caveats:
        steps[0] = "Read the caveats, then run the command; add --pdb to stop at the failure."
    leaks = [s.place for each in result.earlier for s in each.steps if s.remark == LEAKS]
    if result.earlier:
        where = listed(leaks or result.after)
        steps.append(f"Make {where} leave nothing behind, or make this test set up its own state.")
    elif lines := result.explanation.where_to_look:
        steps.append(f"Start reading at {lines[0].place}.")
    if result.status is Status.PARTIAL:
        steps.append("Run --minimize again: the search goes on from this reproduction.")
    if result.file:
        steps.append(f"Keep {result.file} as a regression test.")
    return steps


def last_word(causes: list[Cause]) -> str:
    """For the end of the summary."""
    reduced = [cause for cause in causes if cause.result.command]
    if not reduced:
        return "next: nothing was reduced; each line above gives the reason"
    if len(reduced) == 1:
        return "next: run the command above until it passes; add --pdb to stop at the failure"
    first = reduced[0]
    reach = f", which covers {counted(len(first.duplicates) + 1, 'test')}" * bool(first.duplicates)
    name = shortened(first.result.nodeid.partition("::")[2], 60)
    return f"next: start with the command for {name}{reach}; add --pdb to stop at the failure"
