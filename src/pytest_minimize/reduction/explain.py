"""The reruns that explain a failure. They get what time the search has left, and little of it."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Iterator
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..observe.secret_sources import SecretSource
from ..observe.secrets import shown_value
from ..remarks import Clue, Detail, Remark
from ..runner.process import ReachesServers
from ..runner.protocol import Watch
from ..runner.runner import SETBACKS
from ..runner.scenario import Observation, Scenario
from ..runner.task import Task
from ..search.ddmin import fewest
from ..search.oracle import Verdict
from ..values.inputs import bundle
from .baseline import Baseline
from .chance import surroundings_needed
from .later import needed_later_tests
from .neighbours import Neighbours
from .oracle import RerunOracle
from .shrinking import Shrunk

_LEAST_SECONDS, _CHECKS = 2.0, 3
_SHARE = 0.25  # of the time that the search took
_LATER_SHARE = 0.15  # of the budget
_OUR_VARIABLES = re.compile(r"PYTEST_\w+|TMPDIR|TEMP|TMP")
_UNCHANGED = Scenario(Candidate(bundle({}), {}))


def explain_environment(task: Task, oracle: RerunOracle) -> list[Remark]:
    if "env" not in task.settings.only or task.settings.intermittent:
        return []
    return _within(task, task.deadline.left / 2, _needed_variables(task, oracle))


def explain_surroundings(task: Task, baseline: Baseline, candidate: Candidate) -> list[Remark]:
    if task.settings.intermittent or baseline.gate.ledger.disagreements:
        return []
    needed = surroundings_needed(task, baseline.oracle.runner, baseline.facts, candidate)
    return _within(task, _allowance(task), needed)


def explain_by_later_tests(task: Task, oracle: RerunOracle) -> list[Remark]:
    """For a test of which no variant has passed. It may have run before one that it needs."""
    is_open = oracle.fails_alone and not oracle.last_passing and not oracle.reference
    if not is_open or task.settings.intermittent or "order" not in task.settings.only:
        return []
    seconds = min(_LATER_SHARE * task.deadline.budget, task.deadline.left / 2)
    return _within(task, seconds, needed_later_tests(task, oracle.runner, seconds))


def explain_reproduction(task: Task, shrunk: Shrunk) -> list[Remark]:
    """One run is taken as evidence here, so a test that has shown any noise gets none."""
    is_noisy = task.settings.intermittent or shrunk.baseline.gate.ledger.disagreements
    if not shrunk.is_confirmed or is_noisy:
        return []

    def clues() -> Iterator[Remark]:
        neighbours = Neighbours(shrunk)
        yield from neighbours.without_each_part()
        yield from neighbours.passing_numbers()

    return _within(task, _allowance(task), clues())


def _allowance(task: Task) -> float:
    """Leaves enough for the command and a file to be checked, each in a new pytest."""
    check = task.launchers.startup_seconds + task.test.seconds
    spare = (task.deadline.left - _CHECKS * check) / 2
    return min(max(_LEAST_SECONDS, _SHARE * task.deadline.elapsed), spare)


def _within(task: Task, seconds: float, clues: Iterator[Remark]) -> list[Remark]:
    """Returns as many as are found in time. A fault in a hint costs only the rest of them."""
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
        return (
            seen
            if oracle.matcher.verdict(seen, _UNCHANGED.candidate) is Verdict.REPRODUCES
            else None
        )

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
