"""Reruns of one test, and the verdict on each."""

from __future__ import annotations

import dataclasses
import tempfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from ...guard.journal import CannotSave
from ...inputs.candidate import Candidate
from ...observe.failure import Failure
from ...report.text import counted
from ...runner.pool import Rerun
from ...runner.process import CannotStart, Launcher
from ...runner.protocol import Ending, Outcome, Request
from ...search.oracle import Answer, Stopped, Verdict
from ...steps.plan import Site
from ..bench import Bench
from ..failed import FailedTest
from .matcher import Matcher
from .pace import Pace
from .runners import Runners

_MISHAPS = (Ending.BLOCKED, Ending.UNSAVED, Ending.HUNG, Ending.CRASHED)
_LONGEST_MESSAGE = 2000


class Broken(Exception):
    """The experiment itself could not run. This is never a verdict."""


# What can end an optional rerun without being anyone's verdict.
SETBACKS = (Stopped, Broken, CannotStart, CannotSave)


class Experiment:
    def __init__(self, test: FailedTest, bench: Bench, launcher: Launcher, pace: Pace) -> None:
        self.launcher = launcher
        self.runners = Runners(test, bench, launcher, pace)
        self.close = self.refresh = self.runners.close
        self.matcher = Matcher(test.log.failures, test.settings.match)
        self.fails_alone = False  # in the first run of a new runner
        self.first_message = ""  # of the unchanged test's failure
        self.modules: tuple[str, ...] = ()  # the files that the unchanged test has imported
        self.last = Outcome(Ending.PASSED)
        self.failures: dict[Hashable, Failure] = {}  # of the candidates that reproduced
        self.other_failures: dict[Hashable, str] = {}  # what the others raised
        self.mishaps: defaultdict[Ending, dict[Hashable, str]] = defaultdict(dict)
        self.may_run: Callable[[Candidate], bool] = lambda candidate: True
        self._test, self._bench, self._pace = test, bench, pace
        self._original: Candidate | None = None
        self._size = 0
        self._reduced = False

    def survey(self, example: int | None) -> tuple[Outcome, Answer]:
        request = Request(None, example, list_modules=True, reads_since=self._bench.history.began)
        rerun = self._survey_crash(request) if self._test.failure.is_crash else self._rerun(request)
        if rerun.outcome.ending is not Ending.HUNG:
            self._pace.note_survey(rerun.seconds)
        if survey := rerun.outcome.survey:
            self.matcher.set_original(survey.original)
            self.modules = rerun.outcome.modules
            self._original, self._size = survey.original, survey.original.size
        answer = self._answer(rerun._replace(seconds=self._pace.untraced(rerun.seconds)), None)
        self.fails_alone |= answer.reproduces
        self.first_message = next((failure.message for failure in rerun.outcome.failures), "")
        return rerun.outcome, answer

    def ask(self, candidate: Candidate, watched: Site | None = None) -> Answer | None:
        if not self.may_run(candidate):
            return None
        request = self._request(candidate, watched)
        rerun = self._rerun(request, (candidate.key, watched))
        is_first_hang = rerun.outcome.ending is Ending.HUNG and not self._pace.hangs
        if late := is_first_hang and not self.runners.learning:
            # It may only be slow, as when a passing test runs on past the failing line.
            rerun = self._rerun(request, patient=True)
        if (outcome := rerun.outcome).ending is Ending.INVALID:
            return None
        answer = self._answer(rerun, candidate, late)
        if outcome.ending in _MISHAPS and not answer.reproduces:
            self.mishaps[outcome.ending][candidate.key] = outcome.detail
            self._pace.hangs += outcome.ending is Ending.HUNG
        elif outcome.failures and answer.verdict is Verdict.INCONCLUSIVE:
            raised = f"it raised {outcome.failures[0].exception}"
            self.mishaps[Ending.CRASHED][candidate.key] = raised
        return answer

    def expect(self, reruns: Sequence[tuple[Candidate, Site | None]], *, soon: bool) -> None:
        allowed = ((c, watched) for c, watched in reruns if self.may_run(c))
        requests = [((c.key, watched), self._request(c, watched)) for c, watched in allowed]
        self.runners.expect(requests, soon=soon)

    def probe(self, request: Request) -> Answer:
        """A rerun for an explanation. What goes wrong in it is nobody's concern."""
        assert request.candidate
        changed = request.candidate.changed_from(self._original or request.candidate)
        outcome, fresh, _ = self._rerun(dataclasses.replace(request, changed=changed))
        verdict = self.matcher.verdict(outcome, request.candidate)
        return Answer(verdict, outcome.ending is Ending.PASSED, fresh)

    def widen(self, jobs: int, original: Candidate) -> None:
        def reproduces(outcome: Outcome) -> bool:
            return self.matcher.verdict(outcome, original) is Verdict.REPRODUCES

        self.runners.widen(jobs, Request(original), reproduces)

    def isolate(self) -> bool:
        """First from the other runners, then from earlier reruns.

        In pytest's own process, that only sets the higher-scoped fixtures up again.
        """
        runners = self.runners
        if runners.width > 1:
            runners.narrow("reruns disagreed while they ran side by side")
            return True
        was_isolated, runners.isolated = runners.isolated, True
        return not was_isolated

    def has_time_to_search(self, best: Candidate) -> bool:
        pace = self._pace
        self._reduced |= best.size < self._size
        self._size = best.size
        self.pulse()
        reserve = pace.reserve(self._bench.startup_seconds, isolated=self.runners.isolated)
        # Smaller inputs often run faster, so the reserve may yet turn out to be enough.
        hopeful = not self._reduced and pace.elapsed < pace.budget / 2
        return pace.allows_search(hopeful or pace.elapsed + reserve < pace.budget)

    def pulse(self) -> None:
        if self._bench.interruption or self._pace.is_over:
            raise Stopped
        reruns, left = counted(self.runners.reruns, "rerun"), self._pace.left
        state = f"size {self._size:,}, {reruns}, {left:.0f} s left"
        self._bench.show_progress(self._test.item.nodeid, state)

    def _request(self, candidate: Candidate, watched: Site | None) -> Request:
        changed = candidate.changed_from(self._original or candidate)
        return Request(
            candidate, changed=changed, watched=watched, list_modules=self.runners.learning
        )

    def _rerun(self, request: Request, key: Hashable = None, *, patient: bool = False) -> Rerun:
        self.pulse()
        rerun = self.runners.run(request, key or object(), self.pulse, patient=patient)
        self.last = outcome = rerun.outcome
        if outcome.ending is Ending.BROKEN:
            raise Broken(outcome.detail)
        if outcome.ending is Ending.HUNG:
            self.pulse()  # if the budget ended it, it is no verdict
        return rerun

    def _survey_crash(self, request: Request) -> Rerun:
        """A crash would take its survey with it, so a second run stops just short of the crash."""
        with tempfile.TemporaryDirectory(prefix="minimize-") as folder:
            (tally := Path(folder, "lines")).touch()
            crash = self._rerun(dataclasses.replace(request, tally=tally))
            lines = int.from_bytes(tally.read_bytes())
        if self.matcher.verdict(crash.outcome, None) is not Verdict.REPRODUCES or not lines:
            return crash
        stopped = self._rerun(dataclasses.replace(request, tally=lines)).outcome
        self.refresh()
        if stopped.failures and (signature := stopped.failures[0].signature):
            self._test.log.failures[0] = self._test.failure.with_frames(signature.frames)
        crash.outcome.survey, crash.outcome.modules = stopped.survey, stopped.modules
        return crash

    def _answer(self, rerun: Rerun, candidate: Candidate | None, late: bool = False) -> Answer:
        outcome, fresh, seconds = rerun
        verdict = self.matcher.verdict(outcome, candidate)
        reproduced = verdict is Verdict.REPRODUCES
        if verdict is not Verdict.INCONCLUSIVE:
            self._pace.note_rerun(seconds, fresh=fresh, reproduced=reproduced, late=late)
        if candidate and outcome.failures:
            failure = outcome.failures[0]
            if reproduced:
                message = failure.message[:_LONGEST_MESSAGE]
                self.failures[candidate.key] = dataclasses.replace(failure, message=message)
            else:
                self.other_failures[candidate.key] = failure.exception
        # Other runners may have had a hand in it.
        is_clean = fresh and self.launcher.fresh and self.runners.width == 1
        return Answer(verdict, outcome.ending is Ending.PASSED, is_clean)
