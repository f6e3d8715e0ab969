"""Rerunning one test in this process. Every kind of runner is built around this."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

import pytest

from .. import internals
from ..guard.rules import Footprint
from ..inputs.candidate import Candidate
from ..inputs.variation import Variation
from ..observe.trace import Tally, lines_noted, variables_noted
from ..steps.code import Line
from ..values.rebuild import Missing, PristineCopy
from .address import Address
from .invocation import is_installed
from .protocol import Ending, Outcome, Request
from .stage import Stage, aborted


class Core:
    def __init__(self, item: pytest.Item, variation: Variation, stage: Stage) -> None:
        self._stage = stage
        self._original = item
        self._variation = variation
        self._used_folder: Path | None = None
        self._render_tracebacks = False
        self._copies: dict[int, PristineCopy] = {}
        stage.keep_fixtures_alive()
        item.config.pluginmanager.register(variation)

    def run(self, request: Request) -> Outcome:
        self._variation.functions.on_line = Tally(request.tally) if request.tally else None
        outcome = self._stage.run(self._run, request)
        if outcome.ending is Ending.BROKEN and not self._render_tracebacks:
            self._render_tracebacks = True  # a report hook may have needed the real thing
            return self.run(request)
        if outcome.ending not in (Ending.HUNG, Ending.BLOCKED, Ending.UNSAVED):
            outcome.seen = self._variation.functions.code.operands.seen
        if self._used_folder:  # thousands of reruns could fill the disk
            shutil.rmtree(self._used_folder, ignore_errors=True)
        return outcome

    def close(self, allowed: Footprint | None) -> bool:
        is_tidy = self._stage.close(allowed)
        self._original.config.pluginmanager.unregister(self._variation)
        return is_tidy

    def _run(self, request: Request) -> Outcome:
        if request.candidate is not None:
            outcome = self._run_candidate(request.candidate, request)
            if (
                request.allowed and request.allowed.effects
            ):  # what a teardown does is part of a verdict
                self._variation.drop_what_inputs_built(request.changed)
            return outcome
        candidate = self._variation.begin_survey(request.example)
        try:
            outcome = self._run_candidate(candidate, request)
        except BaseException:
            self._variation.give_up_survey()
            raise
        survey = self._variation.end_survey()
        self._variation.drop_what_inputs_built(survey.original.names)  # so the guard sees it happen
        outcome.survey = survey
        return outcome

    def _run_candidate(self, candidate: Candidate, request: Request) -> Outcome:
        item = internals.clone(self._original, self._stage.protocol.class_for(self._original))
        lines, variables = dict[Line, None](), dict[str, str]()
        if not self._render_tracebacks:
            internals.skip_tracebacks(item)
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(self._variation.applied(candidate, item, request.watched))
                if request.borrowed:
                    internals.set_parameters(item, self._borrow(*request.borrowed))
                if request.unset is not None:
                    stack.enter_context(variables_noted(variables, request.unset))
                if request.list_lines:
                    stack.enter_context(lines_noted(lines, self._is_under_test))
                self._stage.guard.refusal = ""  # so far it has only torn down an earlier candidate
                # With the parent as the next item, only function-scoped fixtures are torn down.
                outcome = self._stage.protocol.run(
                    item, None if request.tear_down_all else item.parent
                )
        finally:
            folder = item.funcargs.get("tmp_path")
            if isinstance(folder, Path) and self._stage.temp in folder.parents:
                self._used_folder = folder
            internals.release(item)
        outcome.lines, outcome.variables = lines, variables
        return aborted(self._variation.refusal) if self._variation.refusal else outcome

    def _borrow(self, address: Address, names: tuple[str, ...]) -> dict[str, object]:
        session = self._original.session
        if (case := address.find(session.stash.get(internals.COLLECTED, session.items))) is None:
            raise Missing("the other case is gone")
        values = internals.parameters(case)
        for name in names:
            if id(values[name]) not in self._copies:
                self._copies[id(values[name])] = PristineCopy(values[name])
        return {name: self._copies[id(values[name])].take() for name in names}

    def _is_under_test(self, file: str) -> bool:
        is_own = Path(file).is_relative_to(self._original.config.rootpath) and not is_installed(
            file
        )
        return is_own and not self._variation.functions.sources.is_test_code(file)
