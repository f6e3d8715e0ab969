"""Sharing the time among a run's failures, so that every cause gets a turn."""

from __future__ import annotations

import contextlib
import os
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pytest

from ..observe.failure import is_hypothesis_test
from ..reduction.change import wants_the_change
from ..reduction.finding import Finding, Known, Origin, Reduced, Unreduced
from ..reduction.matcher import Matcher
from ..reduction.reduce import fault, reduce
from ..reduction.same_change import mended_by
from ..reduction.verify import saved_path
from ..remarks import Detail, Doubt, Note, Phrase, Reason, Remark, Status
from ..report.describe import describe
from ..report.result import Result, to_text
from ..reproduction.listing import ListedInput, ListedTest
from ..reproduction.store import write_memo
from ..runner.protocol import Address
from ..runner.task import FailedTest, Run, Task
from .grouping import Family, Group, families

_LEAST_SHARE = 2.0  # seconds; in less, a new pytest could not even check the command
_MOST_STAND_INS = 3  # of a group, if the cheapest does not fail again or cannot shrink
_SHORT_ENOUGH = 200  # characters
_NO_ANSWER = (Status.NOT_REPRODUCED, Status.INCONCLUSIVE, Status.ERROR)
# Thousands of cases can fail one assertion. They are tried until they stop showing anything new.
_MOST_FINDINGS, _MOST_IN_VAIN, _SECONDS_IN_VAIN = 10, 120, 30
# In pytest's own process, these would store a candidate's values in the user's files.
_UPDATE_MODES = ("update_snapshots", "snapshot_update", "inline_snapshot", "force_regen")
_GENERATED = ("Falsifying example", "Failing test case")


@dataclass
class _Turns:
    """Those that a family has had."""

    family: Family
    tried: int = 0
    findings: int = 0
    in_vain: int = 0
    seconds_in_vain: float = 0.0

    def note(self, finding: Finding) -> None:
        self.tried += 1
        if isinstance(finding, Unreduced):
            self.in_vain += 1
            self.seconds_in_vain += finding.seconds
        else:
            self.findings += 1
            self.in_vain, self.seconds_in_vain = 0, 0.0

    @property
    def are_enough(self) -> bool:
        is_in_vain = self.in_vain >= _MOST_IN_VAIN or self.seconds_in_vain > _SECONDS_IN_VAIN
        return is_in_vain or self.findings >= _MOST_FINDINGS


def minimize_all(failed: list[FailedTest], run: Run) -> list[Result]:
    try:
        for secret in run.real.secrets(run.invocation.environment, run.invocation.config):
            run.secrets.add(*secret)
        run.real.watch_later_imports()
        findings = _Schedule(run, len(failed)).work_through(failed)
        results = [
            describe(Origin.of(t, run.invocation.folder), findings[t.position]) for t in failed
        ]
    except Exception:  # a fault of ours must not change pytest's exit code
        error = fault(Reason.FAULT, traceback.format_exc())
        results = [describe(Origin(test.item.nodeid), error) for test in failed]
    return run.secrets.masked(results)


def _not_worth_a_rerun(test: FailedTest) -> Unreduced | None:
    item, settings, failure = test.item, test.settings, test.failure
    titles = [note.partition("\n")[0] for note in failure.notes]
    if settings.opted_out:
        reason = Reason.OPTED_OUT()
    elif failure.signature is None:
        reason = Reason.NOTHING_RAISED()
    elif not isinstance(item, pytest.Function | pytest.DoctestItem):
        reason = Reason.NOT_A_FUNCTION()
    elif settings.match and not Matcher([failure], settings.match).has_wanted_message(failure):
        reason = Reason.OTHER_MESSAGE(pattern=settings.match.pattern)
    elif settings.isolation == "none" and any(
        item.config.getoption(m, None) for m in _UPDATE_MODES
    ):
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
    """Reruns may have mixed the code that failed with the new code, or found no source for it."""
    if isinstance(finding, Reduced):
        return replace(finding, memo=None).noting(Doubt.CODE_CHANGED(files=files))
    if finding.is_for(Reason.REACHES_SERVERS):
        return finding
    reason = Reason.CODE_CHANGED(files=files)
    return Unreduced(Status.SKIPPED, reason, reruns=finding.reruns, seconds=finding.seconds)


