"""The tests that passed in this run, and that undoing a change may break."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path

from ..change.edit import words_of
from ..runner.checkout import Checkout
from ..runner.scenario import Ending
from ..runner.task import FailedTest, Run
from ..runner.trials import Trial, Trials
from ..search.oracle import Stopped
from .change import Cure
from .ends import FAULTS, Ends

_SHARE, _LEAST_SECONDS, _MOST_SECONDS = 0.1, 0.3, 3.0  # of the time that the run's tests took
_MOST = 200
_SLACK = 3


def likeliest(run: Run, cure: Cure, test: FailedTest) -> list[FailedTest]:
    """Returns passing tests that are quick to run, first those that name the edited code."""
    history = run.history
    hunks = cure.change.hunks
    edited = {word for h in hunks for word in words_of([Path(h.file).stem, " ", h.within])}

    @functools.cache
    def rank(file: Path) -> tuple[bool, int]:
        with contextlib.suppress(OSError):
            named = edited.intersection(words_of([file.read_text("latin-1")]))
            return file != test.item.path, -len(named)
        return True, 0

    passed = [n for n, outcome in enumerate(history.outcomes) if outcome == "passed"]
    seconds = min(max(_SHARE * sum(history.seconds), _LEAST_SECONDS), _MOST_SECONDS)
    found: list[FailedTest] = []
    for n in sorted(passed, key=lambda n: (rank(history.items[n].path), history.seconds[n])):
        if len(found) < _MOST and history.weigh(n) <= seconds and run.may_rerun(n):
            seconds -= history.weigh(n)
            found.append(FailedTest(history.items[n], run.settings, n, seconds=history.seconds[n]))
    return found if hunks else []


def broken_by(
    trials: Trials, cure: Cure, ends: Ends, tests: Sequence[FailedTest]
) -> list[FailedTest]:
    """Returns the tests that fail with the change undone, and pass in a copy of today's code."""
    failing = ending_on(trials, cure.undone, ends, tests, Ending.FAILED)
    return ending_on(trials, ends.today, ends, failing, Ending.PASSED)


def ending_on(
    trials: Trials, checkout: Checkout, ends: Ends, tests: Sequence[FailedTest], ending: Ending
) -> list[FailedTest]:
    seconds = ends.limit_for_a_mix + _SLACK * sum(test.seconds for test in tests)
    with contextlib.suppress(Stopped, *FAULTS):
        seen = trials.run(Trial(checkout, seconds), tests)
        return [test for test in tests if seen[test].ending is ending]
    return []
