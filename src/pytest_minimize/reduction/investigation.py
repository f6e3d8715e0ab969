"""The one investigation of a run: where its failing tests pass, and which edits broke them."""

from __future__ import annotations

import contextlib
import itertools
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..change.passes import Mix
from ..change.summary import Change
from ..remarks import Caution, Detail, Phrase, Remark
from ..reproduction.store import patch_path, scripts_of
from ..runner.checkout import Checkout
from ..runner.deadline import Effort
from ..runner.protocol import Timeout
from ..runner.scenario import Ending, Scenario
from ..runner.task import FailedTest, Run, Task
from ..runner.trials import Trial, Trials, leave_it_to_today
from ..search.oracle import Stopped
from . import bystanders
from .causes import Causes, separate_needs
from .change import Cure, checkout_of, find_cure, no_time_for, wants_the_change
from .ends import FAULTS, Ends, timeout_after
from .past import Past, past_of
from .reference import ReferenceSearch, Surveyed
from .verify import saved_path

_SHARE_OF_A_TRIAL = 1 / 10  # of the budget, for the tests that run together
_MOST_SPARED = 3  # passing tests, that run in each trial of a search
_MOST_PARTS = 8  # of a change that is tried for being several

Share = Callable[[FailedTest], float]
Announce = Callable[[Change, Sequence[FailedTest]], None]


@dataclass(frozen=True)
class Lead:
    """What the investigation has found out about one test."""

    older: Checkout | None = None  # the commit, or the Python, on which it passes
    cure: Cure | None = None
    remarks: tuple[Remark, ...] = ()

    @property
    def references(self) -> list[Checkout]:
        """The versions on which a small test has to pass. It is shrunk against the first.

        On today's code less the change, no other edit can interfere. But a mix of a library's
        releases was cut to fit one test, and often breaks on smaller inputs.
        """
        both = list(filter(None, [self.cure.undone if self.cure else None, self.older]))
        return both[::-1] if self.change and self.change.upgrades else both

    @property
    def change(self) -> Change | None:
        return self.cure.change if self.cure else None


