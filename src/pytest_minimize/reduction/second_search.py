"""Shrinking a test once more, with more care, where the first result may mislead."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..remarks import Doubt, Note, Phrase
from ..runner.runner import SETBACKS
from ..runner.task import Task
from ..search.gate import Standing
from ..values.tree import Node, nodes
from .oracle import gate_for
from .shrinking import Shrunk, shrink_alone

_WORTH_A_CAVEAT = 300  # characters that the values have lost
_WORTH_OF_A_PART = 40  # to learn that an element or a line is not needed


def more_trusted(task: Task, first: Shrunk, *, needs_variables: bool) -> Shrunk:
    """The first result, unless a second search gives a better one."""
    oracle, only = first.baseline.oracle, task.settings.only

    def again(kinds: Collection[str]) -> Shrunk | None:
        gate = gate_for(task, oracle, first.baseline.gate.original)
        with contextlib.suppress(*SETBACKS):
            if gate.baseline() is Standing.CONFIRMED:
                baseline = replace(first.baseline, gate=gate)
                found = shrink_alone(task, baseline, None, kinds, needs_variables=needs_variables)
                if isinstance(found, Shrunk) and _is_finished(found):
                    return found
        return None

    is_doubted = _is_finished(first) and not oracle.reference and _doubts(first)
    if is_doubted and _has_lost_little_data(first) and "steps" in only:
        second = again(only - {"inputs"})
        if second and second.size_after <= first.size_after + _WORTH_A_CAVEAT:
            if _doubts(second) < _doubts(first):
                note = Note.VALUES_WHOLE(why=Phrase.TOO_SHORT_TO_RISK())
                return replace(second, remarks=(note, *second.remarks))
    return first


def _is_finished(shrunk: Shrunk) -> bool:
    return shrunk.conclusion.complete and shrunk.is_confirmed and not shrunk.unconditional


def _doubts(shrunk: Shrunk) -> int:
    return sum(isinstance(remark.kind, Doubt) for remark in shrunk.remarks)


def _has_lost_little_data(shrunk: Shrunk) -> bool:
    original, smallest = shrunk.baseline.original, shrunk.smallest
    sites = {step.site for step in smallest.plan.steps}

    def amount(candidate: Candidate) -> int:
        """A number may say how many things to make."""
        literals = (n for step in candidate.plan.steps if step.site in sites for n in step.literals)
        values = Node("tuple", (candidate.inputs, *literals))
        parts = [child for node in nodes(values) for child in node.children]
        numbers = sum(abs(part) for part in parts if isinstance(part, int))
        lines = sum(len(part.splitlines()) for part in parts if isinstance(part, str | bytes))
        return values.size + numbers + _WORTH_OF_A_PART * (len(parts) + lines)

    is_large = original.size_of_inputs > smallest.size_of_inputs + _WORTH_A_CAVEAT
    if is_large or not shrunk.values_moved:
        return False
    return amount(original) + shrunk.passes.computed_size - amount(smallest) <= _WORTH_A_CAVEAT
