"""Finding the edits that broke a test: the fewest whose undoing makes it pass as it is written."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..change.edit import in_order
from ..change.nearest import Course
from ..change.passes import TODAY, Mix, MixPasses, MixStage
from ..change.summary import Change
from ..options import Settings
from ..remarks import Caution, Detail, Note, Phrase, Remark
from ..runner.checkout import Checkout
from ..runner.scenario import Observation
from ..runner.task import FailedTest
from ..runner.trials import Trial, Trials
from ..search.flakiness import CONFIRMATION, StrictGate
from ..search.gate import SearchCut, Standing
from ..search.oracle import Answer, OneAtATime, Stopped, Verdict
from ..versions.distributions import Package
from .ends import FAULTS, Ends, course_of, fails_alike, failure_of
from .past import Past

_CONFIRMATION = "CRC"  # most flaky tests pass more often than they fail
_RUNS_IN_A_PROCESS = 3  # of a quick test, in each of those trials
_PATIENCE = 4
_SHARE = 2 / 3  # of the budget; the rest is for the confirmation and the small test
_SHARE_OF_PACKAGES = 1 / 2  # a script for the library is to come, too
_SHARE_OF_GUESSES = 1 / 3  # they may well be in vain
_UNDONE = "the code without the change"
_PASSES = Answer(Verdict.REPRODUCES, fresh=True)
_FAILS = Answer(Verdict.DOES_NOT, fresh=True)


def wants_the_change(settings: Settings) -> bool:
    # One lucky run of an intermittent test would pass for a cure.
    return "change" in settings.only and not settings.intermittent


@dataclass(frozen=True, eq=False)
class Cure:
    """A change, with today's code as it is without that."""

    change: Change
    mix: Mix
    undone: Checkout
    past: Past

    @classmethod
    def of(cls, mix: Mix, today: Checkout, past: Past) -> Cure | None:
        undone = checkout_of(mix, today)
        return cls(past.described(mix), mix, undone, past) if undone else None

    @functools.cached_property
    def parts(self) -> frozenset[Hashable]:
        """Its edits, as keys that do not depend on the commit that they were found against."""
        edits = frozenset((e.file, e.start, e.end, e.old) for e in self.mix.undone)
        return edits or frozenset(package.name for package in self.mix.packages)

    def saved(self, test: FailedTest) -> Cure:
        """Returns the cure with a patch that has been written under the name of that test."""
        return replace(self, change=self.past.saved(self.change, self.mix, test))

    def joined(self, others: Sequence[Cure]) -> Cure | None:
        edits = {e for each in others if each.mix.diff is self.mix.diff for e in each.mix.undone}
        mix = self.mix.of(in_order(edits), MixStage.EXPLICIT)
        return Cure.of(mix, self.undone, self.past) if edits > self.mix.undone else None


def checkout_of(mix: Mix, today: Checkout) -> Checkout | None:
    """Returns today's checkout with the mix undone, or None if the mix is invalid."""
    if (files := mix.files()) is None:
        return None
    return replace(today, files=files, is_mix=bool(mix.key), name=_UNDONE)


class Mixes(OneAtATime):
    """An oracle for mixes. What has to reproduce here is that the test passes."""

    def __init__(
        self, trials: Trials, test: FailedTest, ends: Ends, others: Sequence[FailedTest]
    ) -> None:
        """The `others` have to pass as well."""
        self._tests = [test, *others]
        self._activity: Remark | None = None
        self._trials, self._deadline, self._test, self._ends = trials, trials.deadline, test, ends
        self._control = ends.control
        self._has_it_all = test.settings.only <= {"change", "order"}  # of the budget
        self._passed: set[object] = set()  # these do not hang, though a busy machine may stall
        self._seconds = min(ends.control.seconds, ends.there.seconds)  # of a trial, lately
        self._may_repeat, self._times = not trials.order.earlier, 1
        self._confirmation = _CONFIRMATION

    def course(self, names: tuple[str, ...]) -> Course:
        """Reruns today's code, and returns where the test goes in these files.

        This also serves as the first trial of the confirmation, so it costs hardly anything.
        """
        limit = _PATIENCE * self._ends.limit_for_a_mix
        trial = Trial(self._ends.today, limit, times=self._repeats, functions_in=names)
        seen = self._trials.run(trial, [self._test])[self._test]
        if fails_alike(self._test, seen):  # alone, its values may be others than among the rest
            self._control = seen
        self._may_repeat &= seen.is_steady
        is_doubtful = seen.passed or not seen.is_steady
        self._confirmation = CONFIRMATION if is_doubtful else _CONFIRMATION[1:]
        return course_of(seen, names)

    def ask(self, mix: Mix) -> Answer | None:
        ends = self._ends
        if (checkout := checkout_of(mix, ends.today)) is None:
            return None
        if not self._passed and ends.reference and checkout.has_the_files_of(ends.older):
            self._passed.add(mix.key)
            return _PASSES
        limit = ends.limit_for_a_mix * (_PATIENCE if mix.key in self._passed else 1)
        seen = self._run(Trial(checkout, limit, times=self._times))
        if seen.passed:
            self._passed.add(mix.key)
            return _PASSES
        is_alike = failure_of(seen) == failure_of(self._control)
        return _FAILS if is_alike else Answer(Verdict.INCONCLUSIVE, fresh=True)

    def confirmation(self) -> Iterator[str]:
        """Yields the order of its trials. Repeats within one process save most of them."""
        could_repeat, self._times = self._may_repeat, self._repeats
        yield from self._confirmation
        self._times = 1
        yield from CONFIRMATION if could_repeat != self._may_repeat else ()

    @property
    def _repeats(self) -> int:
        is_cheap = (_RUNS_IN_A_PROCESS - 1) * self._test.own_seconds < self._seconds / 2
        return _RUNS_IN_A_PROCESS if self._may_repeat and is_cheap else 1

    def name_packages(self, packages: Sequence[Package]) -> None:
        self._activity = Phrase.INSIDE_PACKAGES(names=[each.name for each in packages])
        self._deadline.check(self._activity)

    def has_time_to_search(self, best: Mix) -> bool:
        self._deadline.check(self._activity or Phrase.UNDOING(count=best.size))
        return self._has_time

    def check(self) -> None:
        """Raises once the search has to end. It is for long work between two trials."""
        self._deadline.check()
        if not self._has_time:
            raise SearchCut

    @property
    def _has_time(self) -> bool:
        deadline, trials = self._deadline, len(_CONFIRMATION) + 1
        may_go_on = self._has_it_all and trials * self._seconds < deadline.left
        share = _SHARE_OF_PACKAGES if self._activity else _SHARE
        return may_go_on or deadline.elapsed < share * deadline.budget

    def _run(self, trial: Trial) -> Observation:
        each = self._trials.run(trial, self._tests)
        seen = next((each[test] for test in self._tests if not each[test].passed), each[self._test])
        self._may_repeat &= seen.is_steady  # it may be flaky, or pass just once in a process
        if seen.ending.is_ordinary:
            self._seconds = min(seen.seconds, 2 * self._seconds)  # new files are slow only once
        return seen

    def refresh(self) -> None:
        self._times = 1


