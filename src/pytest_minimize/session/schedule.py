"""From a run's failures to its results: first every edit, and then a small test for each cause."""

from __future__ import annotations

import os
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import pytest

from ..change.summary import Change
from ..observe.failure import is_hypothesis_test
from ..reduction.finding import Finding, Known, RealFailure, Reduced, Unreduced
from ..reduction.investigation import Investigation
from ..reduction.matcher import Matcher
from ..reduction.reduce import Check, duplicate_of, fault, reduce
from ..reduction.verify import saved_path
from ..remarks import Doubt, Phrase, Reason, Remark, Status
from ..report.describe import describe
from ..report.result import Result
from ..reproduction.listing import ListedInput, ListedTest
from ..runner.deadline import Effort
from ..runner.protocol import Address
from ..runner.task import FailedTest, Run, Task
from .grouping import Group, grouped

_LEAST_SHARE = 2.0  # seconds; in less, a new pytest could not even check the command
_SHARE_OF_THE_EDITS = 2 / 3  # of the total budget
_MOST_STAND_INS = 3  # of a cause, if the cheapest does not fail again or cannot shrink
_SHORT_ENOUGH = 200  # characters
_NO_ANSWER = (Status.NOT_REPRODUCED, Status.INCONCLUSIVE, Status.ERROR)
# Thousands of cases can fail one assertion. They are tried until they stop showing anything new.
_MOST_FINDINGS, _MOST_IN_VAIN = 10, 6
# In pytest's own process, these would store a candidate's values in the user's files.
_UPDATE_MODES = ("update_snapshots", "snapshot_update", "inline_snapshot", "force_regen")
_GENERATED = ("Falsifying example", "Failing test case")


class Audience(Protocol):
    """Whoever hears of results during the run. The first of each list stands for the others."""

    def show_change(self, results: list[Result]) -> None: ...

    def show_cause(self, results: list[Result]) -> None: ...


def minimize_all(failed: list[FailedTest], run: Run, audience: Audience) -> list[Result]:
    try:
        for secret in run.real.secrets(run.invocation.environment, run.invocation.config):
            run.secrets.add(*secret)
        run.real.watch_later_imports()
        schedule = Schedule(run, audience, len(failed))
        schedule.work_through(failed)
        return schedule.results(failed)
    except Exception:  # a fault of ours must not change pytest's exit code
        error = fault(Reason.FAULT, traceback.format_exc())
        return run.secrets.masked([describe(RealFailure(t.item.nodeid), error) for t in failed])


def interrupted(failed: list[FailedTest]) -> list[Result]:
    finding = Unreduced(Status.SKIPPED, Reason.RUN_INTERRUPTED())
    return [describe(RealFailure(test.item.nodeid), finding) for test in failed]


def _not_worth_a_rerun(test: FailedTest) -> Unreduced | None:
    item, config, settings, failure = test.item, test.item.config, test.settings, test.failure
    titles = [note.partition("\n")[0] for note in failure.notes]
    if settings.opted_out:
        reason = Reason.OPTED_OUT()
    elif failure.signature is None:
        reason = Reason.NOTHING_RAISED()
    elif not isinstance(item, pytest.Function | pytest.DoctestItem):
        reason = Reason.NOT_A_FUNCTION()
    elif settings.match and not Matcher([failure], settings.match).has_wanted_message(failure):
        reason = Reason.OTHER_MESSAGE(pattern=settings.match.pattern)
    elif settings.isolation == "none" and any(config.getoption(m, None) for m in _UPDATE_MODES):
        reason = Reason.UPDATES_SNAPSHOTS()
    elif is_hypothesis_test(item) and not any("explicit example" in title for title in titles):
        found = (note.partition(": ")[2] for note in failure.notes if note.startswith(_GENERATED))
        inputs = [ListedInput("Hypothesis", Phrase.OWN_RESULT(), code) for code in found]
        reason = Reason.GENERATED() if inputs else Reason.NO_EXAMPLE_FAILED()
        return Unreduced(Status.SKIPPED, reason, test=ListedTest(inputs=inputs))
    else:
        return None
    return Unreduced(Status.SKIPPED, reason)


