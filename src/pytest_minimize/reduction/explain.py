"""The reruns that explain a failure. They get what time the search has left, and little of it."""

from __future__ import annotations

import contextlib
import itertools
import locale
import os
import re
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..observe.clock import as_moment, can_set_the_clock
from ..observe.secret_sources import SecretSource
from ..observe.secrets import shown_value
from ..remarks import Clue, Detail, Remark
from ..runner.process import ReachesServers
from ..runner.protocol import Watch
from ..runner.runner import SETBACKS, Runner
from ..runner.scenario import ALONE, Observation, Scenario
from ..runner.task import Task
from ..search.ddmin import fewest
from ..search.oracle import Verdict
from ..steps.code import Facts
from ..values.inputs import bundle
from .baseline import Baseline
from .neighbours import Neighbours
from .oracle import RerunOracle
from .shrinking import Shrunk

_LEAST_SECONDS, _CHECKS = 2.0, 3
_SHARE = 0.25  # of the time that the search took
_LATER_SHARE = 0.15  # of the budget
_OUR_VARIABLES = re.compile(r"PYTEST_\w+|TMPDIR|TEMP|TMP")
_UNCHANGED = Scenario(Candidate(bundle({}), {}))
_RUNS_IN_A_SEARCH = 4  # of the first order: to try it, and to halve it
_MOST_TRIES = 6
_OF_TIME_ZONES = {"time", "datetime"}
_HOUR = 3600
# Between them, the hour, the weekday, the day of the month, the season and the year all differ.
_SHIFTS = ((11 * 24 + 7) * _HOUR, -(388 * 24 - 13) * _HOUR, 170 * 24 * _HOUR)
_OF_LOCALES = {"_locale", "io", "_io", "time", "datetime"}


def environment(task: Task, oracle: RerunOracle) -> list[Remark]:
    if "env" not in task.settings.only or task.settings.intermittent:
        return []
    return _within(task, task.deadline.left / 2, _needed_variables(task, oracle))


def surroundings(task: Task, baseline: Baseline, candidate: Candidate) -> list[Remark]:
    if task.settings.intermittent or baseline.gate.ledger.disagreements:
        return []
    needed = _needed_surroundings(task, baseline.oracle.runner, baseline.facts, candidate)
    return _within(task, _allowance(task), needed)


def passes_on_another_day(clues: list[Remark]) -> bool:
    return any(each.kind is Clue.MOMENT and each.facts["other"] for each in clues)


def later_tests(task: Task, oracle: RerunOracle) -> list[Remark]:
    """Looks for later tests that it needs, if no variant of the test has passed."""
    is_open = oracle.fails_alone and not oracle.last_passing and not oracle.reference
    if not is_open or task.settings.intermittent or "order" not in task.settings.only:
        return []
    seconds = min(_LATER_SHARE * task.deadline.budget, task.deadline.left / 2)
    return _within(task, seconds, _needed_later_tests(task, oracle.runner, seconds))


def reproduction(task: Task, shrunk: Shrunk) -> list[Remark]:
    """Tries the result's neighbours. One run counts as evidence, so a noisy test gets none."""
    is_noisy = task.settings.intermittent or shrunk.baseline.gate.ledger.disagreements
    if not shrunk.is_confirmed or is_noisy:
        return []

    def clues() -> Iterator[Remark]:
        neighbours = Neighbours(shrunk)
        yield from neighbours.without_each_part()
        yield from neighbours.passing_numbers()

    return _within(task, _allowance(task), clues())


def _allowance(task: Task) -> float:
    """Returns the seconds for hints. They leave time to check the command and a file."""
    check = task.launchers.startup_seconds + task.test.seconds
    spare = (task.deadline.left - _CHECKS * check) / 2
    return min(max(_LEAST_SECONDS, _SHARE * task.deadline.elapsed), spare)


def _within(task: Task, seconds: float, clues: Iterator[Remark]) -> list[Remark]:
    """Returns the clues that are found in time. A fault in one costs only the rest of them."""
    found: list[Remark] = []
    try:
        with contextlib.suppress(*SETBACKS), task.deadline.limited_to(seconds):
            found.extend(clues)
    except ReachesServers:
        raise
    except Exception:
        found.append(Detail.TEXT(text=traceback.format_exc()))
    return found


