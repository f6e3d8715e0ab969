"""The failures of one run of a test, read from pytest's reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pytest

from ..subjects.examples import is_hypothesis_test
from .messages import message_of
from .signature import Signature, signature_of

_LONGEST_MESSAGE = 200_000


@dataclass(frozen=True)
class Failure:
    phase: str
    signature: Signature | None  # None if nothing was raised, as in a strict xpass
    message: str = ""
    notes: tuple[str, ...] = ()

    @property
    def exception(self) -> str:
        return self.signature.exception.rpartition(".")[2] if self.signature else "failure"


class FailureLog:
    """Only logged reports count: plugins that retry a test make reports which they never log."""

    def __init__(self) -> None:
        self.failures: list[Failure] = []
        self.skipped = False
        self._made: dict[str, Failure] = {}

    def report_made(
        self, item: pytest.Item, call: pytest.CallInfo[Any], report: pytest.TestReport
    ) -> None:
        self._made.pop(call.when, None)
        if call.excinfo is None or not report.failed:
            return
        error = call.excinfo.value
        if is_hypothesis_test(item) and "distinct failures in explicit" in message_of(error):
            error = getattr(error, "exceptions", [error])[0]
        self._made[call.when] = Failure(
            call.when,
            signature_of(error, str(item.path)),
            message_of(error)[:_LONGEST_MESSAGE],
            _notes(error),
        )

    def report_logged(self, report: pytest.TestReport) -> None:
        self.skipped |= report.skipped
        if report.failed:
            if made := self._made.pop(report.when, None):
                self.failures.append(made)
            elif not self.failures:  # otherwise this only sums up its failed subtests
                self.failures.append(Failure(report.when, None))


def _notes(error: BaseException) -> tuple[str, ...]:
    members = getattr(error, "exceptions", ()) if isinstance(error, BaseExceptionGroup) else ()
    notes = (note for each in (error, *members) for note in getattr(each, "__notes__", ()))
    return tuple(str(note)[:_LONGEST_MESSAGE] for note in notes)
