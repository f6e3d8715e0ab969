"""Saving a finding, checking it in a fresh process, and filling in its result."""

from __future__ import annotations

from pathlib import Path

from ...inputs.candidate import Source
from ...report.result import Input, Result, Status
from ...report.text import listed
from ...reproduction.encoding import fingerprints_of
from ...reproduction.file import Reproduction
from ...reproduction.store import Saved, standalone_path
from ...runner.address import Address
from ...search.gate import Standing
from ...search.intermittent import IntermittentGate
from ...values.inputs import subset
from ..baseline import Unreduced
from ..bench import Bench
from ..failed import FailedTest, headline
from ..finding import Finding
from ..oracle.pace import Pace
from .presentation import describe_inputs, inputs_in_use
from .standalone import offer_file
from .verification import Verifier


class Publication:
    def __init__(
        self, test: FailedTest, bench: Bench, pace: Pace, finding: Finding, result: Result
    ) -> None:
        self._test, self._bench, self._finding, self._result = test, bench, finding, result
        self._experiment = finding.baseline.referee.here
        self._verifier = Verifier(bench, result, pace)
        gate = finding.baseline.gate
        self._tries = gate.tries if isinstance(gate, IntermittentGate) else 1

    def publish(self) -> None:
        finding, result, conclusion = self._finding, self._result, self._finding.conclusion
        if finding.unconditional:
            if not self._experiment.launcher.fresh:  # state left in this process could explain it
                self._save_and_verify().undo()
            raise Unreduced(Status.UNCONDITIONAL, finding.unconditional)
        saved = self._save_and_verify()
        is_confirmed = conclusion.standing is not Standing.UNCONFIRMED
        if not is_confirmed:
            result.caveats.append("the search was stopped before this result could be confirmed")
        result.status = Status.MINIMAL if conclusion.complete and is_confirmed else Status.PARTIAL
        self._describe(saved)
        offer_file(self._test, finding, standalone_path(saved.path), self._verifier, self._tries)
        footprint = self._experiment.runners.footprint
        if result.file and (paths := footprint.overwritten.intersection(footprint.destroyed())):
            names = listed([self._bench.invocation.relative(Path(path)) for path in sorted(paths)])
            result.notes.append(f"the command puts {names} back, but the standalone file does not")

    def _describe(self, saved: Saved) -> None:
        finding, result, shown = self._finding, self._result, self._finding.shown
        baseline, invocation = finding.baseline, self._bench.invocation
        original = baseline.gate.original
        failure = self._experiment.failures.get(shown.key, self._test.failure)
        result.failure = headline(failure, invocation.folder)
        used = inputs_in_use(shown, finding.code)
        protective = finding.code.protective_fixtures.difference(shown.changed_from(original))
        wanted = [name for name in used if name not in protective]  # their steps show those
        exported = saved.export_data(subset(shown.inputs, wanted), invocation.relative)
        smallest = finding.conclusion.smallest
        result.imports, result.inputs = describe_inputs(original, smallest, exported)
        unused = (
            n for n in shown.names if n not in used and shown.sources[n] is not Source.CONSTANT
        )
        result.inputs += [Input(name, "not needed") for name in unused]
        whole = baseline.left_whole | baseline.facts.left_whole
        result.inputs += [
            Input(name, f"left whole ({why})") for name, why in whole.items() if name[0] != "_"
        ]
        if (
            shown.plan.key != original.plan.key
            or not shown.changed_from(original)
            or finding.strategy.constraints.trigger
        ):
            source = f"as on {result.reference}" if result.reference else "inferred"
            remark = f"expected value {source}" * finding.has_new_expectation
            trigger = finding.strategy.constraints.trigger
            finding.listing.describe(result, original.plan, shown.plan, trigger, remark)

    def _save_and_verify(self) -> Saved:
        candidate = self._finding.shown
        reproduction = Reproduction(
            Address.exactly(self._test.item),
            candidate,
            self._experiment.runners.footprint.destroyed(),
            fingerprints_of(self._finding.code.functions),
        )
        return self._verifier.save_and_verify(
            self._test,
            reproduction,
            lambda outcome: self._experiment.matcher.verdict(outcome, candidate),
            self._tries,
        )
