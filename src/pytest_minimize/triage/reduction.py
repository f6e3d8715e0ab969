"""One failure, from the unchanged test to its result."""

from __future__ import annotations

import traceback
from dataclasses import dataclass

from ..guard.journal import CannotSave
from ..report.causes import duplicate_of
from ..report.result import Explanation, Result, Status
from ..runner.process import CannotStart
from ..runner.protocol import Ending
from ..search.oracle import Stopped
from .baseline import Baseline, Unreduced
from .bench import Bench
from .experiments import Experiments
from .explain.explainer import Explainer
from .explain.record import record_failure, record_search, requirements_of
from .failed import FailedTest, blank_result
from .finding import confirm_on_reference, search
from .grouping import digest
from .memory import Memory
from .oracle.experiment import Broken
from .oracle.pace import Pace
from .order.inquiry import Inquiry
from .publishing.publication import Publication
from .publishing.standalone import expect_file
from .publishing.verification import NotInANewPytest, expect_command

_NOT_ALONE = (Status.NOT_REPRODUCED, Status.INCONCLUSIVE)


@dataclass(frozen=True)
class Assignment:
    test: FailedTest
    budget: float  # its own, or its share of the total
    family: str | None = None  # it is a duplicate if it reduces as another of this family did
    is_first: bool = True  # of its family


class _Alike(Exception):
    def __init__(self, first: Result) -> None:
        self.first = first


def minimize(assignment: Assignment, bench: Bench) -> Result:
    """Never raises: a fault of ours ends this reduction, not the pytest run."""
    reduction = _Reduction(assignment, bench)
    result = reduction.result
    try:
        try:
            reduction.run()
        finally:
            reduction.close()
    except _Alike as alike:
        return duplicate_of(alike.first, result, "it reduces to the same as")
    except Unreduced as end:
        result.status, result.reason = end.status, end.reason
    except Stopped:
        result.status, result.reason = Status.SKIPPED, f"nothing smaller yet when {reduction.cut}"
    except CannotSave as error:
        result.status = Status.DECLINED
        result.reason = (
            f"a rerun would change {error}; have the test work in tmp_path, or let reruns "
            "change it with --minimize-unguarded"
        )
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
        result.command = result.file = result.reference = result.replay = None
        result.size_after = result.size_before
    result.caveats = list(dict.fromkeys(result.caveats))  # a saved result may have had them too
    if result.cause:
        bench.causes.setdefault(result.cause, result)
    return result


