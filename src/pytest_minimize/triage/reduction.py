"""One failure, from the unchanged test to its result."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path

from ..reference.place import NoReference
from ..report.result import Result, Status
from ..report.text import listed
from ..rerun.local import LocalLauncher
from ..rerun.protocol import Ending
from ..rerun.runner import CannotStart, Launcher
from ..rerun.spawn import SpawnLauncher
from ..search.oracle import Stopped
from ..subjects.candidate import Candidate
from .baseline import Baseline, Unreduced, establish
from .bench import Bench
from .eligibility import check_eligible
from .experiment import Broken, Experiment
from .failed import FailedTest, headline
from .finding import search
from .offer import expect_file
from .order.inquiry import Inquiry
from .pace import Pace
from .publication import Publication
from .verification import NotInANewPytest, expect_command

_NOT_ALONE = (Status.NOT_REPRODUCED, Status.INCONCLUSIVE)


def minimize(test: FailedTest, bench: Bench) -> Result:
    """Never raises: a fault of ours ends this reduction, not the pytest run."""
    reduction = _Reduction(test, bench)
    result = reduction.result
    try:
        try:
            reduction.run()
        finally:
            reduction.close()
    except Unreduced as end:
        result.status, result.reason = end.status, end.reason
    except Stopped:
        result.status, result.reason = Status.SKIPPED, f"nothing smaller yet when {reduction.cut}"
    except CannotStart as error:
        result.status, result.reason = Status.ERROR, str(error).strip().splitlines()[-1]
        result.details.append(str(error))
    except Exception as error:
        trace = str(error) if isinstance(error, Broken) else traceback.format_exc()
        cause = trace.strip().splitlines()[-1]
        result.status, result.reason = Status.ERROR, f"{cause} (-v shows the traceback)"
        result.details.append(trace)
    if result.status is Status.PARTIAL:
        result.reason = f"it may shrink further: {reduction.cut}"
    elif result.status is not Status.MINIMAL:
        result.command = result.file = result.reference = None
        result.size_after = result.size_before
    return result


class _Reduction:
    def __init__(self, test: FailedTest, bench: Bench) -> None:
        self.result = Result(test.item.nodeid)
        self._test, self._bench = test, bench
        self._pace = Pace(test.settings.budget, test.seconds, bench.setup_seconds)
        self._experiments: list[Experiment] = []  # the last one is in use here
        self._there: Experiment | None = None
        self._original: Candidate | None = None
        self._inquiry: Inquiry | None = None

    @property
    def cut(self) -> str:
        if self._bench.interruption:
            return f"{self._bench.interruption} stopped the search"
        return f"the budget of {self._pace.budget:g} s ran out; raise --minimize-budget"

    def run(self) -> None:
        check_eligible(self._test, self.result)
        if self._bench.interruption:
            raise Unreduced(Status.SKIPPED, f"not tried: {self._bench.interruption} came first")
        try:
            self._reduce_alone()
        except Unreduced as ending:
            if "order" not in self._test.settings.only or not self._experiments:
                raise
            unexplained = ending
        else:
            return
        self._inquire(unexplained)

    def _inquire(self, ending: Unreduced) -> None:
        """Whether it is what came before the test that breaks it."""
        last, bench = self._experiments[-1], self._bench
        last.close()
        self._inquiry = Inquiry(self._test, bench, self._pace, self.result, ending)
        if not last.launcher.fresh:
            self._inquiry.in_a_new_pytest(last.footprint, is_forked=False)
        elif not last.fails_alone and ending.status in _NOT_ALONE:
            first = self._experiments[0]  # a fork will do, unless the test hung or crashed in it
            is_sound = first.last.ending not in (Ending.HUNG, Ending.CRASHED)
            self._inquiry.among_tests((first if is_sound else last).launcher, last.footprint)
        elif last.launcher is bench.fork and (
            ending.status is not Status.INCONCLUSIVE or isinstance(ending, NotInANewPytest)
        ):
            self._inquiry.in_a_new_pytest(last.footprint, is_forked=True)
        else:
            raise ending

    def _reduce_alone(self) -> None:
        baseline = self._establish()
        if self._test.settings.only.isdisjoint({"inputs", "steps"}):
            raise Unreduced(
                Status.SKIPPED, "it fails on its own, and --minimize-only leaves it whole"
            )
        self._original = baseline.gate.original
        expect_command(self._test, self._bench)
        expect_file(self._test, self._bench)
        self._add_reference(baseline)
        finding = search(self._test, self._bench, baseline, self.result)
        if self._experiments[-1].teardown_was_refused:
            self._rerun_unchanged()  # learn what the teardown touches, so that a replay may too
        Publication(self._test, self._bench, self._pace, finding, self.result).publish()

    def close(self) -> None:
        self._bench.standby.dismiss()
        experiments = [*self._experiments, *filter(None, [self._there])]
        for experiment in experiments:
            experiment.close()
        if self._experiments and self._experiments[-1].footprint.files_before:
            self._leave_files_as_the_test_does()
        if self._inquiry:
            self._inquiry.close()
        self._note_files_from_earlier_tests()
        self.result.reruns += sum(experiment.reruns for experiment in experiments)
        self.result.seconds = self._pace.elapsed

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

    def _establish(self) -> Baseline:
        setback: Exception | None = None
        for launcher in self._launchers():
            if setback:
                why = setback.reason if isinstance(setback, Unreduced) else str(setback)
                self.result.details.append(f"a forked runner did not do, since {why}")
                self._experiments[-1].close()
            self.result.details.append(f"reruns used --minimize-isolation={launcher.name}")
            self._experiments.append(Experiment(self._test, self._bench, launcher, self._pace))
            try:
                return establish(self._test, self._experiments[-1])
            except (Unreduced, CannotStart) as error:
                if isinstance(error, Unreduced) and not error.blame_runner:
                    raise
                setback = setback if isinstance(error, CannotStart) and setback else error
        assert setback
        raise setback

    def _add_reference(self, baseline: Baseline) -> None:
        """The unchanged test has to pass there first. If it does not, we go on without."""
        if (reference := self._bench.reference) is None:
            return
        try:
            place = reference.place()
            launcher = SpawnLauncher(place.invocation)
            self._there = there = Experiment(self._test, self._bench, launcher, self._pace)
            for _ in range(self._test.settings.repeats):
                answer = there.ask(baseline.gate.original)
                place.check_imports(there.last.modules)
                if not (answer and answer.passed):
                    failures, folder = (
                        there.last.failures,
                        Path(place.invocation.moved(self._bench.invocation.folder)),
                    )
                    how = (
                        f"fails ({headline(failures[0], folder)})"
                        if failures
                        else there.last.ending.value
                    )
                    raise NoReference(f"there, the unchanged test {how}")
        except (NoReference, CannotStart, Broken) as error:
            cause = str(error).strip().splitlines()[-1]
            self.result.warnings.append(
                f"--minimize-against={reference.given} was not used: {cause}"
            )
            if self._there:
                self._there.close()
            return
        there.learning = False
        baseline.referee.use_reference(there)

    def _rerun_unchanged(self) -> None:
        experiment = self._experiments[-1]
        if self._original is not None:
            experiment.learning = experiment.tear_down_all = True
            self._pace.extend()
            with contextlib.suppress(Stopped, Broken, CannotStart), contextlib.closing(experiment):
                experiment.ask(self._original)
            experiment.learning = False

    def _note_files_from_earlier_tests(self) -> None:
        """No fresh process is free of those."""
        if (
            not self._experiments
            or not self._experiments[-1].fails_alone
            or not self._test.position
        ):
            return
        footprint = self._experiments[-1].footprint
        if files := sorted(footprint.new_files_read.difference(footprint.files_before)):
            paths = listed([self._bench.invocation.relative(Path(file)) for file in files])
            self.result.caveats.append(
                f"the guard saw it read {paths}, which changed during this run: an earlier test "
                "may have left what breaks it"
            )

    def _leave_files_as_the_test_does(self) -> None:
        """Candidates have written where the test writes, so the unchanged test goes last."""
        self._rerun_unchanged()
        if changed := self._experiments[-1].footprint.changed_files():
            paths = listed([self._bench.invocation.relative(Path(path)) for path in changed])
            self.result.caveats.append(
                f"the test changes {paths} outside its temporary folders, "
                "so reruns were not independent"
            )
