"""Running earlier tests and then their victim, once, in a runner that nothing has used."""

from __future__ import annotations

import gc
from collections.abc import Sequence

import pytest

from ..inputs.candidate import Survey
from ..inputs.variation import Variation
from ..marker import item_settings
from .protocol import Ending, Job, Outcome, Request, Turn
from .stage import Stage, aborted


class Lineup:
    def __init__(self, items: Sequence[pytest.Item], job: Job, stage: Stage) -> None:
        """`items` are those of the job's turns, and then the victim."""
        self._stage = stage
        self.close = stage.close
        self._items, self._job = items, job
        self._stopped_at: int | None = None
        self._survey: Survey | None = None
        items[-1].config.option.tbstyle = "no"  # no one reads them, and they are slow to make
        if job.prelude and not any(turn.surveyed for turn in job.prelude.turns):
            gc.freeze()  # or a collection would copy every page that the fork shares

    def run(self, request: Request) -> Outcome:
        outcome = self._stage.run(self._run, request)
        outcome.stopped_at = self._stopped_at
        return outcome

    def _run(self, request: Request) -> Outcome:
        assert self._job.prelude
        fates, writers = {}, dict[str, int]()
        for number, turn in enumerate(self._job.prelude.turns):
            item, successor = self._items[number : number + 2]
            if turn.candidate is None and not turn.surveyed:
                outcome = self._stage.protocol.run_original(item, successor)
            else:
                outcome = fates[number] = self._run_varied(turn, item, successor)
            if len(touched := self._stage.guard.seen.files) > len(writers):
                writers = dict.fromkeys(touched, number) | writers
            is_over = outcome.ending not in (Ending.PASSED, Ending.FAILED, Ending.SKIPPED)
            if is_over or self._stage.alarm.rang or self._stage.guard.refusal:
                self._stopped_at = number
                return outcome
        outcome = self._stage.protocol.run_original(self._items[-1], None)
        outcome.survey, outcome.fates = self._survey, fates
        outcome.writers = writers
        return outcome

    def _run_varied(self, turn: Turn, item: pytest.Item, successor: pytest.Item) -> Outcome:
        variation = Variation(item, item_settings(item, self._job.settings))
        candidate = turn.candidate or variation.begin_survey(None)
        with variation.in_effect(candidate, item):
            outcome = self._stage.protocol.run_original(item, successor)
        if turn.surveyed:
            self._survey = variation.end_survey()
        return aborted(variation.refusal) if variation.refusal else outcome