class _Reduction:
    def __init__(self, assignment: Assignment, bench: Bench) -> None:
        self._assignment, self._bench = assignment, bench
        self._test = test = assignment.test
        self.result = result = blank_result(test, bench.invocation.folder)
        self._pace = pace = Pace(assignment.budget, test.seconds, bench.setup_seconds)
        self._experiments = Experiments(test, bench, pace, result)
        self._explainer = Explainer(test, bench, pace, result)
        self._memory = Memory(test, bench, pace, result)
        self._inquiry: Inquiry | None = None

    @property
    def cut(self) -> str:
        if self._bench.interruption:
            return f"{self._bench.interruption} stopped the search"
        pace, budget, flag = (
            self._pace,
            f"the budget of {self._pace.budget:g} s",
            "--minimize-budget",
        )
        if pace.budget < self._test.settings.budget:
            budget = f"its share of {pace.budget:.0f} s of the total budget"
            flag = "--minimize-total-budget"
        if (stop := pace.search_stopped_at) is None or stop >= pace.budget:
            return f"{budget} ran out; raise {flag}"
        return (
            f"the search stopped at {stop:.1f} s, to leave time for the final checks within "
            f"{budget}; raise {flag}"
        )

    def run(self) -> None:
        self._memory.load()
        try:
            self._reduce_alone(self._experiments.establish())
        except Unreduced as ending:
            if ending.status is Status.DUPLICATE or not self._experiments.all:
                raise
            unreduced = ending
        else:
            return
        self._conclude(unreduced)

    def close(self) -> None:
        self._bench.standby.dismiss()
        self._experiments.close()
        if self._inquiry:
            self._inquiry.close()
        self.result.seconds = self._pace.elapsed
        self._memory.save()

    def _reduce_alone(self, baseline: Baseline) -> None:
        test, bench, result, experiments = self._test, self._bench, self.result, self._experiments
        if test.settings.only == {"order"}:
            raise Unreduced(Status.SKIPPED, "it fails on its own, and only its order may shrink")
        if self._assignment.is_first:
            self._expect_checks()
        experiments.add_reference(baseline)
        if self._memory.recall_alone(baseline):
            self._merge_if_alike(result.cause)
            return
        experiments.check_independence(baseline)
        self._explainer.environment(experiments.here)
        experiments.add_runners(baseline)
        finding = search(test, bench, baseline, result, self._memory.hint(baseline))
        if finding.conclusion.complete and self._assignment.family and not finding.unconditional:
            self._merge_if_alike(digest(self._assignment.family, finding.essence))
        if not finding.unconditional:
            self._expect_checks()
            self._explainer.reproduction(finding)
            self._explainer.siblings(experiments.here)
        experiments.here.close()
        confirm_on_reference(finding, bench, result)
        if experiments.here.runners.teardown_was_refused:
            experiments.rerun_unchanged()  # a replay may touch what this teardown does
        Publication(test, bench, self._pace, finding, result).publish()
        record_search(finding, result)
        record_failure(
            result, experiments.here.failures.get(finding.shown.key, test.failure), finding
        )
        result.requirements = requirements_of(test, bench.invocation)
        self._memory.note(experiments.here.modules, baseline.gate.original)

    def _expect_checks(self) -> None:
        expect_command(self._test, self._bench)
        expect_file(self._test, self._bench)

    def _merge_if_alike(self, cause: str | None) -> None:
        if cause and self._assignment.family and (first := self._bench.causes.get(cause)):
            raise _Alike(first)
        self.result.cause = cause

    def _conclude(self, ending: Unreduced) -> None:
        """No smaller test was found, but earlier tests or other cases may explain it."""
        here, family = self._experiments.here, self._assignment.family
        found, self.result.cause = self.result.explanation, None
        self.result.explanation = Explanation(environment=found.environment)
        is_settled = here.fails_alone and ending.status not in _NOT_ALONE
        verdict = digest(family, ending.status, ending.reason)
        if family and is_settled and (first := self._bench.endings.get(verdict)):
            raise _Alike(first) if ending.status is Status.UNCONDITIONAL else ending
        try:
            if "order" in self._test.settings.only:
                return self._inquire(ending)
        except Unreduced as other:
            if other is not ending:
                raise
        if is_settled:
            self._bench.endings[verdict] = self.result
            self.result.cause = (
                verdict if family and ending.status is Status.UNCONDITIONAL else None
            )
            here.runners.learning = False
            self._explainer.siblings(here)
        raise ending

    def _inquire(self, ending: Unreduced) -> None:
        last, bench, result = self._experiments.here, self._bench, self.result
        last.close()
        self._inquiry = inquiry = Inquiry(
            self._test, bench, self._pace, result, ending, self._memory
        )
        if not last.launcher.fresh:
            inquiry.in_a_new_pytest(last.runners.footprint, is_forked=False)
        elif not last.fails_alone and ending.status in _NOT_ALONE:
            first = self._experiments.all[0]  # a fork will do, unless the test died in it
            is_sound = first.last.ending not in (Ending.HUNG, Ending.CRASHED)
            inquiry.among_tests((first if is_sound else last).launcher, last.runners.footprint)
        elif last.launcher is bench.fork and (
            ending.status is not Status.INCONCLUSIVE or isinstance(ending, NotInANewPytest)
        ):
            inquiry.in_a_new_pytest(last.runners.footprint, is_forked=True)
        else:
            raise ending
        result.explanation = Explanation()
        record_failure(result, self._test.failure)
        result.requirements = requirements_of(self._test, bench.invocation)
