"""A passing twin: the same steps without the few that set the failure off.

A test that never did its set-up can fail just as the bug makes it fail. Its twin would then fail
too, so a smaller test is taken only while its twin passes.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..inputs.candidate import Candidate
from ..steps.plan import Site
from .lab import Lab

_MOST_PROBES = 64
_BLOCKS = 8


def without(lab: Lab, candidate: Candidate, sites: Collection[Site]) -> Candidate | None:
    steps = [step for step in candidate.plan.steps if step.site in sites]
    plan = lab.dependencies.without(candidate.plan, steps) if steps else None
    return candidate.with_plan(plan) if plan else None


def passes_without(lab: Lab, candidate: Candidate, sites: Collection[Site]) -> bool:
    twin = without(lab, candidate, sites)
    return twin is not None and lab.gate.passes(twin)


def find_trigger(lab: Lab, sites: Sequence[Site]) -> list[Site]:
    """Few of these steps, without which the best candidate passes. The later, the better."""
    best = lab.gate.best

    def passes(gone: Sequence[Site]) -> bool:
        return passes_without(lab, best, set(gone))

    gone = list(sites)
    if not passes(gone):
        step = 1 if len(sites) <= _MOST_PROBES else len(sites) // _BLOCKS + 1
        tries = [[site] for site in reversed(sites[-_MOST_PROBES:])]
        if step > 1:
            tries += [list(sites[n : n + step]) for n in range(0, len(sites), step)][::-1]
        gone = next(filter(passes, tries), [])
    low, high = 0, len(gone)  # the shortest end of them that will do
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if passes(gone[middle:]) else (low, middle)
    gone = gone[low:]
    return gone[:1] if len(gone) > 1 and passes(gone[:1]) else gone


def supports(lab: Lab, trigger: Collection[Site], sites: Sequence[Site]) -> set[Site]:
    """The steps without which even the twin fails in this way, so the check is about them."""
    found = set()
    for site in sites[-2 * _MOST_PROBES :]:
        twin = None if site in trigger else without(lab, lab.gate.best, {*trigger, site})
        if twin and lab.gate.reproduces(twin):
            found.add(site)
    return found
