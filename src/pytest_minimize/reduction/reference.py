"""Finding a version of the code on which the test passes, as it is written."""

from __future__ import annotations

import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..guard.audit import Verb
from ..guard.disk import CannotCopy
from ..observe.failure import Failure, headline
from ..remarks import Caution, Detail, Note, Phrase, Remark
from ..runner.checkout import Checkout, Surroundings
from ..runner.invocation import HASH_SEED
from ..runner.process import Broken, CannotStart
from ..runner.protocol import Watch
from ..runner.scenario import Ending, Observation, Scenario
from ..runner.task import Task
from ..search.oracle import Stopped
from ..values.kinds.opaque import without_addresses
from ..versions.git import NoReference
from ..versions.repository import Commit, Difference
from .chance import HASH_SEEDS
from .oracle import Oracle

_SHARE = 1 / 5  # of the budget, for looking
_MOST_TRIES = 10
_MOST_ASTRAY = 2  # commits on which it fails in another way, as it does before it was written
_REFERENCES = "references"
FAULTS = (NoReference, CannotStart, CannotCopy, Broken, OSError)


@dataclass(frozen=True)
class Ends:
    """The two versions that a failure lies between."""

    order: Scenario  # the test as it is written, after any tests that break it
    older: Checkout
    today: Checkout
    control: Observation  # of today's code, in the same surroundings as the older
    there: Observation  # of the older

    @property
    def reference(self) -> Checkout | None:
        """None if the test needs something that the older version lacks."""
        return self.older if self.there.passed else None


def find_reference(
    task: Task, oracle: Oracle, order: Scenario, data_files: Iterable[str] = ()
) -> tuple[Ends | None, list[Remark]]:
    """`data_files` are those that the survey saw it read, from pytest's root."""
    deadline = task.deadline
    references = task.launchers.references.timed_by(deadline.check)
    # One lucky run of an intermittent test would pass for a reference.
    if references.is_off or (task.settings.intermittent and not references.named):
        return None, []
    search, why = _Search(task, oracle, order, data_files), list[Remark | str]()
    try:
        with oracle.runner.learning():
            if references.named:
                return search.as_named(references.named), []
            with deadline.limited_to(_SHARE * deadline.budget):
                return search.in_the_history(), []
    except _Refused as refusal:
        why.append(refusal.why)
    except FAULTS as error:
        why.append(str(error))
    except Stopped:
        deadline.check()
        why.append(Phrase.NO_TIME_TO_LOOK(tried=search.tried))
    oracle.runner.leave_checkout()
    remarks = [without_reference(references.named, why[0])]
    return search.too_old, remarks + [Note.SHALLOW()] * search.has_run_out_of_commits


def without_reference(named: str | None, why: Remark | str) -> Remark:
    """It is no warning unless the user has named one: a new test of an old bug has none."""
    return Caution.NO_REFERENCE(name=named, why=why) if named else Detail.NO_REFERENCE(why=why)


def how_it_ended_in(task: Task, checkout: Checkout, seen: Observation) -> Remark:
    if seen.failures:
        folder = Path(checkout.base.moved(task.invocation.folder))
        return Phrase.FAILS(failure=headline(seen.failures[0], folder))
    return Phrase.ENDED(ending=seen.ending, detail=seen.detail)


def course_of(failures: Collection[Failure]) -> object:
    """Of a failure, as far as it is the same wherever the files are, and their lines."""
    first = next(iter(failures), None)
    frames = first.signature.frames if first and first.signature else ()
    return first and (first.phase, first.exception, [frame.function for frame in frames])


def failure_of(seen: Observation) -> object:
    """The same exception from the same function is often another failure, so the words count."""
    messages = [without_addresses(each.message) for each in seen.failures[:1]]
    return seen.ending, course_of(seen.failures), messages


class _Refused(Exception):
    def __init__(self, why: Remark) -> None:
        self.why = why


