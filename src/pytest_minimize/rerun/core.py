"""Rerunning one test in this process. Every kind of runner is built around this."""

from __future__ import annotations

import shutil
from pathlib import Path

import pytest

from .. import internals
from ..subjects.candidate import Candidate
from ..subjects.variation import Variation
from .guard.footprint import Footprint
from .protocol import Ending, Outcome, Request
from .stage import Stage, aborted


class Core:
    def __init__(self, item: pytest.Item, variation: Variation, stage: Stage) -> None:
        self._stage = stage
        self._original = item
        self._variation = variation
        self._used_folder: Path | None = None
        self._render_tracebacks = False
        item.config.pluginmanager.register(variation)

    def run(self, request: Request) -> Outcome:
        outcome = self._stage.run(self._run, request)
        if outcome.ending is Ending.BROKEN and not self._render_tracebacks:
            self._render_tracebacks = True  # a report hook may have needed the real thing
            return self.run(request)
        if outcome.ending not in (Ending.HUNG, Ending.BLOCKED):
            outcome.seen = self._variation.routines.code.operands.seen
        if self._used_folder:  # thousands of reruns could fill the disk
            shutil.rmtree(self._used_folder, ignore_errors=True)
        return outcome

    def close(self, fence: Footprint | None) -> bool:
        is_tidy = self._stage.close(fence)
        self._original.config.pluginmanager.unregister(self._variation)
        return is_tidy

    def _run(self, request: Request) -> Outcome:
        if request.candidate is not None:
            outcome = self._run_candidate(request.candidate, request)
            if request.fence and request.fence.effects:  # what a teardown does is part of a verdict
                self._variation.drop_what_inputs_built(request.changed)
            return outcome
        candidate = self._variation.begin_survey(request.example)
        try:
            outcome = self._run_candidate(candidate, request)
        finally:
            survey = self._variation.end_survey(candidate)
        self._variation.drop_what_inputs_built(survey.original.names)  # so the guard sees it happen
        outcome.survey = survey
        return outcome

    def _run_candidate(self, candidate: Candidate, request: Request) -> Outcome:
        item = internals.clone(self._original, self._stage.protocol.class_for(self._original))
        if not self._render_tracebacks:
            internals.skip_tracebacks(item)
        try:
            with self._variation.applied(candidate, item, request.watched):
                self._stage.fence.refusal = ""  # so far it has only torn down an earlier candidate
                # With the parent as the next item, only function-scoped fixtures are torn down.
                outcome = self._stage.protocol.run(
                    item, None if request.tear_down_all else item.parent
                )
        finally:
            folder = item.funcargs.get("tmp_path")
            if isinstance(folder, Path) and self._stage.temp in folder.parents:
                self._used_folder = folder
            internals.release(item)
        return aborted(self._variation.refusal) if self._variation.refusal else outcome
