"""Sharing the time among a run's failures, so that every cause gets a turn."""

from __future__ import annotations

import os
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from ..report.causes import duplicate_of
from ..report.result import Result, Status
from ..report.text import counted
from ..runner.reference import Reference
from .baseline import Unreduced
from .bench import Bench
from .eligibility import check_eligible
from .failed import FailedTest, blank_result
from .grouping import Family, Group, families
from .memory import was_saved
from .reduction import Assignment, minimize

_LEAST_SHARE = 2.0  # seconds; in less, a new pytest could not even check the command
_MOST_STAND_INS = 3  # of a group, if the cheapest does not fail again
_NO_ANSWER = (Status.NOT_REPRODUCED, Status.INCONCLUSIVE, Status.ERROR)
# Thousands of cases can fail one assertion. They are tried until they stop showing anything new.
_MOST_FINDINGS, _MOST_IN_VAIN, _SECONDS_IN_VAIN = 10, 120, 30


@dataclass
class _Progress:
    family: Family
    tried: int = 0
    findings: int = 0
    in_vain: int = 0
    seconds_in_vain: float = 0.0


def _wanted_more_time(result: Result) -> bool:
    return "--minimize-total-budget" in (result.reason or "")


def minimize_all(failed: list[FailedTest], bench: Bench, session: pytest.Session) -> list[Result]:
    if against := bench.settings.against:
        bench.reference = Reference(against, bench.invocation, session.items)
    bench.secrets.add_those_of(os.environ)  # a conftest may have loaded more
    try:
        results = _Agenda(bench).work_through(failed)
    except Exception as error:  # a fault of ours must not change pytest's exit code
        reason, trace = f"{error!r} (-v shows the traceback)", traceback.format_exc()
        results = [Result(t.item.nodeid, Status.ERROR, reason, details=[trace]) for t in failed]
    for result in results:
        bench.secrets.mask(result)
    return results


class _Agenda:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._deadline = time.monotonic() + bench.settings.total_budget
        self._results: dict[int, Result] = {}  # by position
        self._cut_short: list[Assignment] = []

    def work_through(self, failed: list[FailedTest]) -> list[Result]:
        self._bench.failures = len(failed)
        found = families(filter(self._is_eligible, failed), was_saved)
        if self._bench.settings.duplicates:
            for family in found:
                family.groups = [Group([t], None) for group in family.groups for t in group.tests]
        waiting = [_Progress(family) for family in found]
        while waiting:
            has_more = any(len(each.family.groups) > 1 for each in waiting)  # they share one turn
            for number, progress in enumerate(waiting):
                self._take_turn(progress, len(waiting) - number + has_more)
            waiting = [progress for progress in waiting if progress.family.groups]
        self._spend_the_rest()
        return [self._results[position] for position in sorted(self._results)]

    def _is_eligible(self, test: FailedTest) -> bool:
        result = blank_result(test, self._bench.invocation.folder)
        try:
            check_eligible(test, result)
        except Unreduced as refusal:
            result.status, result.reason = refusal.status, refusal.reason
            self._results[test.position] = result
            return False
        return True

    def _take_turn(self, progress: _Progress, turns: int) -> None:
        family = progress.family
        if reason := self._reason_to_stop(progress):
            while family.groups:
                self._skip(family.groups.pop(), reason)
            return
        group = family.groups.pop(0)
        attempts = list(self._attempts(group, progress, turns))
        first = attempts[-1] if attempts[-1].status not in _NO_ANSWER else attempts[0]
        progress.tried += 1
        if first.command:
            progress.findings, progress.in_vain, progress.seconds_in_vain = (
                progress.findings + 1,
                0,
                0,
            )
        else:
            progress.in_vain += 1
            progress.seconds_in_vain += first.seconds
        rest = group.tests[len(attempts) :]
        if self._bench.settings.duplicates:
            first.cause = None
        if first.earlier:  # the others may have another polluter, or need none
            family.groups += (Group([test], None) for test in rest)
            return
        if not first.same_as:
            first.cause = group.cause or first.cause
        elif rest:
            first = next(r for r in self._results.values() if r.nodeid == first.same_as)
        for test in rest:
            self._add_duplicate(test, first)

    def _attempts(self, group: Group, progress: _Progress, turns: int) -> Iterator[Result]:
        for test in group.tests[:_MOST_STAND_INS]:
            family = None if test.settings.duplicates else progress.family.key
            assignment = Assignment(test, self._share(test, turns), family, not progress.tried)
            self._results[test.position] = result = minimize(assignment, self._bench)
            if _wanted_more_time(result):
                self._cut_short.append(assignment)
            yield result
            if result.status not in _NO_ANSWER or self._bench.interruption or self._left <= 0:
                return

    def _spend_the_rest(self) -> None:
        """What the quick causes did not need goes to those that their share cut short."""
        for number, earlier in enumerate(self._cut_short):
            test = earlier.test
            share = self._share(test, len(self._cut_short) - number)
            if (
                share > earlier.budget / 2
                and self._left > _LEAST_SHARE
                and not self._bench.interruption
            ):
                before = self._results[test.position]
                result = minimize(Assignment(test, share), self._bench)
                reruns, seconds = before.reruns + result.reruns, before.seconds + result.seconds
                if result.command and (
                    not before.command or result.size_after <= before.size_after
                ):
                    result.cause = before.cause
                    self._results[test.position] = before = result
                before.reruns, before.seconds = reruns, seconds

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _share(self, test: FailedTest, turns: int) -> float:
        return min(test.settings.budget, max(self._left / turns, _LEAST_SHARE))

    def _reason_to_stop(self, progress: _Progress) -> str | None:
        if self._bench.interruption:
            return f"not tried: {self._bench.interruption} came first"
        if self._left <= 0:
            total = self._bench.settings.total_budget
            return f"not tried: the total of {total:g} s ran out; raise --minimize-total-budget"
        is_in_vain = (
            progress.in_vain >= _MOST_IN_VAIN or progress.seconds_in_vain > _SECONDS_IN_VAIN
        )
        if (
            is_in_vain or progress.findings >= _MOST_FINDINGS
        ) and not self._bench.settings.duplicates:
            others = counted(progress.tried, "other failure")
            return (
                f"not tried: {others} in the same place came first; --minimize-duplicates tries all"
            )
        return None

    def _skip(self, group: Group, reason: str) -> None:
        leader, *rest = group.tests
        self._results[leader.position] = first = blank_result(leader, self._bench.invocation.folder)
        first.status, first.reason, first.cause = Status.SKIPPED, reason, group.cause
        for test in rest:
            self._add_duplicate(test, first)

    def _add_duplicate(self, test: FailedTest, first: Result) -> None:
        result = blank_result(test, self._bench.invocation.folder)
        self._results[test.position] = duplicate_of(first, result, "it fails in the same place as")