def find_cure(
    trials: Trials,
    test: FailedTest,
    ends: Ends,
    past: Past,
    start: Mix | None = None,
    others: Sequence[FailedTest] = (),
) -> Cure | Remark:
    """Returns why, if it finds none. The test is known to pass with any `start` undone."""
    mixes = Mixes(trials, test, ends, others)
    passes = MixPasses(past.diff, past.is_used, mixes.course, mixes.check, mixes.name_packages)
    since = ends.older.name
    why: Remark | str
    try:
        start = start or (past.start() if ends.reference else _guess(trials, mixes, passes, past))
        if start:
            gate = _gate_for(start, mixes, test.settings.repeats)
            gate.ledger.record(TODAY, _FAILS)  # as the control has shown
            if start.diff:
                gate.ledger.record(start, _PASSES)
            elif not gate.reproduces(start):
                return Note.NO_CHANGE(since=since, why=past.unexplained())
            return _narrowed(gate, passes, ends, past)
        why = Phrase.NO_MIX_PASSED()
    except (Stopped, SearchCut):
        return no_time_for(ends)
    except FAULTS as error:
        why = str(error)
    # Where no commit passes, there may be no change to find.
    kind = Note.NO_CHANGE if ends.reference else Detail.NO_CHANGE
    return kind(since=since, why=why)


def no_time_for(ends: Ends) -> Remark:
    if ends.reference:
        return Caution.NO_TIME_FOR_THE_CHANGE(since=ends.older.name)
    return Detail.NO_CHANGE(since=ends.older.name, why=Phrase.NO_MIX_PASSED())


def _gate_for(start: Mix, mixes: Mixes, repeats: int) -> StrictGate[Mix]:
    def is_taken_on_one_run(mix: Mix) -> bool:
        return repeats <= Settings.repeats and not gate.ledger.disagreements

    gate = StrictGate[Mix](start, mixes, repeats, is_taken_on_one_run, mixes.confirmation)
    return gate


def _narrowed(gate: StrictGate[Mix], passes: MixPasses, ends: Ends, past: Past) -> Cure | Remark:
    def shrink(search: object) -> None:
        gate.reproduces(TODAY)  # so that there is a control
        passes.run(gate)

    end = gate.reduce(shrink)
    if end.standing in (Standing.INCONCLUSIVE, Standing.UNCONTROLLED):
        return Note.NO_CHANGE(since=ends.older.name, why=Phrase.MIXES_DISAGREED())
    is_confirmed = end.standing is Standing.CONFIRMED
    cure = Cure.of(end.smallest, ends.today, past)
    assert cure
    change = replace(cure.change, is_minimal=end.complete, is_confirmed=is_confirmed)
    return replace(cure, change=change)


def _guess(trials: Trials, mixes: Mixes, passes: MixPasses, past: Past) -> Mix | None:
    def verdict(mix: Mix) -> Verdict | None:
        answer = mixes.ask(mix)
        return answer.verdict if answer else None

    with trials.deadline.limited_to(_SHARE_OF_GUESSES * trials.deadline.budget):
        return passes.one_that_passes(past.diff(()), verdict)
