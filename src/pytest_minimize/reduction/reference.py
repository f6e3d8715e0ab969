"""Finding the versions of the code on which the failing tests pass, as they are written."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..change.nearest import Course
from ..remarks import Caution, Detail, Note, Phrase, Remark
from ..runner.checkout import Checkout, Surroundings
from ..runner.invocation import HASH_SEED
from ..runner.scenario import Ending, Observation
from ..runner.task import FailedTest, Run
from ..runner.trials import Trial, Trials
from ..search.oracle import Stopped
from ..versions.repository import Commit
from .ends import FAULTS, Ends, course_of, fails_alike, failure_of, how_it_ended_in
from .relevance import Relevance
from .upgrades import moved_packages, upgrades_that_ran
from .verify import HASH_SEEDS

_MOST_TRIES = 10
_MOST_ASTRAY = 2  # commits on which it fails in another way, as it does before it was written
_SHARE_OF_THE_PAST = 1 / 3  # of the budget; after it, no older commit is tried
_SLACK = 5
_QUICK = 0.1  # seconds for all the tests, up to which the control runs them three times
_FIRST_TIMEOUT = 1.0  # seconds for a test that hangs, until a passing version has been timed

_Seen = dict[FailedTest, Observation]


class Surveyed(NamedTuple):
    """What is known of a test that has failed again by itself."""

    data_files: Collection[str] = ()  # that it reads, from pytest's root
    orders_a_set: bool = False


def without_reference(named: str | None, why: Remark | str) -> Remark:
    """Returns a warning only if the user named a reference: a new test of an old bug has none."""
    return Caution.NO_REFERENCE(name=named, why=why) if named else Detail.NO_REFERENCE(why=why)


class ReferenceSearch:
    """One search for many tests. Each trial runs all of them that have no reference yet."""

    def __init__(
        self, run: Run, trials: Trials, tests: Sequence[FailedTest], surveyed: Surveyed | None
    ) -> None:
        """Only for a test that is `surveyed` does it try other surroundings than the quickest."""
        self.ends: dict[FailedTest, Ends] = {}  # to the nearest other failure, if no commit passes
        self.controls: _Seen = {}  # of those that fail alike in a copy
        self.relevance = Relevance(run, self._ran)
        self._run, self._trials, self._deadline = run, trials, trials.deadline
        self._tests, self._surveyed = tests, surveyed
        self._references = run.launchers.references.timed_by(trials.deadline.check)
        self._why: dict[FailedTest, Remark | str] = {}
        self._outcomes: dict[frozenset[object], _Seen] = {}
        self._tried: list[str] = []
        self._remarks: list[Remark] = []
        self._upgrades: dict[FailedTest, list[Remark]] = {}
        self._commits: list[str] = []  # that have been tried
        self._today: Checkout | None = None
        self._seconds = 0.0  # of the control
        self.relevance.note_data_files(surveyed.data_files if surveyed else ())

    def run(self, firsts: Sequence[FailedTest]) -> None:
        """Searches for all the tests, but beyond HEAD and the merge base only for the `firsts`."""
        why: Remark | str | None = None
        try:
            if name := self._references.named:
                self._as_named(name)
            else:
                self._in_the_history(firsts)
                self._name_upgrades(firsts)
        except FAULTS as error:
            why = str(error)
            with contextlib.suppress(*FAULTS):
                if self._today and not name and self._references.revisions.repository.is_partial:
                    self._remarks.append(Note.PARTIAL_CLONE())
        except Stopped:
            why = Phrase.NO_TIME_FOR(name=self._tried[-1] if self._tried else None)
            self._remarks.append(Caution.NO_TIME_FOR_A_REFERENCE(why=why))
        for test in self._tests:
            self._why.setdefault(test, why or Phrase.NONE_PASSED(tried=self._tried))

    def remarks_on(self, test: FailedTest) -> list[Remark]:
        """Returns why it has no reference."""
        is_said = any(isinstance(each.kind, Caution) for each in self._remarks)
        why = [] if is_said else [without_reference(self._references.named, self._why[test])]
        return [*why, *self._remarks, *self._upgrades.get(test, ())]

    @property
    def limit_for_a_mix(self) -> float:
        limits = (ends.limit_for_a_mix for ends in self.ends.values())
        return max(limits, default=self._limit(is_near=False))

    @property
    def has_run(self) -> bool:
        """Whether it has had a history to look at, and time for that."""
        return self._today is not None

    @property
    def _open(self) -> list[FailedTest]:
        return [t for t in self.controls if not (t in self.ends and self.ends[t].reference)]

    def _as_named(self, name: str) -> None:
        references, is_python = self._references, self._references.is_python
        other = references.other_python if is_python else references.revisions.named(name)
        today = self._control()
        self._tried.append(name)
        if isinstance(other, Commit):
            seen = self._try(today, other, self._open, is_near=True)
        else:
            seen = self._on(today, replace(other, surroundings=today.surroundings), self._open)
            if today.surroundings.is_apart and self._open:
                alone = today.surroundings._replace(is_apart=False)
                seen = self._on(today, replace(other, surroundings=alone), self._open)
        for test in self._open:
            how = how_it_ended_in(self._run, today, seen[test])
            unmet = list(references.unmet_requirements())
            needs = Phrase.NEEDS_RELEASES(how=how, unmet=unmet)
            self._why[test] = needs if unmet else Phrase.FAILS_THERE(how=how)
            self.ends.pop(test, None)

    def _in_the_history(self, firsts: Sequence[FailedTest]) -> None:
        revisions = self._references.revisions
        repository, head = revisions.repository, revisions.repository.head()
        changes = repository.parents_of_changes(lambda *file: not revisions.is_test(*file))
        if not revisions.differences(head.id) and not any(changes):
            self._remarks += [Note.SHALLOW()] * repository.is_shallow
            return
        today = self._control()
        for find in (repository.head, repository.merge_base):
            if self._open and (commit := find()):
                self._try_once(today, commit, self._open, is_near=True)
        for test in firsts:
            walk = self._further_back(test)
            while test in self._open and self._may_go_on and (commit := next(walk, None)):
                self._try_once(today, commit, [t for t in self._open if t in firsts])
                if test not in self._open:
                    self._try_once(today, commit, self._open)

    def _name_upgrades(self, firsts: Sequence[FailedTest]) -> None:
        """Names the pinned packages that have moved, for the tests that no commit passes."""
        tests = [test for test in self._open if test in firsts]
        moved = moved_packages(self._references.revisions, self._commits) if tests else {}
        for test in tests if moved else ():
            self._upgrades[test] = upgrades_that_ran(
                moved, self.controls[test], lambda names, t=test: self._traced([t], names)[t]
            )

    @property
    def _may_go_on(self) -> bool:
        has_time = self._deadline.elapsed < _SHARE_OF_THE_PAST * self._deadline.budget
        return has_time and len(self._tried) < _MOST_TRIES

    def _further_back(self, test: FailedTest) -> Iterator[Commit]:
        """Yields commits in growing steps. The test may pass only between two of them."""
        repository = self._references.revisions.repository
        commits = list(repository.parents_of_changes(self.relevance.matters))
        alike, astray, step, gaps = -1, None, 1, 0
        while (position := min(alike + step, len(commits) - 1)) > alike:
            if astray is not None and (position := (alike + astray) // 2) == alike:
                if (gaps := gaps + 1) == _MOST_ASTRAY:
                    return
                alike, astray = astray, None
                continue
            if self.relevance.differs_in_what_ran(commits[position]):
                yield repository.by_id(commits[position])
            seen = self._outcomes.get(self._essence(commits[position]), {}).get(test)
            if seen is None or fails_alike(test, seen):
                alike, step = position, max(position + 1, 1)
            else:
                astray = position
        if repository.is_shallow and not gaps and Note.SHALLOW() not in self._remarks:
            self._remarks.append(Note.SHALLOW())

    def _essence(self, commit: str) -> frozenset[object]:
        return frozenset(self.relevance.differences(commit).items())

    def _traced(self, tests: list[FailedTest], names: tuple[str, ...]) -> _Seen:
        """Reruns today's code, and notes the functions that it enters in those files."""
        assert self._today
        trial = Trial(self._today, self._limit(is_near=True), _FIRST_TIMEOUT, functions_in=names)
        return self._trials.run(trial, tests)

    def _ran(self, names: tuple[str, ...]) -> Course:
        seen = self._traced(self._open, names).values()
        by_process = {id(each.functions): each.functions for each in seen}.values()
        return course_of(Observation(Ending.FAILED, functions=sum(by_process, ())), names)

    def _try_once(
        self, today: Checkout, commit: Commit, tests: list[FailedTest], *, is_near: bool = False
    ) -> None:
        differences = self._references.revisions.differences(commit.id)
        key = frozenset(differences.items()) if is_near else self._essence(commit.id)
        known = self._outcomes.setdefault(key, {})
        if key and (untried := [test for test in tests if test not in known]):
            self._tried += [commit.name] * (commit.name not in self._tried)
            self._commits.append(commit.id)
            known |= self._try(today, commit, untried, is_near=is_near)
            self._outcomes.setdefault(self._essence(commit.id), {}).update(known)

    def _try(
        self, today: Checkout, commit: Commit, tests: list[FailedTest], *, is_near: bool
    ) -> _Seen:
        """Tries a commit with today's new data files, then without: one may be the cause."""
        revisions = self._references.revisions
        differences = revisions.differences(commit.id)
        scripts = set(filter(self.relevance.may_be_a_script, differences))
        extras = revisions.extras(commit.id) - scripts

        def keeping(kept: set[str], tests: list[FailedTest]) -> _Seen:
            return self._on(today, revisions.checkout(today, commit, kept), tests, is_near=is_near)

        seen = keeping(extras | scripts, tests)
        if extras and (failing := [test for test in tests if not seen[test].passed]):
            self.relevance.note_uses(today, seen.values())
            if used := {name for name in extras if self.relevance.matters(name, differences[name])}:
                before = dict(self.ends)
                without = keeping(scripts | extras - used, failing)
                seen |= {test: each for test, each in without.items() if each.passed}
                self.ends = before | {test: self.ends[test] for test in seen if seen[test].passed}
        return seen

    def _on(
        self, today: Checkout, older: Checkout, tests: list[FailedTest], *, is_near: bool = True
    ) -> _Seen:
        if older.is_today:
            return {test: self.controls[test] for test in tests}
        limit = self._limit(is_near=is_near)
        found = self._trials.run(Trial(older, limit, limit / 3), tests)
        for test, seen in found.items():
            control, known = self.controls[test], self.ends.get(test)
            is_nearer = not known or len(older.files) <= len(known.older.files)
            if seen.passed or (is_nearer and failure_of(seen) != failure_of(control)):
                self.ends[test] = Ends(older, today, control, seen)
            if seen.ending is Ending.HUNG and is_near and not self._remarks:
                why = Phrase.DID_NOT_END(name=older.name, seconds=limit)
                self._remarks.append(Caution.NO_TIME_FOR_A_REFERENCE(why=why))
        return found

    def _limit(self, *, is_near: bool) -> float:
        # A test that passes may run much longer than it did when it failed.
        return max(_SLACK * self._seconds, self._deadline.budget * (2 / 3 if is_near else 1 / 6))

    def _control(self) -> Checkout:
        """Runs today's code, which has to fail in a copy too, or a pass would prove nothing."""
        references = self._references
        today, seen = self._first_alike()
        if self._surveyed and not self._are_alike(seen) and not references.is_python:
            if references.revisions.copy_what_is_linked():
                today, seen = self._first_alike()
        if any(each.footprint.unwatched for each in seen.values()):
            self.relevance.starts_programs = True
            self._on_todays(today)  # shows which words of their command lines are new in every run
        if not references.is_python:
            self.relevance.note_uses(today, seen.values())
        self._today = today
        for test in self._tests:
            control = seen[test]
            self._seconds = max(self._seconds, control.seconds * control.ending.is_ordinary)
            if self._is_alike(test, control):
                self.controls[test] = control
            elif control.passed:
                self._why[test] = Phrase.PASSES_IN_A_COPY()
            else:
                how = how_it_ended_in(self._run, today, control)
                self._why[test] = Phrase.DIFFERS_IN_A_COPY(how=how)
        return today

    def _first_alike(self) -> tuple[Checkout, _Seen]:
        run, surveyed = self._run, self._surveyed
        base = self._references.today
        seeds: list[int | None] = [*(HASH_SEEDS if surveyed and surveyed.orders_a_set else [1])]
        if run.launchers.spawn.hash_seed or HASH_SEED in run.invocation.environment:
            seeds = [run.launchers.spawn.hash_seed]
        for is_apart in (True, False) if surveyed else (True,):
            # Forks of one template order their sets alike, and as the real run did.
            is_forked = is_apart and run.launchers.has_the_real_seed
            for seed in dict.fromkeys([None, *seeds[1:]] if is_forked else seeds):
                today = replace(base, surroundings=Surroundings(is_apart, seed))
                if self._are_alike(seen := self._on_todays(today)) or not surveyed:
                    return today, seen
                if not any(each.passed for each in seen.values()):
                    break
        return today, seen

    def _on_todays(self, today: Checkout) -> _Seen:
        # A flaky test among the others could pass for cured, so quick ones are run again.
        is_quick = sum(test.own_seconds for test in self._tests) < _QUICK
        times = 3 if is_quick and len(self._tests) > 1 else 1
        trial = Trial(today, self._limit(is_near=True), _FIRST_TIMEOUT, times)
        return self._trials.run(trial, self._tests)

    def _are_alike(self, seen: _Seen) -> bool:
        return all(itertools.starmap(self._is_alike, seen.items()))

    def _is_alike(self, test: FailedTest, seen: Observation) -> bool:
        is_lucky = seen.passed and test.settings.intermittent
        return is_lucky or (fails_alike(test, seen) and seen.is_steady)
