"""The fixtures and helpers that a long reproduction need not show, as they may run unedited."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from ..inputs.candidate import Candidate
from ..reproduction.listing import steps_to_list
from ..runner.runner import SETBACKS
from ..runner.scenario import Scenario
from ..steps.code import TestCode
from ..steps.plan import Block, Form, digest_of, walk
from ..values.tree import size
from .shrinking import Shrunk

_SHORT = 12  # lines; so few read better with nothing left out
_FEW_CALLS, _LITTLE_DATA = 4, 200


class AsWritten(NamedTuple):
    candidate: Candidate  # it fails as the reproduction does
    functions: Collection[str] = ()


def as_written(shrunk: Shrunk) -> AsWritten:
    shown, original, code = shrunk.shown, shrunk.baseline.original, shrunk.passes.target.code
    plan, written = shown.plan, original.plan.functions
    test = code.functions[code.facts.test].definition if code.facts.test else None
    length = (test.end_lineno or 0) - test.lineno + 1 if test else _SHORT
    if (lines := sum(1 for _ in shrunk.listing.lines(plan))) <= min(length, _SHORT):
        return AsWritten(shown)
    changed = shown.changed_from(original)
    failing = shrunk.passes.target.failing.site
    needed = {code.facts.test, failing.function if failing else None}
    needed.update(fixture.function for fixture in code.facts.fixtures if fixture.name in changed)
    if lines <= _SHORT and not shrunk.baseline.oracle.reference:  # it is the only news
        needed.update(site.function for site in shrunk.passes.constraints.trigger)
    listed = {step.site.function for step in steps_to_list(code, plan)}
    others = plan.functions.keys() - needed
    plain = {key for key in others if not _has_lost_much(code, written[key], plan.functions[key])}
    untouched = {key for key in plain if digest_of(written[key]) == digest_of(plan.functions[key])}

    oracle = shrunk.baseline.oracle
    # Only a reference can say whether a new expected value still fits.
    if (plain - untouched) & listed and (oracle.reference or not shrunk.has_new_expectation):
        idle = plan.functions.keys() - dict(code.running(plan))
        restored = {key: written[key] for key in (*plain, *filter(code.is_helper, idle))}
        whole = shown.with_plan(replace(plan, functions={**plan.functions, **restored}))
        with contextlib.suppress(*SETBACKS):
            if (answer := oracle.ask(Scenario(whole), fresh=True)) and answer.reproduces:
                return AsWritten(whole, plain)
    return AsWritten(shown, untouched)


def _has_lost_much(code: TestCode, before: Block, after: Block) -> bool:
    """Returns whether a function has shrunk so far that what is left of it is news."""
    steps = list(walk(after))
    lost = {step.site for step in walk(before)} - {step.site for step in steps}
    calls = sum(code.effects(site).enters_project for site in lost)
    data = [sum(size(n) for step in walk(each) for n in step.literals) for each in (before, after)]
    is_cut = any(s.turns is not None or s.form is Form.TURN or s.computed for s in steps)
    return is_cut or calls > _FEW_CALLS or data[0] - data[1] > _LITTLE_DATA