def _rank(finding: Finding) -> int:
    """0 if no other test of its group could give a better one."""
    if finding.status in _NO_ANSWER:
        return 3
    if isinstance(finding, Reduced):
        is_stuck = not finding.has_edits and finding.size_after > _SHORT_ENOUGH
        return int(is_stuck or bool(finding.left_whole))
    is_stuck = finding.is_for(Reason.NOTHING_TO_REDUCE, Reason.NO_SMALLER, Reason.LINE_FAILS)
    return 2 if is_stuck or finding.status is Status.DECLINED else 0


def _lacks_a_change(finding: Finding) -> bool:
    """It had no search of its own, or is a test that no commit passes, as a new one may be."""
    if (
        finding.change
        or finding.earlier
        or finding.is_for(Reason.CANNOT_SAVE, Reason.REACHES_SERVERS)
    ):
        return False
    fails_alone = finding.status in (Status.MINIMAL, Status.PARTIAL, Status.DECLINED)
    return fails_alone or finding.is_for(
        Reason.SAME_PLACE,
        Reason.SAME_REDUCTION,
        Reason.ENOUGH_ALIKE,
        Reason.NOTHING_TO_REDUCE,
        Reason.LINE_FAILS,
    )


def _stand_ins(tests: list[FailedTest]) -> list[FailedTest]:
    """The cheapest first. Another case of the same function is likely to end as that one did."""
    firsts = {Address.of(test.item).function: test for test in reversed(tests)}
    others = [test for test in tests if firsts[Address.of(test.item).function] is not test]
    own = [test for test in tests if firsts[Address.of(test.item).function] is test]
    return [*own, *others][:_MOST_STAND_INS]


