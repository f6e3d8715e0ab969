"""The experiments of one reduction: choosing their runners, and tidying up after them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ..guard.journal import CannotSave
from ..inputs.candidate import Candidate
from ..report.result import Result
from ..report.text import listed
from ..runner.checkout import Checkout, NoReference
from ..runner.forking_spawn import ForkingSpawnLauncher
from ..runner.local import LocalLauncher
from ..runner.process import CannotStart, Launcher
from ..runner.spawn import SpawnLauncher
from ..values.kinds.opaque import without_addresses
from .baseline import Baseline, Unreduced, establish
from .bench import Bench
from .failed import FailedTest, headline
from .oracle.experiment import SETBACKS, Broken, Experiment
from .oracle.pace import Pace
from .oracle.whole_texts import WholeTexts


class Experiments:
    def __init__(self, test: FailedTest, bench: Bench, pace: Pace, result: Result) -> None:
        self.all: list[Experiment] = []  # one for each kind of runner that was tried
        self._test, self._bench, self._pace, self._result = test, bench, pace, result
        self._there: Experiment | None = None  # on the reference
        self._forks_there: ForkingSpawnLauncher | None = None
        self._original: Candidate | None = None

    @property
    def here(self) -> Experiment:
        return self.all[-1]

    def close(self) -> None:
        experiments = [*self.all, *filter(None, [self._there])]
        for experiment in experiments:
            experiment.close()
        if self._forks_there:
            self._forks_there.close()
        if self.all:
            self._note_unwatched_programs()
            self._note_files_from_earlier_tests()
        self._result.reruns += sum(experiment.runners.reruns for experiment in experiments)

    def _launchers(self) -> Iterator[Launcher]:
        isolation = self._test.settings.isolation
        if isolation == "none":
            if self._test.snapshot is None:
                raise Broken("the test's parameters could not be copied before it ran")
            yield LocalLauncher(self._test.item, self._test.snapshot, self._bench.alarm)
            return
        if self._bench.fork:
            yield self._bench.fork
        if isolation != "fork" or not self._bench.fork:
            yield SpawnLauncher(self._bench.invocation)

    def establish(self) -> Baseline:
        setback: Exception | None = None
        for launcher in self._launchers():
            if setback:
                why = setback.reason if isinstance(setback, Unreduced) else str(setback)
                self._result.details.append(f"a forked runner did not do, since {why}")
                self.here.close()
            self._result.details.append(f"reruns used --minimize-isolation={launcher.name}")
            self._pace.is_hang_likely = self._is_hang_likely(launcher)
            self.all.append(Experiment(self._test, self._bench, launcher, self._pace))
            try:
                baseline = establish(self._test, self.here)
            except (Unreduced, CannotStart) as error:
                if isinstance(error, Unreduced) and not error.blame_runner:
                    raise
                setback = setback if isinstance(error, CannotStart) and setback else error
            else:
                self._original = baseline.gate.original
                self._keep_texts_whole(baseline)
                return baseline
        assert setback
        raise setback

    def _is_hang_likely(self, launcher: Launcher) -> bool:
        """The test may wait for a thread that the fork lacks, and a new pytest would do better."""
        fork = self._bench.fork
        return launcher is fork and fork.lacks_threads and self._test.settings.isolation == "auto"

    def _keep_texts_whole(self, baseline: Baseline) -> None:
        gate, footprint = baseline.gate, self.here.runners.footprint
        short_ones = bool(footprint.given_data) and not self._test.settings.unguarded
        whole = WholeTexts(gate.original, self._bench.secrets, short_ones=short_ones)
        self.here.may_run = lambda candidate: whole.allows(gate.best, candidate)

    def add_reference(self, baseline: Baseline) -> None:
        """The unchanged test has to pass there first. If it does not, we go on without."""
        if (reference := self._bench.reference) is None:
            return
        try:
            self._there = there = self._experiment_at(place := reference.place())
            self._check_that_it_passes(there, place, baseline.gate.original)
        except (NoReference, CannotStart, CannotSave, Broken) as error:
            self._result.warnings.append(reference.not_used(error))
            if self._there:
                self._there.close()
            return
        there.runners.learning = False
        baseline.referee.use_reference(there)

    def _experiment_at(self, place: Checkout) -> Experiment:
        launcher: Launcher = SpawnLauncher(place.invocation)
        if self.here.launcher is self._bench.fork:
            launcher = self._forks_there = ForkingSpawnLauncher(place.invocation)
        return Experiment(self._test, self._bench, launcher, self._pace)

    def _check_that_it_passes(
        self, there: Experiment, place: Checkout, original: Candidate
    ) -> None:
        def passes() -> bool:
            answer = there.ask(original)
            place.check_imports(there.last.modules)
            return answer is not None and answer.passed

        for run in range(self._test.settings.repeats):
            # Some tests pass just once in a process.
            if not passes() and not (run and there.isolate() and passes()):
                folder = Path(place.invocation.moved(self._bench.invocation.folder))
                failures = there.last.failures
                how = f"fails ({headline(failures[0], folder)})" if failures else None
                raise NoReference(f"there, the unchanged test {how or there.last.ending.value}")

    def check_independence(self, baseline: Baseline) -> None:
        """A test that needs earlier ones in order to pass also fails alone, and always will."""
        failure, here = self._test.failure, self.here
        if not self._test.position or here.launcher is not self._bench.fork:
            return
        real, alone = map(without_addresses, (failure.message, here.first_message))
        if failure.exception != "AssertionError" or real == alone or baseline.referee.reference:
            return
        here.refresh()
        here.ask(baseline.gate.original)
        # Values that are new in every process, such as times, say nothing.
        if [without_addresses(each.message) for each in here.last.failures[:1]] == [alone]:
            self._result.caveats.append(
                "on its own, its check sees other values than it did in this run, so it may need "
                "earlier tests in order to pass"
            )

    def add_runners(self, baseline: Baseline) -> None:
        settings = self._test.settings
        if settings.jobs == 1:
            return
        if not self.here.launcher.fresh:
            self.here.runners.narrowed = "--minimize-isolation=none has only this process"
        elif settings.intermittent:
            self.here.runners.narrowed = "an intermittent failure may depend on the load"
        else:
            self.here.widen(settings.jobs, baseline.gate.original)

    def rerun_unchanged(self) -> None:
        experiment = self.here
        if self._original is not None:
            experiment.runners.learning = experiment.runners.tear_down_all = True
            with contextlib.suppress(*SETBACKS), contextlib.closing(experiment):
                experiment.ask(self._original)
            experiment.runners.learning = False

    def _note_unwatched_programs(self) -> None:
        footprint = self.here.runners.footprint
        if not self._result.command or not footprint.unwatched:
            return
        blind = f"the guard cannot see what {listed(sorted(footprint.unwatched))} did"
        if footprint.given_data and not self._test.settings.unguarded:
            self._result.caveats.append(
                f"{blind} with the test's data, so short texts could go, but not change"
            )
        elif (note := f"{blind}, nor undo it") not in self._result.notes:
            self._result.notes.append(note)

    def _note_files_from_earlier_tests(self) -> None:
        """No fresh process is free of those."""
        if not self.here.fails_alone or not self._test.position:
            return
        footprint = self.here.runners.footprint
        if files := sorted(footprint.new_files_read.difference(footprint.files)):
            paths = listed([self._bench.invocation.relative(Path(file)) for file in files])
            self._result.caveats.append(
                f"the guard saw it read {paths}, which changed during this run: an earlier test "
                "may have left what breaks it"
            )
