"""The reruns that explain a failure. They get what time the search has left, and little of it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ...report.result import Result
from ...search.gate import Standing
from ..bench import Bench
from ..failed import FailedTest
from ..finding import Finding
from ..oracle.experiment import SETBACKS, Experiment
from ..oracle.pace import Pace
from .environment import find_needed_variables
from .lines import only_when_failing
from .neighbours import Neighbours
from .siblings import Siblings

_MOST_NEIGHBOURS, _QUICK = 3, 0.1  # a test that takes more seconds than that gets one
_LEAST_SECONDS = 2.0
_SHARE = 0.25  # of the time that the search took


class Explainer:
    def __init__(self, test: FailedTest, bench: Bench, pace: Pace, result: Result) -> None:
        self._test, self._bench, self._pace = test, bench, pace
        self._result = result

    def environment(self, experiment: Experiment) -> None:
        if "env" in self._test.settings.only and not self._test.settings.intermittent:
            with self._within(self._pace.left / 2):
                find_needed_variables(
                    experiment,
                    self._test.settings.repeats,
                    self._result.explanation,
                    self._bench.secrets,
                )

    def siblings(self, experiment: Experiment) -> None:
        siblings = Siblings(self._test, self._bench.history, self._result.explanation)
        siblings.find_pattern()
        if experiment.fails_alone and not self._test.settings.intermittent:
            with self._within(self._allowance()):
                siblings.borrow_values(experiment)

    def reproduction(self, finding: Finding) -> None:
        """One run is taken as evidence here, so a test that has shown any noise gets none."""
        referee, gate = finding.baseline.referee, finding.baseline.gate
        is_confirmed = finding.conclusion.standing in (Standing.CONFIRMED, Standing.UNCONTROLLED)
        if not is_confirmed or self._test.settings.intermittent or gate.ledger.disagreements:
            return
        neighbours = Neighbours(finding, self._result.explanation)
        with self._within(self._allowance()):
            neighbours.try_without_each_part()
            neighbours.find_passing_numbers()
            self._result.explanation.where_to_look = only_when_failing(
                referee.here,
                finding.shown,
                neighbours.nearest_passing(_MOST_NEIGHBOURS if self._test.seconds < _QUICK else 1),
                self._bench.invocation.relative,
            )
            neighbours.put_back()

    def _allowance(self) -> float:
        spare = self._pace.left - 2 * self._bench.startup_seconds
        return min(max(_LEAST_SECONDS, _SHARE * self._pace.elapsed), spare)

    @contextlib.contextmanager
    def _within(self, seconds: float) -> Iterator[None]:
        with contextlib.suppress(*SETBACKS), self._pace.limited_to(seconds):
            yield
