"""One failure, from the unchanged test to its result."""

from __future__ import annotations

import contextlib
import dataclasses
import traceback
from collections.abc import Iterator
from pathlib import Path

import pytest

from .. import internals
from ..replay.file import Reproduction
from ..replay.store import Saved
from ..report.result import Input, Result, Status
from ..report.text import counted, listed
from ..rerun.address import Address, position_of
from ..rerun.local import LocalLauncher
from ..rerun.runner import CannotStart, Launcher
from ..rerun.spawn import SpawnLauncher
from ..search.gate import Conclusion, Standing
from ..search.intermittent import IntermittentGate
from ..search.oracle import Stopped, Verdict
from ..search.view import Search, View
from ..shapes.passes.schedule import shrink
from ..subjects.candidate import Candidate
from .baseline import Baseline, Unreduced, disagreement, establish
from .bench import Bench
from .eligibility import check_eligible
from .experiment import Broken, Experiment
from .failed import FailedTest, headline
from .pace import Pace
from .presentation import describe_inputs, describe_mishaps, with_names_restored
from .trust import Trust
from .verification import run_command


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
    if result.status not in (Status.MINIMAL, Status.PARTIAL):
        result.command, result.size_after = None, result.size_before
    return result


def _shrink(search: Search[Candidate]) -> None:
    shrink(View(search, search.best.inputs, search.best.with_inputs))