def _after_an_edit(finding: Finding, files: list[str]) -> Finding:
    """Doubts or drops a finding, as its reruns may have mixed old code with new."""
    if isinstance(finding, Reduced):
        return finding.noting(Doubt.CODE_CHANGED(files=files))
    if finding.is_for(Reason.REACHES_SERVERS):
        return finding
    reason = Reason.CODE_CHANGED(files=files)
    return Unreduced(Status.SKIPPED, reason, reruns=finding.reruns, seconds=finding.seconds)


def _rank(finding: Finding) -> int:
    """Returns how poor a finding is: 0 if no other test of its cause could do better."""
    if finding.status in _NO_ANSWER:
        return 3
    if isinstance(finding, Reduced):
        is_stuck = not finding.has_edits and finding.size_after > _SHORT_ENOUGH
        return int(is_stuck or (bool(finding.left_whole) and not finding.change))
    is_stuck = finding.is_for(Reason.NOTHING_TO_REDUCE, Reason.NO_SMALLER, Reason.LINE_FAILS)
    return 2 if is_stuck or finding.status is Status.DECLINED else 0


def _stand_ins(tests: list[FailedTest]) -> list[FailedTest]:
    """Puts other functions first, since another case of the same one is likely to end alike."""
    firsts = set({Address.of(test.item).function: test for test in reversed(tests)}.values())
    return sorted(tests, key=lambda test: test not in firsts)[:_MOST_STAND_INS]