class _Schedule:
    def __init__(self, run: Run, failures: int) -> None:
        self._run, self._known = run, Known(failures)
        self._end = time.monotonic() + run.settings.total_budget
        self._findings: dict[int, Finding] = {}  # by position
        self._cut_short: list[tuple[FailedTest, float]] = []  # with the share that each had

    def work_through(self, failed: list[FailedTest]) -> dict[int, Finding]:
        self._findings = {t.position: why for t in failed if (why := _not_worth_a_rerun(t))}
        eligible = [test for test in failed if test.position not in self._findings]
        found = families(eligible, lambda test: os.path.exists(saved_path(test)))
        if self._run.settings.duplicates:
            for family in found:
                family.groups = [Group([t], None) for group in family.groups for t in group.tests]
        waiting = [_Turns(family) for family in found]
        while waiting:
            has_more = any(len(each.family.groups) > 1 for each in waiting)  # they share one turn
            for number, turns in enumerate(waiting):
                self._take_turn(turns, len(waiting) - number + has_more)
            waiting = [turns for turns in waiting if turns.family.groups]
        self._spend_the_rest()
        self._point_at_leaders(failed)
        self._try_known_changes(eligible)
        return self._findings

    def _take_turn(self, turns: _Turns, sharers: int) -> None:
        family, findings = turns.family, self._findings
        if reason := self._reason_to_stop(turns):
            while family.groups:
                leader, *rest = (group := family.groups.pop()).tests
                findings[leader.position] = Unreduced(Status.SKIPPED, reason, cause=group.cause)
                self._add_duplicates(rest, leader.item.nodeid)
            return
        group = family.groups.pop(0)
        tried = list(self._attempts(group, turns, sharers))
        names = {test.item.nodeid for test in tried}
        own = (test for test in tried if findings[test.position].same_as not in names)
        leader = min(own, key=lambda test: _rank(findings[test.position]))
        finding = findings[leader.position]
        # One that gave no answer may have another cause, while one that could not shrink has not.
        apart = {t.position for t in tried if findings[t.position].status in _NO_ANSWER}
        rest = [t for t in group.tests if t is not leader and t.position not in apart]
        turns.note(finding)
        cause = None if self._run.settings.duplicates else finding.cause
        if finding.earlier:  # the others may have another polluter, or need none
            family.groups += (Group([test], None) for test in rest)
        else:
            cause = cause if finding.same_as else group.cause or cause
            self._add_duplicates(rest, finding.same_as or leader.item.nodeid)
        findings[leader.position] = replace(finding, cause=cause)

    def _attempts(self, group: Group, turns: _Turns, sharers: int) -> Iterator[FailedTest]:
        for test in _stand_ins(group.tests):
            family = None if test.settings.duplicates else turns.family.key
            share = self._share(test, sharers)
            finding = self._findings[test.position] = self._reduce(
                test, share, family, not turns.tried
            )
            if finding.wants_more_time:
                self._cut_short.append((test, share))
            yield test
            if not _rank(finding) or self._run.interruption.cause or self._left <= 0:
                return

    def _reduce(
        self, test: FailedTest, share: float, family: str | None, is_first: bool
    ) -> Finding:
        run, origin = self._run, Origin.of(test, self._run.invocation.folder)
        finding = reduce(task := Task(test, run, share), self._known, family, is_first=is_first)
        if files := task.relative(run.real.edits.changed()):
            finding = _after_an_edit(finding, files)
        self._known.add(origin, finding)
        if isinstance(finding, Reduced) and finding.memo:
            lasting = tuple(
                each
                for each in finding.remarks
                if not isinstance(each.kind, Detail) and each.kind is not Note.NO_CHANGE
            )
            result = run.secrets.masked(describe(origin, replace(finding, remarks=lasting)))
            with contextlib.suppress(OSError):
                write_memo(replace(finding.memo, result=to_text([result])), saved_path(test))
        return finding

    def _spend_the_rest(self) -> None:
        """What the quick causes did not need goes to those that their share cut short."""
        for number, (test, first_share) in enumerate(self._cut_short):
            share = self._share(test, len(self._cut_short) - number)
            if (
                share <= first_share / 2
                or self._left <= _LEAST_SHARE
                or self._run.interruption.cause
            ):
                continue
            first, second = self._findings[test.position], self._reduce(test, share, None, True)
            is_smaller = isinstance(first, Unreduced) or second.size_after <= first.size_after
            self._findings[test.position] = replace(
                second if is_smaller and not isinstance(second, Unreduced) else first,
                cause=first.cause,
                reruns=first.reruns + second.reruns,
                seconds=first.seconds + second.seconds,
            )

    def _point_at_leaders(self, failed: list[FailedTest]) -> None:
        """A test that others were found to be like may since have given way to a better one."""
        firsts = {test.item.nodeid: self._findings[test.position].same_as for test in failed}
        for position, finding in self._findings.items():
            if finding.same_as and (leader := firsts.get(finding.same_as)):
                reason = Reason.SAME_PLACE(first=leader)
                self._findings[position] = replace(finding, same_as=leader, reason=reason)

    def _try_known_changes(self, tests: list[FailedTest]) -> None:
        findings = self._findings
        changes = {f.change.change.identity: f.change for f in findings.values() if f.change}
        untried = [
            test
            for test in tests
            if _lacks_a_change(findings[test.position])
            and wants_the_change(test.settings)
            and not self._run.servers_of(test.position)
        ]
        seconds = (
            0 if self._run.real.edits.changed() else min(self._left, self._run.settings.budget)
        )
        for position, found in mended_by(list(changes.values()), untried, self._run, seconds):
            change = replace(found.change, mends_reproduction=None)
            finding = findings[position]
            outdated = (Note.NO_CHANGE, Detail.NO_CHANGE)
            remarks = tuple(each for each in finding.remarks if each.kind not in outdated)
            findings[position] = replace(
                finding, change=found._replace(change=change), remarks=remarks
            )

    @property
    def _left(self) -> float:
        return self._end - time.monotonic()

    def _share(self, test: FailedTest, sharers: int) -> float:
        return min(test.settings.budget, max(self._left / sharers, _LEAST_SHARE))

    def _reason_to_stop(self, turns: _Turns) -> Remark | None:
        if signal := self._run.interruption.cause:
            return Reason.SIGNAL_FIRST(signal=signal)
        if self._left <= 0:
            return Reason.TOTAL_SPENT(total=self._run.settings.total_budget)
        if turns.are_enough and not self._run.settings.duplicates:
            return Reason.ENOUGH_ALIKE(count=turns.tried)
        return None

    def _add_duplicates(self, tests: list[FailedTest], first: str) -> None:
        duplicate = Unreduced(Status.DUPLICATE, Reason.SAME_PLACE(first=first), same_as=first)
        self._findings |= {test.position: duplicate for test in tests}
