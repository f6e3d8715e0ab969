"""Failures that are not worth a single rerun, and why."""

from __future__ import annotations

import pytest

from ..observe.failure import is_hypothesis_test
from ..report.result import Input, Result, Status
from .baseline import Unreduced
from .failed import FailedTest
from .oracle.matcher import Matcher

# In pytest's own process, these would store a candidate's values in the user's files.
_UPDATE_MODES = ("update_snapshots", "snapshot_update", "inline_snapshot", "force_regen")
_GENERATED = ("Falsifying example", "Failing test case")


def check_eligible(test: FailedTest, result: Result) -> None:
    item, settings, failure = test.item, test.settings, test.failure
    if settings.opted_out:
        raise _skipped("it is marked minimize(False)")
    if failure.signature is None:
        raise _skipped("it failed without raising anything, as a strict xpass does")
    if not isinstance(item, pytest.Function | pytest.DoctestItem):
        raise _skipped("nothing to reduce: it is not a test function")
    if not Matcher([failure], settings.match).has_wanted_message(failure):
        assert settings.match
        raise _skipped(f"its message does not match {settings.match.pattern!r}; check match=")
    if settings.isolation == "none" and any(item.config.getoption(m, None) for m in _UPDATE_MODES):
        raise _skipped("reruns in this process could update snapshots; use another isolation")
    if is_hypothesis_test(item):
        if not any("explicit example" in note.partition("\n")[0] for note in failure.notes):
            found = (note for note in failure.notes if note.startswith(_GENERATED))
            result.inputs = [
                Input("Hypothesis", "its own result", note.partition(": ")[2]) for note in found
            ]
            shrunk = "Hypothesis has already shrunk this generated example"
            raise _skipped(
                shrunk if result.inputs else "no @example of this Hypothesis test failed"
            )


def _skipped(reason: str) -> Unreduced:
    return Unreduced(Status.SKIPPED, reason)
