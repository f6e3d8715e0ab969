"""Failures that need something which differs from one process or machine to the next."""

from __future__ import annotations

import contextlib
import locale
import os
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..inputs.candidate import Candidate
from ..observe.clock import as_moment, can_set_the_clock
from ..remarks import Clue, Note, Remark
from ..runner.runner import SETBACKS, Runner
from ..runner.scenario import Observation, Scenario
from ..runner.task import Task
from ..steps.code import Facts

HASH_SEEDS = range(1, 9)
_OF_TIME_ZONES = {"time", "datetime"}
_HOUR = 3600
# Between them, the hour, the weekday, the day of the month, the season and the year all differ.
_SHIFTS = ((11 * 24 + 7) * _HOUR, -(388 * 24 - 13) * _HOUR, 170 * 24 * _HOUR)
_OF_LOCALES = {"_locale", "io", "_io", "time", "datetime"}


class HashSeed(NamedTuple):
    seed: int
    note: Remark | None  # None if no seed was seen to hide the failure


def find_hash_seed(
    task: Task, reproduces: Callable[[int], bool], *, has_missed: bool
) -> HashSeed | None:
    """One with which the command fails. `has_missed` says that it has just not done so."""
    deadline, shows, misses = task.deadline, list[int](), list[int]()
    end = deadline.elapsed + deadline.left / 2  # the rest is for the files
    with contextlib.suppress(*SETBACKS):
        for seed in HASH_SEEDS:
            (shows if reproduces(seed) else misses).append(seed)
            if (shows and (misses or has_missed)) or (deadline.elapsed > end and len(misses) != 1):
                break
        # A flaky test would also fail with one seed and pass with another, but not each time.
        if shows and (misses or has_missed):
            is_steady = all(reproduces(shows[0]) for _ in range(task.settings.repeats))
            return HashSeed(shows[0], Note.HASH_SEED(seed=shows[0])) if is_steady else None
    return HashSeed(shows[0], None) if shows and not has_missed else None


def surroundings_needed(
    task: Task, runner: Runner, facts: Facts, candidate: Candidate
) -> Iterator[Remark]:
    """The day, the time zone or the locale, if it asks for one, and passes with another."""

    def passes(name: str, value: str) -> bool:
        scenario = Scenario(candidate, elsewhere=((name, value),))
        return all(runner.run(scenario).passed for _ in range(task.settings.repeats))

    if not runner.launcher.fresh:
        return
    native = {module for effects in facts.effects.values() for module in effects.native}
    is_utc = not time.timezone and not time.daylight
    if native & _OF_TIME_ZONES:
        yield from _moment_needed(task, runner, facts, candidate)
    if native & _OF_TIME_ZONES and hasattr(time, "tzset"):
        if passes("TZ", other := "UTC-11" if is_utc else "UTC"):
            yield Clue.TIME_ZONE(name=os.environ.get("TZ") or time.tzname[0], other=other)
    if native & _OF_LOCALES:
        own = os.environ.get("LC_ALL") or locale.setlocale(locale.LC_CTYPE)
        if passes("LC_ALL", other := "C.UTF-8" if own != "C.UTF-8" else "C"):
            yield Clue.LOCALE(name=own, other=other)


def _moment_needed(
    task: Task, runner: Runner, facts: Facts, candidate: Candidate
) -> Iterator[Remark]:
    def run(moment: str) -> Observation:
        return runner.run(Scenario(candidate, moment=moment), fresh=bool(facts.reads_the_date))

    if not can_set_the_clock():
        yield from [Clue.MOMENT(moment=task.moment, other=None)] if facts.reads_the_date else ()
        return
    for other in (as_moment(task.timestamp + shift) for shift in _SHIFTS):
        if run(other).passed:
            if all(
                run(task.moment).failures and run(other).passed
                for _ in range(task.settings.repeats)
            ):
                yield Clue.MOMENT(moment=task.moment, other=other)
            return
