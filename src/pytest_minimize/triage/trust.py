"""Declining, or attaching a caveat, where a smaller input could fail for another reason."""

from __future__ import annotations

import contextlib

import pytest

from ..report.result import Status
from ..report.text import listed
from ..rerun.failures import Failure
from ..search.ledger import Ledger
from ..shapes.passes.emptying import all_emptied
from ..subjects.candidate import Candidate
from .baseline import Unreduced
from .expectations import Expectation, find_expectation

_ADVICE = "a test that checks a property of any input can be reduced"


class Trust:
    def __init__(
        self, item: pytest.Function, failure: Failure, original: Candidate, has_rule: bool
    ) -> None:
        assert failure.signature
        self._failure = failure
        self._original = original
        self._has_rule = has_rule  # with valid=, the user says which inputs should pass
        self._expectation: Expectation | None = None
        asserted = failure.exception == "AssertionError"
        with contextlib.suppress(SyntaxError, ValueError):  # the file has changed since import
            self._expectation = find_expectation(
                item, failure.signature.frames, asserted, original.names
            )

    def check_before_search(self) -> None:
        expectation = self._expectation
        if self._has_rule:
            return
        if self._failure.message.startswith(("DID NOT RAISE", "DID NOT WARN")) or (
            self._failure.exception == "AssertionError" and " not raised" in self._failure.message
        ):
            raise Unreduced(
                Status.DECLINED,
                "any harmless input also fails to raise; say with valid= which inputs should",
            )
        if expectation and expectation.reached and expectation.inputs:
            raise Unreduced(
                Status.DECLINED,
                f"line {expectation.line} compares with {listed(expectation.inputs)}, which was "
                "written for the whole input, so smaller ones would fail without the bug; "
                + _ADVICE,
            )

    def check_when_nothing_passes(self) -> None:
        if self._expectation and self._expectation.reached:
            raise Unreduced(
                Status.DECLINED,
                f"line {self._expectation.line} compares with a fixed value, which no smaller "
                f"input meets either; {_ADVICE}",
            )

    def caveats(self, ledger: Ledger[Candidate]) -> list[str]:
        expectation = self._expectation
        if expectation is None or self._has_rule:
            return []
        empty = self._original.with_inputs(all_emptied(self._original.inputs))
        if not expectation.inputs and any(answer.passed for answer in ledger.answers(empty)):
            return []  # it holds for no input at all too, so it was not written for this one
        expected = listed(expectation.inputs) or "a fixed value"
        return [
            f"line {expectation.line} compares with {expected}, which may hold only for the "
            "original input, so this may still fail there once the bug is fixed"
        ]
