"""From an order that breaks the victim to the least of it that does."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from ...report.result import Status
from ...report.text import listed
from ...search.ddmin import halve
from ...search.gate import Conclusion, Gate, Standing
from ...search.intermittent import IntermittentGate
from ...search.oracle import Stopped
from ...search.strict import StrictGate
from ...search.view import attempt
from ..baseline import Unreduced
from .candidate import ALONE, Order
from .evidence import Blocks, Evidence, TooLong
from .polluters import Polluter, Polluters
from .publication import name_of


@dataclass
class Narrowed:
    order: Order
    polluters: dict[int, Polluter]
    is_confirmed: bool
    is_complete: bool
    tries: int  # runs in which the failure is all but sure to show


def narrow(evidence: Evidence, blocks: Blocks, ending: Unreduced) -> Narrowed:
    """Raises Unreduced if no one can be blamed after all."""
    trials, settings = evidence.trials, evidence.test.settings
    original = Order(tuple(itertools.chain(*blocks)))
    gate: Gate[Order] = StrictGate(original, trials, settings.repeats, trials.is_slow)
    if settings.intermittent:
        (gate := IntermittentGate(original, trials)).baseline()
    for order, answer in evidence.answers:
        gate.ledger.record(order, answer)
    polluters = Polluters(evidence.test, evidence.bench, trials, gate)

    def shrink(_: object) -> None:
        gate.passes(ALONE)
        parts = blocks if gate.best is original else [gate.best.parts]
        halve(gate, parts, trials.weigh, gate.best.with_parts)
        if evidence.is_spawned:
            _only_import(gate, evidence)
        polluters.shrink()

    conclusion = gate.reduce(shrink, lambda order: [polluters.presented(order)])
    _check_blame(conclusion, gate, evidence, ending)
    is_confirmed = conclusion.standing is Standing.CONFIRMED
    tries = gate.tries if isinstance(gate, IntermittentGate) else 1
    is_complete = conclusion.complete and is_confirmed
    return Narrowed(conclusion.result, polluters.surveyed, is_confirmed, is_complete, tries)


def _only_import(gate: Gate[Order], evidence: Evidence) -> None:
    """A new pytest imports only the files that it needs, so a test may stand for its file."""
    for number in gate.best.tests:
        file = evidence.bench.history.items[number].path
        if file != evidence.test.item.path:
            attempt(gate, Order((file, *gate.best.without(number, file).parts)))


def _check_blame(
    conclusion: Conclusion[Order], gate: Gate[Order], evidence: Evidence, ending: Unreduced
) -> None:
    order, standing = conclusion.smallest, conclusion.standing
    if standing in (Standing.INCONCLUSIVE, Standing.UNCONTROLLED) or not order.parts:
        reason = "reruns disagreed on whether earlier tests break it, so it is flaky"
        if not evidence.test.settings.intermittent:
            reason += "; --minimize-intermittent allows for that"
        raise Unreduced(Status.INCONCLUSIVE, reason)
    parts = order.parts if conclusion.complete else ()
    controls = [ALONE, *(each.without(part) for each in (order, Order(parts)) for part in parts)]
    if not any(answer.passed for each in controls for answer in gate.ledger.answers(each)):
        names = listed([name_of(part, evidence.bench) for part in order.parts])
        reason = f"it fails in this way after {names}, but no order passed, so none is blamed"
        raise Unreduced(Status.NOT_REPRODUCED, f"{ending.reason}; {reason}")
    is_whole = len(order.parts) > 1 and order.parts == evidence.trials.whole.parts
    if standing is Standing.UNCONFIRMED and is_whole:
        raise Stopped if evidence.bench.interruption else TooLong