class Schedule:
    def __init__(self, run: Run, audience: Audience, failures: int) -> None:
        self._run, self._audience, self._known = run, audience, Known(failures)
        self._investigation = Investigation(run, self._announce)
        self._end = time.monotonic() + run.settings.total_budget
        self._findings: dict[FailedTest, Finding] = {}

    def work_through(self, failed: list[FailedTest]) -> None:
        self._findings = {test: why for test in failed if (why := _not_worth_a_rerun(test))}
        eligible = [test for test in failed if test not in self._findings]
        groups = grouped(eligible, lambda test: os.path.exists(saved_path(test)))
        self._investigation.look_into([group.tests for group in groups], self._share_for_an_edit)
        for number, cause in enumerate(causes := self._by_cause(groups)):
            self._work_on(cause, len(causes) - number)

    def results(self, tests: Sequence[FailedTest]) -> list[Result]:
        return self._described([(test, self._findings[test]) for test in tests])

    def _by_cause(self, groups: list[Group]) -> list[Group]:
        """Returns the causes that have a change, and then what is left of the groups."""
        causes, investigation = self._investigation.causes, self._investigation
        if self._run.settings.duplicates:
            return [Group([test], group.key) for group in groups for test in group.tests]
        found = {cause: Group([*cause.tests], cause.cure.change.identity) for cause in causes.all}
        rest = []
        for group in groups:
            tests = [test for test in group.tests if not causes.of(test)]
            if cause := next(filter(None, map(causes.of, group.tests)), None):
                # Those for which the trials had no time go with the others that fail in this way.
                found[cause].tests += (test for test in tests if not investigation.has_tried(test))
                tests = list(filter(investigation.has_tried, tests))
            rest += [replace(group, tests=tests)] * bool(tests)
        return sorted(found.values(), key=lambda group: -len(group.tests)) + rest

    def _work_on(self, group: Group, sharers: int) -> None:
        findings, tests = self._findings, group.tests
        check = Check(group.key, None) if group.is_check and len(tests) > 1 else None
        efforts = [self._investigation.efforts.get(test, Effort()) for test in tests]
        spent = Effort(sum(each.seconds for each in efforts), sum(each.reruns for each in efforts))
        budget = self._share(tests[0], sharers, spent.seconds)
        tried = list(self._attempts(group, check, budget, spent))
        leader = min(tried, key=lambda test: _rank(findings[test]))
        finding, name = findings[leader], findings[leader].same_as or leader.item.nodeid
        # One that gave no answer may have another cause, while one that could not shrink has not.
        apart = {t for t in tried if findings[t].status in _NO_ANSWER and not findings[t].change}
        rest = [test for test in tests if test is not leader and test not in apart]
        findings[leader] = replace(finding, cause=self._cause_of(finding, group))
        self._known.add(self._real_failure(leader), findings[leader])
        is_edited = bool(self._run.real.edits.changed())
        findings |= {test: self._as_duplicate(test, name, is_edited) for test in rest}
        if finding.earlier or (check and (finding.cause or finding.status in _NO_ANSWER)):
            untried = [test for test in rest if test not in tried and not findings[test].change]
            self._look_for_others(untried, check and Check(group.key, name), sharers)
        # Other groups may hold more victims of the same edit.
        if finding.change and not (finding.same_as or finding.earlier):
            others = [test for test in rest if findings[test].same_as == name]
            self._audience.show_cause(self.results([leader, *others]))

    def _cause_of(self, finding: Finding, group: Group) -> str | None:
        if self._run.settings.duplicates or finding.same_as:
            return None
        return finding.cause or (finding.change.identity if finding.change else group.key)

    def _attempts(
        self, group: Group, check: Check | None, budget: float, spent: Effort
    ) -> Iterator[FailedTest]:
        """Yields each test that it has tried. They share the budget."""
        lead = self._investigation.lead
        alike = [test for test in group.tests if lead(test).cure is lead(group.tests[0]).cure]
        for test in _stand_ins(alike):
            finding = self._findings[test] = self._reduce(test, check, budget, spent)
            yield test
            spent = Effort(finding.seconds)
            is_over = self._reason_to_stop() or budget - spent.seconds < _LEAST_SHARE
            if is_over or not _rank(finding):
                return

    def _look_for_others(self, tests: list[FailedTest], check: Check | None, sharers: int) -> None:
        """Reduces tests that may have another polluter, or shrink to a case with other lines."""
        in_vain, found = 0, 1
        for test in tests:
            if in_vain == _MOST_IN_VAIN or found == _MOST_FINDINGS or self._reason_to_stop():
                return
            finding = self._reduce(test, check, self._share(test, sharers), Effort())
            self._findings[test] = finding
            self._known.add(self._real_failure(test), finding)
            is_new = isinstance(finding, Reduced)
            in_vain, found = 0 if is_new else in_vain + 1, found + is_new

    def _reduce(
        self, test: FailedTest, check: Check | None, budget: float, spent: Effort
    ) -> Finding:
        if reason := self._reason_to_stop():
            return Unreduced(Status.SKIPPED, reason, change=self._investigation.lead(test).change)
        task = Task(test, self._run, budget, spent)
        finding = reduce(task, self._known, self._investigation, check)
        files = task.relative(self._run.real.edits.changed())
        return _after_an_edit(finding, files) if files else finding

    def _as_duplicate(self, test: FailedTest, first: str, is_edited: bool) -> Finding:
        change = None if is_edited else self._investigation.lead(test).change
        finding = duplicate_of(first, Reason.SAME_CHANGE if change else Reason.SAME_PLACE)
        return replace(finding, change=change)

    def _announce(self, change: Change, tests: Sequence[FailedTest]) -> None:
        if not self._run.real.edits.changed() and change.identity not in self._known.causes:
            finding = Unreduced(Status.SKIPPED, change=change)
            self._audience.show_change(self._described([(test, finding) for test in tests]))

    def _described(self, findings: list[tuple[FailedTest, Finding]]) -> list[Result]:
        results = [describe(self._real_failure(test), finding) for test, finding in findings]
        return self._run.secrets.masked(results)

    def _real_failure(self, test: FailedTest) -> RealFailure:
        return RealFailure.of(test, self._run.invocation.folder)

    @property
    def _left(self) -> float:
        return self._end - time.monotonic()

    def _share(self, test: FailedTest, sharers: int, spent: float = 0.0) -> float:
        return min(test.settings.budget, spent + max(self._left / sharers, _LEAST_SHARE))

    def _share_for_an_edit(self, test: FailedTest) -> float:
        left = self._left - (1 - _SHARE_OF_THE_EDITS) * self._run.settings.total_budget
        is_over = left < _LEAST_SHARE or self._run.interruption.cause
        return 0 if is_over else min(test.settings.budget, left)

    def _reason_to_stop(self) -> Remark | None:
        if signal := self._run.interruption.cause:
            return Reason.SIGNAL_FIRST(signal=signal)
        total = self._run.settings.total_budget
        return Reason.TOTAL_SPENT(total=total) if self._left <= 0 else None
