"""What was considered, for a search that has blamed no one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

from ...report.result import Status
from ...report.text import counted, listed, shortened
from ...runner.protocol import Ending
from ..baseline import Unreduced
from ..oracle.pace import Pace
from .evidence import Evidence

_REPLAYS_IN_A_SEARCH = 4  # of the whole order: to reach it, and to halve it


def nothing_found(evidence: Evidence, ending: Unreduced, files: int) -> Unreduced:
    """`files` counts the other files that were imported."""
    trials, tried = evidence.trials, []
    if any(order.tests for order, _ in evidence.answers):
        tried.append(f"after the {counted(len(trials.whole.parts), 'test')} that ran before it")
    if files:
        tried.append(f"with the {counted(files, 'other file')} imported")
    ended = trials.last.ending
    how = "did not fail in that way" if ended in (Ending.PASSED, Ending.FAILED) else ended.value
    facts = [f"it {how} {' and '.join(tried)}"] * bool(tried)
    return Unreduced(ending.status, "; ".join([ending.reason, *facts, *_left_out(evidence)]))


def too_long(evidence: Evidence, ending: Unreduced, pace: Pace) -> Unreduced:
    trials, settings = evidence.trials, evidence.test.settings
    replay = trials.seconds(trials.whole)
    wanted = math.ceil(_REPLAYS_IN_A_SEARCH * replay + 2 * trials.reserve + pace.budget)
    is_flaky = ending.status is Status.INCONCLUSIVE
    facts = [ending.reason if is_flaky else "it does not fail on its own"]
    if blocked := next((m.detail for m in trials.mishaps if m.ending is Ending.BLOCKED), None):
        facts.append(
            f"the guard stopped a shorter order that was about to {shortened(blocked, 100)}"
        )
    facts.append(
        f"one replay of the {counted(len(trials.whole.parts), 'test')} before it takes about "
        f"{replay:.1f} s: too long for the budget of {pace.budget:.3g} s"
    )
    facts.append(f"use --minimize-budget={wanted}")
    if pace.budget < settings.budget or wanted > settings.total_budget:
        facts[-1] += " and raise --minimize-total-budget"
    return Unreduced(Status.INCONCLUSIVE if is_flaky else Status.SKIPPED, "; ".join(facts))


def _left_out(evidence: Evidence) -> Iterator[str]:
    test, trials = evidence.test, evidence.trials
    if count := test.position - len(trials.whole.parts):
        yield f"{counted(count, 'earlier test')} marked minimize(False) did not run"
    if not test.position:
        yield "no test ran before it"
    if hasattr(test.item.config, "workerinput"):
        yield "tests on other xdist workers were not tried"
    if changed := sorted(trials.footprint.changed):
        files = [evidence.bench.invocation.relative(Path(file)) for file in changed]
        yield f"the guard saw changes to {listed(files)}"