class Investigation:
    def __init__(self, run: Run, announce: Announce) -> None:
        """`announce` is told of each change as soon as it is known, with the tests it cures."""
        self.causes = Causes[FailedTest, Cure]()
        self.efforts: dict[FailedTest, Effort] = {}  # by the test for which a search was made
        self._run, self._announce = run, announce
        self._searches: dict[FailedTest, ReferenceSearch] = {}
        self._remarks: dict[FailedTest, Remark] = {}  # on why it has no change
        self._pasts: dict[Checkout, Past] = {}
        self._tried_together = 0  # of the changes
        self._fault: tuple[Remark, ...] = ()

    def look_into(self, groups: Sequence[Sequence[FailedTest]], share: Share) -> None:
        """Finds references and changes. `share` gives the seconds for a cause, or 0 for none."""
        for test in itertools.chain(*groups):
            with contextlib.suppress(OSError):
                for stale in (*scripts_of(replay := saved_path(test)), patch_path(replay)):
                    stale.unlink()
        wanted = [[t for t in group if t.settings.only - {"env", "order"}] for group in groups]
        waiting = [tests for group in wanted if (tests := list(filter(self._may_look, group)))]
        while waiting and not self._fault and (budget := share(waiting[0][0])):
            batch = _affordable(waiting, _SHARE_OF_A_TRIAL * budget)
            waiting = waiting[len(batch) :]
            with self._surviving_a_fault():
                self._look_into(batch, share)

    def lead(self, test: FailedTest) -> Lead:
        if (search := self._searches.get(test)) is None:
            return Lead(remarks=self._fault)
        cause, ends = self.causes.of(test), search.ends.get(test)
        older, cure = ends.reference if ends else None, cause.tests[test] if cause else None
        remarks = [] if older or cure else search.remarks_on(test)
        remarks += filter(None, [None if cure else self._remarks.get(test)])
        return Lead(older, cure, (*remarks, *(() if cure else self._fault)))

    def has_tried(self, test: FailedTest) -> bool:
        return test in self._searches

    def may_learn_more(self, test: FailedTest, surveyed: Surveyed, *, has_news: bool) -> bool:
        """Returns whether a test with no reference did not fail in the copy, or has shown more."""
        if self.lead(test).references or not self._may_look(test):
            return False
        if (search := self._searches.get(test)) is None:
            return True
        has_news |= search.relevance.note_data_files(surveyed.data_files)
        return search.has_run and (has_news or test not in search.controls)

    def look_again(self, task: Task, surveyed: Surveyed) -> None:
        """Looks for this test alone, in whatever surroundings it takes to make it fail."""
        self._remarks.pop(task.test, None)
        self._look_at_one(Trials(self._run, task.deadline), task.test, surveyed)

    def lead_of_an_order(self, task: Task, order: Scenario, surveyed: Surveyed) -> Lead:
        """Investigates afresh, as nothing found for the test alone holds after other tests."""
        alone = Investigation(self._run, self._announce)
        if self._may_look(task.test):
            alone._look_at_one(Trials(self._run, task.deadline, order), task.test, surveyed)
        return alone.lead(task.test)

    def _may_look(self, test: FailedTest) -> bool:
        # One lucky run of an intermittent test would pass for a reference.
        references, settings = self._run.launchers.references, test.settings
        is_off = references.is_off or (settings.intermittent and not references.named)
        return not (is_off or self._fault or self._run.servers_of(test.position))

    @contextlib.contextmanager
    def _surviving_a_fault(self) -> Iterator[None]:
        """Notes a fault and goes on, so that tests can still shrink with what has been found."""
        try:
            yield
        except Exception:
            error = traceback.format_exc()
            self._fault = Caution.FAULT_IN_THE_SEARCH(error=error), Detail.TEXT(text=error)

    def _look_at_one(self, trials: Trials, test: FailedTest, surveyed: Surveyed) -> None:
        with self._surviving_a_fault():
            search = self._find_references(trials, [[test]], surveyed)
            if self._lacks_a_change(test):
                self._find_a_change(trials, search, test, None)
        leave_it_to_today(self._run, [test])

    def _look_into(self, groups: list[list[FailedTest]], share: Share) -> None:
        def trials_for(test: FailedTest, spent: Effort) -> Trials:
            return Trials(self._run, self._run.deadline_for(test, share(test), spent))

        payer = groups[0][0]  # for the reference, unless another test gets the first search
        trials = trials_for(payer, Effort())
        search = self._find_references(trials, groups, None)
        self.efforts[payer] = trials.deadline.effort
        starts: dict[FailedTest, Mix] = {}
        searched: set[FailedTest] = set()
        while test := self._next(groups, starts):
            if not share(test):
                self._remarks[test] = no_time_for(search.ends[test])
            else:
                trials = trials_for(test, self.efforts.pop(test if searched else payer, Effort()))
                if not self._try_all_together(trials, search, test):
                    start, may_split = starts.pop(test, None), test not in searched
                    starts |= self._find_a_change(trials, search, test, start, may_split=may_split)
                searched.add(test)
                self.efforts[test] = trials.deadline.effort
            if why := self._remarks.get(test):  # those that are like it would fare no better
                group, older = next(each for each in groups if test in each), self.lead(test).older
                self._remarks |= {each: why for each in group if self.lead(each).older is older}
        leave_it_to_today(self._run, list(search.controls))

    def _next(
        self, groups: list[list[FailedTest]], starts: dict[FailedTest, Mix]
    ) -> FailedTest | None:
        """Returns the test to search for. What is left of a group may need several changes."""
        ranks = {}
        for group in groups:
            is_left = any(map(self.causes.of, group))
            for test in filter(self._lacks_a_change, group):
                ranks[test] = test not in starts, not self.lead(test).older, is_left
        return min(ranks, key=ranks.__getitem__, default=None)

    def _lacks_a_change(self, test: FailedTest) -> bool:
        has_ends = test in self._searches[test].ends and not self._run.servers_of(test.position)
        is_open = not (self.causes.of(test) or test in self._remarks)
        return has_ends and is_open and wants_the_change(test.settings)

    def _find_references(
        self, trials: Trials, groups: list[list[FailedTest]], surveyed: Surveyed | None
    ) -> ReferenceSearch:
        tests = list(itertools.chain(*groups))
        trials.deadline.show(Phrase.LOOKING_BACK())
        search = ReferenceSearch(self._run, trials, tests, surveyed)
        search.run([group[0] for group in groups])
        self._searches |= dict.fromkeys(tests, search)
        for test, ends in search.ends.items():
            if test.failure.is_timeout and ends.reference:
                test.timeout = Timeout(test.failure.phase, timeout_after(test, ends.there))
        for cause in self.causes.all:
            self.causes.add(cause.cure, self._cured(trials, search, cause.cure.undone))
        return search

    def _find_a_change(
        self,
        trials: Trials,
        search: ReferenceSearch,
        test: FailedTest,
        start: Mix | None,
        *,
        may_split: bool = False,
    ) -> dict[FailedTest, Mix]:
        """Finds a change. If that is several, it returns where other searches can start."""
        ends = search.ends[test]
        if ends.older not in self._pasts:
            self._pasts[ends.older] = past_of(self._run, ends)
        cure = find_cure(trials, test, ends, self._pasts[ends.older], start)
        if isinstance(cure, Remark):
            self._remarks[test] = cure
            return {}
        others = self._cured(trials, search, cure.undone, but=test)
        if may_split and not start and (starts := self._split(trials, search, cure, others)):
            return starts
        if (sparing := self._sparing_others(trials, test, ends, cure)).mix is not cure.mix:
            others = self._cured(trials, search, sparing.undone, but=test)
        cure = sparing.saved(test)
        if cause := self.causes.add(cure, [test, *others]):
            self._announce(cure.change, list(cause.tests))
        return {}

    def _sparing_others(self, trials: Trials, test: FailedTest, ends: Ends, cure: Cure) -> Cure:
        """Returns a change that leaves passing tests passing, or else notes those that break."""
        if trials.order.earlier or cure.change.upgrades:
            return cure
        tests = bystanders.likeliest(self._run, cure, test)
        broken = bystanders.broken_by(trials, cure, ends, tests)
        # A new test may need the very edits that have to be undone.
        older = bystanders.ending_on(trials, ends.older, ends, broken, Ending.PASSED)
        if older and ends.reference:
            other = find_cure(trials, test, ends, cure.past, others=older[:_MOST_SPARED])
            if isinstance(other, Cure) and other.change.is_confirmed:
                if len(still := bystanders.broken_by(trials, other, ends, tests)) < len(broken):
                    cure, broken = other, still
        breaks = [each.item.nodeid for each in sorted(broken, key=lambda each: each.position)]
        return replace(cure, change=replace(cure.change, breaks=breaks))

    def _split(
        self, trials: Trials, search: ReferenceSearch, cure: Cure, cured: list[FailedTest]
    ) -> dict[FailedTest, Mix]:
        """Tries the tests that it cures with each of its edits left in place."""
        mix, passing = cure.mix, dict[Hashable, list[FailedTest]]()
        cured = list(filter(self._lacks_a_change, cured))
        if len(cured) < 2 or not 1 < len(mix.chosen) <= _MOST_PARTS:
            return {}
        for edit in mix.chosen:
            if less := checkout_of(mix.of(e for e in mix.chosen if e != edit), cure.undone):
                passing[edit] = self._passing(trials, search, less, cured)
        needs = separate_needs(mix.chosen, passing).items()
        return {test: mix.of(e for e in mix.chosen if e in need) for test, need in needs}

    def _try_all_together(self, trials: Trials, search: ReferenceSearch, test: FailedTest) -> bool:
        """Returns whether the test passes with all the known changes undone."""
        cures = [cause.cure for cause in self.causes.all]
        is_news = len(cures) > 1 and len(cures) != self._tried_together
        if not (is_news and (both := cures[0].joined(cures))):
            return False
        self._tried_together = len(cures)
        if cured := self._cured(trials, search, both.undone, only_open=True):
            self.causes.add(both.saved(cured[0]), cured)
        return test in cured

    def _cured(
        self,
        trials: Trials,
        search: ReferenceSearch,
        undone: Checkout,
        *,
        but: FailedTest | None = None,
        only_open: bool = False,
    ) -> list[FailedTest]:
        """Returns the tests that pass there. One that passed on no older version does so twice."""
        tests = [t for t in search.controls if t is not but and wants_the_change(t.settings)]
        # It may cure all the tests of another change too, so the first of each is tried.
        firsts = [] if only_open else [next(iter(cause.tests)) for cause in self.causes.all]
        likely = [test for test in tests if test in firsts or not self.causes.of(test)]
        passing = self._passing(trials, search, undone, likely)
        covered = [self.causes.of(test) for test in passing if test in firsts]
        rest = [test for test in tests if test not in firsts and self.causes.of(test) in covered]
        passing += self._passing(trials, search, undone, rest)
        unsure = [test for test in passing if not self.lead(test).older]
        flaky = set(unsure).difference(self._passing(trials, search, undone, unsure))
        return [test for test in passing if test not in flaky]

    def _passing(
        self, trials: Trials, search: ReferenceSearch, checkout: Checkout, tests: list[FailedTest]
    ) -> list[FailedTest]:
        with contextlib.suppress(Stopped, *FAULTS):
            seen = trials.run(Trial(checkout, search.limit_for_a_mix), tests)
            return [test for test in tests if seen[test].passed]
        return []


def _affordable(groups: list[list[FailedTest]], seconds: float) -> list[list[FailedTest]]:
    """Returns the start of these groups, cut to the tests that one trial has time for.

    The first test of each group comes before any second one.
    """
    taken: list[list[FailedTest]] = [[] for _ in groups]
    for row in itertools.zip_longest(*groups):
        for group, test in zip(taken, row, strict=True):
            seconds -= test.own_seconds if test else 0
            if seconds < 0 and taken[0]:
                return list(filter(None, taken))
            group += filter(None, [test])
    return taken