class _Search:
    def __init__(
        self, task: Task, oracle: Oracle, order: Scenario, data_files: Iterable[str]
    ) -> None:
        self.tried: list[str] = []
        self.has_run_out_of_commits = False
        self.too_old: Ends | None = None  # the nearest commit on which it fails in another way
        self._task, self._oracle, self._order = task, oracle, order
        self._references = task.launchers.references
        root = task.invocation.config.rootpath.resolve()
        self._used = {Path(os.path.normpath(root / name)) for name in data_files}
        self._starts_programs = False
        self._outcomes: dict[frozenset[object], Observation] = {}

    def as_named(self, name: str) -> Ends:
        references = self._references
        if references.is_python:
            other = references.other_python
            today, control = self._control()
            seen = self._run(reference := replace(other, surroundings=today.surroundings))
            if not seen.passed and today.surroundings.is_apart:
                alone = today.surroundings._replace(is_apart=False)
                seen = self._run(reference := replace(other, surroundings=alone))
        else:
            commit = references.revisions.named(name)
            today, control = self._control()
            reference, seen = self._try(today, commit)
        if not seen.passed:
            raise _Refused(Phrase.FAILS_THERE(how=how_it_ended_in(self._task, reference, seen)))
        if control.passed and not self._task.settings.intermittent:
            raise _Refused(Phrase.PASSES_IN_A_COPY())
        return Ends(self._order, reference, today, control, seen)

    def in_the_history(self) -> Ends:
        revisions = self._references.revisions
        repository, head = revisions.repository, revisions.repository.head()
        is_a_change = any(repository.parents_of_changes(lambda *f: not revisions.is_test(*f)))
        if not is_a_change and not revisions.differences(head.id):
            self.has_run_out_of_commits = repository.is_shallow
            raise _Refused(Phrase.NONE_PASSED(tried=[]))
        today, control = self._control()
        if control.passed:
            raise _Refused(Phrase.PASSES_IN_A_COPY())
        if not self._fails_alike(control):
            raise _Refused(
                Phrase.DIFFERS_IN_A_COPY(how=how_it_ended_in(self._task, today, control))
            )
        for commit in itertools.islice(self._commits(head), _MOST_TRIES):
            self.tried.append(commit.name)
            reference, seen = self._try(today, commit)
            self._outcomes[self._essence(commit.id)] = seen
            if seen.passed:
                self._references.share(_REFERENCES, commit.id)
                return Ends(self._order, reference, today, control, seen)
            is_nearer = not self.too_old or len(reference.files) <= len(self.too_old.older.files)
            if is_nearer and failure_of(seen) != failure_of(control):
                self.too_old = Ends(self._order, reference, today, control, seen)
        raise _Refused(Phrase.NONE_PASSED(tried=self.tried))

    def _commits(self, head: Commit) -> Iterator[Commit]:
        """Those that are worth a try, given what the tries so far have shown."""
        repository = self._references.revisions.repository

        def nearest() -> Iterator[Commit | None]:
            yield head
            yield repository.merge_base()
            yield from map(repository.by_id, self._references.shared(_REFERENCES))

        for commit in itertools.chain(filter(None, nearest()), self._further_back()):
            if (essence := self._essence(commit.id)) and essence not in self._outcomes:
                yield commit

    def _further_back(self) -> Iterator[Commit]:
        """In growing steps. The test may pass only between two of them."""
        repository = self._references.revisions.repository
        commits = list(repository.parents_of_changes(self._matters))
        alike, astray, step, gaps = -1, None, 1, 0
        while (position := min(alike + step, len(commits) - 1)) > alike:
            if astray is not None and (position := (alike + astray) // 2) == alike:
                if (gaps := gaps + 1) == _MOST_ASTRAY:
                    return
                alike, astray = astray, None
                continue
            yield repository.by_id(commits[position])
            seen = self._outcomes.get(self._essence(commits[position]))
            if seen is None or self._fails_alike(seen):
                alike, step = position, max(position + 1, 1)
            else:
                astray = position
        self.has_run_out_of_commits = repository.is_shallow and not gaps

    def _essence(self, commit: str) -> frozenset[object]:
        differences = self._references.revisions.differences(commit).items()
        return frozenset(pair for pair in differences if self._matters(*pair))

    def _matters(self, name: str, difference: Difference) -> bool:
        """The test may have looked for a file that is gone, and a child may read anything."""
        revisions, runner = self._references.revisions, self._oracle.runner
        effects = runner.footprint.effects | runner.orders.footprint.effects
        path = revisions.root / name
        is_used = not self._used.isdisjoint([path, *path.parents])
        is_link = bool(difference.then) and path.is_symlink()
        is_todays = revisions.is_test(name, difference) or self._may_be_a_script(name)
        return not is_todays and (
            is_used or is_link or difference.is_gone or any(e.verb is Verb.START for e in effects)
        )

    def _may_be_a_script(self, name: str) -> bool:
        """A program that has no guard must not be given an older one to run."""
        is_used = self._references.revisions.root / name in self._used
        return self._starts_programs and not name.endswith(".py") and not is_used

    def _note_uses(self, today: Checkout, seen: Observation) -> None:
        assert today.copy
        folder, root = today.copy.folder, self._references.revisions.root
        for file in {*seen.modules, *seen.opened}:
            if Path(file).is_relative_to(folder):
                paths = Path(file), Path(file).resolve()
                inside = (path for path in paths if folder in path.parents and not path.is_dir())
                self._used.update(root / path.relative_to(folder) for path in inside)

    def _try(self, today: Checkout, commit: Commit) -> tuple[Checkout, Observation]:
        """With today's new data files, or else without them, since one may be the cause."""
        revisions = self._references.revisions
        scripts = set(filter(self._may_be_a_script, revisions.differences(commit.id)))
        extras = revisions.extras(commit.id) - scripts
        seen = self._run(checkout := revisions.checkout(today, commit, extras | scripts))
        if seen.passed or not extras:
            return checkout, seen
        self._note_uses(today, seen)
        differences = revisions.differences(commit.id)
        if used := {name for name in extras if self._matters(name, differences[name])}:
            if (
                without := self._run(
                    bare := revisions.checkout(today, commit, scripts | extras - used)
                )
            ).passed:
                return bare, without
        return checkout, seen

    def _control(self) -> tuple[Checkout, Observation]:
        """Today's code has to fail in those surroundings, or a pass would prove nothing."""
        today, seen = self._first_alike()
        references, runner = self._references, self._oracle.runner
        if not (self._fails_alike(seen) or references.is_python):
            runner.leave_checkout()
            if references.revisions.copy_what_is_linked():
                today, seen = self._first_alike()
        if seen.footprint.unwatched:
            self._starts_programs = True
            self._run(today)  # shows which words of their command lines are new in every run
        if not references.is_python:
            self._note_uses(today, seen)
        return today, seen

    def _first_alike(self) -> tuple[Checkout, Observation]:
        task, oracle = self._task, self._oracle
        oracle.refresh()  # its fixtures may hold a port
        base = replace(self._references.today, is_unasked=not self._references.named)
        seeds: Iterable[int | None] = HASH_SEEDS if oracle.orders_a_set else HASH_SEEDS[:1]
        if task.launchers.spawn.hash_seed or HASH_SEED in task.invocation.environment:
            seeds = [task.launchers.spawn.hash_seed]
        for is_apart in (True, False):
            for seed in seeds:
                seen = self._run(today := replace(base, surroundings=Surroundings(is_apart, seed)))
                if self._fails_alike(seen) or (seen.passed and task.settings.intermittent):
                    return today, seen
                if not seen.passed:
                    break
        return today, seen

    def _fails_alike(self, seen: Observation) -> bool:
        if self._task.test.failure.is_crash:
            return seen.ending is Ending.CRASHED
        return course_of(seen.failures) == course_of(self._task.test.log.failures)

    def _run(self, checkout: Checkout) -> Observation:
        scenario, watch = replace(self._order, checkout=checkout), Watch(modules=True, opened=True)
        try:
            seen = self._oracle.runner.run(scenario, watch)
        except CannotStart as error:
            return Observation(Ending.BROKEN, str(error))
        checkout.check_imports(seen.modules)
        return seen
