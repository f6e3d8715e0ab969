"""Polluters that an earlier run, or an earlier victim, has already led to."""

from __future__ import annotations

from ...report.result import Earlier, Result, Status
from ...report.text import listed
from ...runner.address import Directory
from ..baseline import Unreduced
from ..bench import Bench
from ..grouping import digest
from ..memory import Memory
from ..publishing.verification import expect_command
from .candidate import Order
from .evidence import Evidence

_FEW_FAILURES = 8  # among so few, a victim that fails in another place is worth its own command


def cause_of(after: list[str], failure: str, bench: Bench) -> str:
    return digest(after, bench.failures > _FEW_FAILURES or failure)


def known_order(evidence: Evidence, result: Result) -> Order | None:
    """Raises Unreduced if the test is one more victim of a polluter that has been reported."""
    test, bench = evidence.test, evidence.bench
    for first, order in bench.polluters:
        if not _could_have_run(order, evidence) or not evidence.reproduces([order.parts]):
            continue
        causes = {cause_of(first.after, each.failure, bench) for each in (first, result)}
        is_alike = len(causes) == 1 and evidence.passes_alone and not test.settings.duplicates
        if is_alike and evidence.holds(
            order, 0 if evidence.is_spawned else test.settings.repeats - 1
        ):
            result.same_as = first.nodeid
            result.earlier = [Earlier(each.name, each.is_file) for each in first.earlier]
            reason = f"it passes on its own, and fails after {listed(first.after)} too"
            raise Unreduced(Status.DUPLICATE, reason)
        return order
    return None


def saved_order(evidence: Evidence, memory: Memory) -> Order | None:
    """What an earlier run blamed, if all of it came before the test in this run too."""
    if not (saved := memory.reproduction) or not saved.prelude:
        return None
    history = evidence.bench.history
    before = history.items[: evidence.test.position]
    found = Directory(before).find([turn.address for turn in saved.prelude.turns])
    tests = [before.index(item) for item in found if item]
    own = {turn.address.path for turn in saved.turns}
    order = Order((*(file for file in saved.files if file not in own), *tests))
    is_the_same = len(tests) == len(found) and tests == sorted(tests)
    return order if is_the_same and _could_have_run(order, evidence) else None


def recall(evidence: Evidence, memory: Memory, order: Order) -> bool:
    """True if the saved result still holds, and has been taken over."""
    if not memory.is_finished() or evidence.bench.reference:
        return False
    expect_command(evidence.test, evidence.bench)
    if not evidence.holds(order, evidence.test.settings.repeats):
        return False
    return memory.take_over(lambda outcome: evidence.trials.matcher.verdict(outcome, None))


def _could_have_run(order: Order, evidence: Evidence) -> bool:
    files = evidence.bench.history.files if evidence.is_spawned else ()
    return {*order.parts} <= {*evidence.trials.whole.parts, *files}
