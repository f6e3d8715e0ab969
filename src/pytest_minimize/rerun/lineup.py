"""Running earlier tests and then their victim, once, in a runner that nothing has used."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pytest

from .. import internals
from ..options import item_settings
from ..subjects.variation import Survey, Variation
from .alarm import Alarm
from .core import Guarded, aborted
from .protocol import Ending, Job, Outcome, Request, Turn


class Lineup(Guarded):
    def __init__(self, items: Sequence[pytest.Item], job: Job, temp: Path, alarm: Alarm) -> None:
        """`items` are those of the job's turns, and then the victim."""
        super().__init__(items[-1].session, temp, alarm)
        self._items, self._job = items, job
        self._survey: Survey | None = None
        self._session.config.option.tbstyle = "no"  # no one reads them, and they are slow to make

    def _run(self, request: Request) -> Outcome:
        assert self._job.prelude
        fates, writers = {}, dict[str, int]()
        for number, turn in enumerate(self._job.prelude.turns):
            item, successor = self._items[number : number + 2]
            if turn.candidate is None and not turn.surveyed:
                outcome = self._run_item(item, successor)
            else:
                outcome = fates[number] = self._run_varied(turn, item, successor)
            if len(touched := self._fence.seen.files_before) > len(writers):
                writers = dict.fromkeys(touched, number) | writers
            is_over = outcome.ending not in (Ending.PASSED, Ending.FAILED, Ending.SKIPPED)
            if is_over or self._alarm.rang or self._fence.refusal:
                return outcome
        outcome = self._run_item(self._items[-1], None)
        outcome.survey, outcome.fates = self._survey, fates
        outcome.writers = writers
        return outcome

    def _run_item(self, item: pytest.Item, successor: pytest.Item | None) -> Outcome:
        item.__class__ = self._protocol.class_for(item)
        try:
            return self._protocol.run(item, successor)
        finally:
            internals.forget_fixture_values(item)

    def _run_varied(self, turn: Turn, item: pytest.Item, successor: pytest.Item) -> Outcome:
        variation = Variation(item, item_settings(item, self._job.settings))
        candidate = turn.candidate or variation.begin_survey(None)
        with variation.in_effect(candidate, item):
            outcome = self._run_item(item, successor)
        if turn.surveyed:
            self._survey = variation.end_survey(candidate)
        return aborted(variation.refusal) if variation.refusal else outcome