class _Reduction:
    def __init__(self, test: FailedTest, bench: Bench) -> None:
        self.result = Result(test.item.nodeid)
        self._test, self._bench = test, bench
        self._pace = Pace(test.settings.budget, test.seconds, bench.setup_seconds)
        self._experiments: list[Experiment] = []
        self._original: Candidate | None = None

    @property
    def cut(self) -> str:
        if self._bench.interruption:
            return f"{self._bench.interruption} stopped the search"
        return f"the budget of {self._pace.budget:g} s ran out; raise --minimize-budget"

    @property
    def _experiment(self) -> Experiment:
        return self._experiments[-1]

    def run(self) -> None:
        item = check_eligible(self._test, self.result)
        if self._bench.interruption:
            raise Unreduced(Status.SKIPPED, f"not tried: {self._bench.interruption} came first")
        baseline = self._establish(item)
        self._original = original = baseline.gate.original
        self.result.size_before = original.size
        trust = Trust(item, self._test.failure, original, baseline.has_rule)
        trust.check_before_search()

        conclusion = baseline.gate.reduce(_shrink, lambda best: with_names_restored(best, original))
        self._experiment.close()
        self._note_noise(baseline)
        if conclusion.standing is Standing.INCONCLUSIVE:
            raise Unreduced(Status.INCONCLUSIVE, disagreement(self._test, baseline.gate))
        if conclusion.result.key == original.key and conclusion.standing is Standing.UNCONFIRMED:
            raise Stopped
        if conclusion.standing is Standing.UNCONTROLLED:
            self._end_without_control(conclusion, baseline, trust)
        self.result.caveats += trust.caveats(baseline.gate.ledger)
        self._publish(conclusion, baseline)

    def close(self) -> None:
        for experiment in self._experiments:
            experiment.close()
        if self._experiments and self._experiment.footprint.files_before:
            self._leave_files_as_the_test_does()
        self.result.reruns += sum(experiment.reruns for experiment in self._experiments)
        self.result.seconds = self._pace.elapsed

    def _launchers(self, item: pytest.Function) -> Iterator[Launcher]:
        isolation = self._test.settings.isolation
        if isolation == "none":
            if self._test.snapshot is None:
                raise Broken("the test's parameters could not be copied before it ran")
            yield LocalLauncher(item, self._test.snapshot, self._bench.alarm)
            return
        if self._bench.fork:
            yield self._bench.fork
        if isolation != "fork" or not self._bench.fork:
            yield SpawnLauncher(self._bench.invocation)

    def _establish(self, item: pytest.Function) -> Baseline:
        setback: Exception | None = None
        for launcher in self._launchers(item):
            if setback:
                why = setback.reason if isinstance(setback, Unreduced) else str(setback)
                self.result.details.append(f"a forked runner did not do, since {why}")
                self._experiment.close()
            self.result.details.append(f"reruns used --minimize-isolation={launcher.name}")
            self._experiments.append(Experiment(self._test, self._bench, launcher, self._pace))
            try:
                return establish(self._test, self._experiment)
            except (Unreduced, CannotStart) as error:
                if isinstance(error, Unreduced) and not error.blame_runner:
                    raise
                setback = setback if isinstance(error, CannotStart) and setback else error
        assert setback
        raise setback

    def _note_noise(self, baseline: Baseline) -> None:
        gate, notes = baseline.gate, self.result.notes
        if isinstance(gate, IntermittentGate):
            self.result.caveats.append(
                f"the unchanged test fails in about {gate.rate:.0%} of its runs, so this result "
                "is statistical, and the command may need several tries"
            )
        elif count := gate.ledger.disagreements:
            tried = counted(gate.ledger.candidates, "candidate")
            notes.append(f"reruns disagreed on {count} of {tried}; no such rerun shrank anything")
        if self._experiment.isolated and not self._experiment.tear_down_all:
            notes.append("state may leak from one rerun to the next, so each got a fresh runner")
        describe_mishaps(self.result, self._experiment)

    def _end_without_control(
        self, conclusion: Conclusion[Candidate], baseline: Baseline, trust: Trust
    ) -> None:
        if not conclusion.complete:
            raise Stopped
        trust.check_when_nothing_passes()
        if not self._experiment.launcher.fresh:  # state left in this process could explain it
            self._save_and_verify(conclusion.result, baseline).undo()
        names, whole = listed(conclusion.result.names), list(baseline.left_whole)
        if conclusion.smallest.key == baseline.gate.original.key:
            raise Unreduced(Status.SKIPPED, f"nothing to reduce: no smaller {names} is possible")
        how = "as small as valid= allows" if baseline.has_rule else "emptied"
        rest = f"{listed(whole)}, which was left whole, or " * bool(whole)
        reason = f"it also fails with {names} {how}, so look at {rest}the code that it always runs"
        raise Unreduced(Status.UNCONDITIONAL, reason)

    def _publish(self, conclusion: Conclusion[Candidate], baseline: Baseline) -> None:
        result, shown = self.result, conclusion.result
        saved = self._save_and_verify(shown, baseline)
        if saved.moved:
            result.notes.append(f"{self._test.settings.directory} cannot be written")
        if conclusion.standing is Standing.UNCONFIRMED:
            result.caveats.append("the search was stopped before this result could be confirmed")
        if conclusion.complete and conclusion.standing is Standing.CONFIRMED:
            result.status = Status.MINIMAL
        else:
            result.status, result.reason = Status.PARTIAL, f"it may shrink further: {self.cut}"
        failure = self._experiment.failures.get(shown.key, self._test.failure)
        result.failure = headline(failure, self._bench.invocation.folder)
        result.size_after = shown.size
        exported = saved.export_data(shown.inputs, self._bench.invocation.relative)
        describe_inputs(result, baseline.gate.original, conclusion.smallest, exported)
        result.inputs += [Input(n, f"left whole ({why})") for n, why in baseline.left_whole.items()]

    def _save_and_verify(self, candidate: Candidate, baseline: Baseline) -> Saved:
        if self._experiment.teardown_was_refused:
            self._rerun_unchanged()  # learn what the teardown touches, so that a replay may too
        item = self._test.item
        saved = Saved(self._test.settings.directory, Address.of(item), item.config.rootpath)
        reproduction = Reproduction(
            Address.of(item), candidate, self._experiment.footprint.destroyed()
        )
        tries = baseline.gate.tries if isinstance(baseline.gate, IntermittentGate) else 1
        try:
            try:
                self._find_command(saved, reproduction, tries)
            except CannotStart:
                if not internals.parameters(item):
                    raise
                address = dataclasses.replace(reproduction.address, position=position_of(item))
                self._find_command(saved, dataclasses.replace(reproduction, address=address), tries)
        except Stopped:
            self.result.caveats.append("the command was not checked in a fresh process")
        except BaseException:
            saved.undo()
            raise
        return saved

    def _find_command(self, saved: Saved, reproduction: Reproduction, tries: int) -> None:
        """Try it with the arguments that it must have, then with those that it might need."""
        invocation = self._bench.invocation
        saved.write(reproduction)
        for optional in (False, True)[: 1 + invocation.has_optional_arguments]:
            arguments = invocation.arguments(reproduction.address.path, optional=optional)
            arguments += ["--minimize-unguarded"] * self._test.settings.unguarded
            arguments.append(f"--minimize-replay={invocation.relative(saved.path)}")
            self.result.command = invocation.to_type(arguments)
            for _ in range(tries):
                seconds = self._pace.teardown_seconds
                outcome = run_command(self._bench, arguments, self.result.nodeid, seconds)
                self.result.reruns += 1
                verdict = self._experiment.comparison.verdict(outcome, reproduction.candidate)
                if verdict is Verdict.REPRODUCES:
                    return
        what = outcome.ending.value
        if outcome.failures:
            what = f"failed in another way ({headline(outcome.failures[0], invocation.folder)})"
        raise Unreduced(
            Status.INCONCLUSIVE,
            f"in a new pytest the smallest input {what}: the failure may depend on state in "
            "this process, on other test files being imported, or on chance",
        )

    def _rerun_unchanged(self) -> None:
        experiment = self._experiment
        if self._original is not None:
            experiment.learning = experiment.tear_down_all = True
            self._pace.extend()
            with contextlib.suppress(Stopped, Broken, CannotStart), contextlib.closing(experiment):
                experiment.ask(self._original)

    def _leave_files_as_the_test_does(self) -> None:
        """Candidates have written where the test writes, so the unchanged test goes last."""
        self._rerun_unchanged()
        if changed := self._experiment.footprint.changed_files():
            paths = listed([self._bench.invocation.relative(Path(path)) for path in changed])
            self.result.caveats.append(
                f"the test changes {paths} outside its temporary folders, "
                "so reruns were not independent"
            )