def _needed_variables(task: Task, oracle: RerunOracle) -> Iterator[Remark]:
    """Yields which of the variables that the test reads it needs in order to fail."""

    def if_it_reproduces(unset: list[str]) -> Observation | None:
        # A fixture or a module may hold on to what it has read.
        scenario = replace(_UNCHANGED, unset=tuple(unset))
        seen = oracle.runner.run(scenario, Watch(variables=True), fresh=True)
        verdict = oracle.matcher.verdict(seen, _UNCHANGED.candidate)
        return seen if verdict is Verdict.REPRODUCES else None

    def reproduces_with(kept: list[str]) -> bool:
        unset = [name for name in read if name not in kept]
        return all(if_it_reproduces(unset) for _ in range(task.settings.repeats))

    if (first := if_it_reproduces([])) is None:
        return
    read = {n: v for n, v in first.variables.items() if not _OUR_VARIABLES.fullmatch(n)}
    needed = fewest(sorted(read), reproduces_with)
    if needed and not reproduces_with(needed):
        return
    for name, value in read.items():
        if shown_value(name, value) is None:
            task.run.secrets.add(value, SecretSource(name))
    yield from (Clue.VARIABLE(name=name, value=shown_value(name, read[name])) for name in needed)
    if others := sorted(read.keys() - needed):
        yield Clue.UNNEEDED_VARIABLES(names=others)


def _needed_later_tests(task: Task, alone: Runner, seconds: float) -> Iterator[Remark]:
    """Yields later tests that make it pass. It tries the nearest that there is time for.

    None has really run in such an order, so each may touch only what the failing test does.
    """
    history, test = task.history, task.test
    if not alone.launcher.fresh:
        return
    runner = Runner(task, alone.launcher, alone.footprint)
    later = history.after(test.position)
    tests = [n for n in later if history.outcomes[n] == "passed" and task.run.may_rerun(n)]
    tests.sort(key=lambda n: history.items[n].path != test.item.path)
    spent = itertools.accumulate(map(history.weigh, tests))
    tests = sorted(n for n, t in zip(tests, spent, strict=True) if t < seconds / _RUNS_IN_A_SEARCH)

    def passes(order: list[int]) -> bool:
        return runner.run_guarded(ALONE.after(order)).passed

    def enough(order: list[int]) -> list[int] | None:
        """Returns the order if it passes, less the tests that are stopped or crash."""
        for _ in range(_MOST_TRIES if order else 0):
            seen = runner.run_guarded(ALONE.after(order))
            if seen.stopped_at is None:
                return order if seen.passed else None
            stopped = history.address(order[seen.stopped_at]).function
            order = [n for n in order if history.address(n).function != stopped]
        return None

    neighbours = [n for n in tests if history.items[n].path == test.item.path]
    found = enough(tests) or (enough(neighbours) if neighbours != tests else None)
    needed = fewest(found, passes) if found else []
    if needed and all(passes(needed) and not passes([]) for _ in range(task.settings.repeats)):
        yield Clue.PASSES_AFTER(names=list(map(task.name_of, needed)))


def _needed_surroundings(
    task: Task, runner: Runner, facts: Facts, candidate: Candidate
) -> Iterator[Remark]:
    """Yields the day, time zone or locale, if the test asks for it and passes with another."""

    def passes(name: str, value: str) -> bool:
        scenario = Scenario(candidate, elsewhere=((name, value),))
        return all(runner.run(scenario).passed for _ in range(task.settings.repeats))

    # Setting the clock for a test does not change what was read on import.
    yield from (Clue.STORED_DATE(name=name) for name in facts.holding_today[:1])
    if not runner.launcher.fresh:
        return
    native = {module for effects in facts.effects.values() for module in effects.native}
    is_utc = not time.timezone and not time.daylight
    moments = [*_needed_moment(task, runner, facts, candidate)] if native & _OF_TIME_ZONES else []
    yield from moments
    # If the day matters, another zone may pass only since it is another day there.
    if native & _OF_TIME_ZONES and hasattr(time, "tzset") and not passes_on_another_day(moments):
        if passes("TZ", other := "UTC-11" if is_utc else "UTC"):
            yield Clue.TIME_ZONE(name=os.environ.get("TZ") or time.tzname[0], other=other)
    if native & _OF_LOCALES:
        own = os.environ.get("LC_ALL") or locale.setlocale(locale.LC_CTYPE)
        if passes("LC_ALL", other := "C.UTF-8" if own != "C.UTF-8" else "C"):
            yield Clue.LOCALE(name=own, other=other)


def _needed_moment(task: Task, runner: Runner, facts: Facts, test: Candidate) -> Iterator[Remark]:
    def run(moment: str) -> Observation:
        return runner.run(Scenario(test, moment=moment), fresh=bool(facts.reads_the_date))

    if not can_set_the_clock():
        yield from [Clue.MOMENT(moment=task.moment, other=None)] if facts.reads_the_date else ()
        return
    for other in (as_moment(task.timestamp + shift) for shift in _SHIFTS):
        if run(other).passed:
            repeats = range(task.settings.repeats)
            if all(run(task.moment).failures and run(other).passed for _ in repeats):
                yield Clue.MOMENT(moment=task.moment, other=other)
            return
