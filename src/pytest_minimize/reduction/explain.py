"""The reruns that explain a failure. They get what time the search has left, and little of it."""

from __future__ import annotations

import contextlib
import itertools
import re
import tokenize
import traceback
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from .. import internals
from ..inputs.candidate import Candidate
from ..observe.secret_sources import SecretSource
from ..observe.secrets import shown_value
from ..remarks import Clue, Detail, Remark, shortened
from ..runner.process import ReachesServers
from ..runner.protocol import Address, Watch
from ..runner.runner import SETBACKS, Runner
from ..runner.scenario import Observation, Scenario
from ..runner.task import FailedTest, History, Task
from ..search.ddmin import fewest
from ..search.oracle import Verdict
from ..values.inputs import bundle
from ..values.kinds.opaque import stable_repr
from .baseline import Baseline
from .chance import surroundings_needed
from .later import needed_later_tests
from .neighbours import Neighbours
from .oracle import RerunOracle
from .shrinking import Shrunk

_LEAST_SECONDS = 2.0
_SHARE = 0.25  # of the time that the search took
_MOST_NEIGHBOURS, _QUICK = 3, 0.1  # a test that takes more seconds than that gets one
_MOST_LINES = 10
_LATER_SHARE = 0.15  # of the budget
_OUR_VARIABLES = re.compile(r"PYTEST_\w+|TMPDIR|TEMP|TMP")
_UNCHANGED = Scenario(Candidate(bundle({}), {}))
_LONGEST_VALUE = 40
_MOST_VALUES = 3
_LARGE = 1000  # elements or characters; two such values are taken to differ unless they are one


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


def explain_by_siblings(task: Task, oracle: RerunOracle) -> list[Remark]:
    def clues() -> Iterator[Remark]:
        siblings = _Siblings(task.test, task.history)
        yield from filter(None, [siblings.pattern()])
        if oracle.fails_alone and not task.settings.intermittent:
            yield from siblings.borrow_values(oracle.runner)

    return _within(task, _allowance(task), clues())


def explain_reproduction(task: Task, shrunk: Shrunk, *, with_lines: bool) -> list[Remark]:
    """One run is taken as evidence here, so a test that has shown any noise gets none."""
    is_noisy = task.settings.intermittent or shrunk.baseline.gate.ledger.disagreements
    if not shrunk.is_confirmed or is_noisy:
        return []

    def clues() -> Iterator[Remark]:
        neighbours = Neighbours(shrunk)
        yield from neighbours.without_each_part()
        yield from neighbours.passing_numbers()
        passing = neighbours.nearest_passing(_MOST_NEIGHBOURS if task.test.seconds < _QUICK else 1)
        if with_lines:
            yield from _only_when_failing(task, shrunk.baseline.oracle, shrunk.shown, passing)
        yield from neighbours.put_back()

    return _within(task, _allowance(task), clues())


def _allowance(task: Task) -> float:
    spare = task.deadline.left - 2 * task.launchers.startup_seconds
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


def _only_when_failing(
    task: Task, oracle: RerunOracle, failing: Candidate, passing: Sequence[Candidate]
) -> Iterator[Remark]:
    """In the order that they ran. A second look leaves out what only filled a cache or imported."""

    def lines_of(candidate: Candidate) -> Collection[tuple[str, int]] | None:
        seen = oracle.runner.run(Scenario(candidate), Watch(lines=True))
        reproduces = oracle.matcher.verdict(seen, candidate) is Verdict.REPRODUCES
        return seen.lines if (reproduces if candidate is failing else seen.passed) else None

    if not passing or not (first := lines_of(failing)):
        return
    if not (harmless := [lines for lines in map(lines_of, passing) if lines is not None]):
        return
    again = (line for line in lines_of(failing) or () if line in first)
    found = [line for line in again if not any(line in lines for lines in harmless)]
    for file, number in found[:_MOST_LINES]:
        place = f"{task.invocation.relative(Path(file))}:{number}"
        yield Clue.LINE(code=_source(file, number), place=place)


def _source(file: str, number: int) -> str:
    try:
        with tokenize.open(file) as source:
            return source.readlines()[number - 1].strip()
    except (OSError, SyntaxError, ValueError, IndexError):
        return ""


class _Value(NamedTuple):
    text: str
    identity: int  # for one that its text does not tell from others


class _Siblings:
    """What the other cases of a parametrized test say about this one."""

    def __init__(self, test: FailedTest, history: History) -> None:
        self._test = test
        self._known: dict[int, _Value] = {}
        cases = history.cases_of(test.item) if internals.parameters(test.item) else []
        self._passed = [history.items[n] for n in cases if history.outcomes[n] == "passed"]
        self._failed = [history.items[n] for n in cases if history.outcomes[n] == "failed"]

    def pattern(self) -> Remark | None:
        """The fewest parameters whose values part the failing cases from the passing ones."""
        if not self._passed:
            return None
        own = self._values(self._test.item)
        failing, passing = (
            [self._values(case) for case in cases] for cases in (self._failed, self._passed)
        )
        names = [name for name in own if all(name in values for values in failing + passing)]
        pairs = itertools.combinations(names, 2) if len(names) > 2 else ()
        for chosen in itertools.chain(zip(names), pairs):
            bad, good = ({tuple(v[n] for n in chosen) for v in side} for side in (failing, passing))
            # A value that only one case has says no more than that case's id.
            is_repeated = len(bad) + len(good) < len(failing) + len(passing) or len(own) == 1
            is_short = all(
                len(value.text) <= _LONGEST_VALUE and not value.identity
                for values in bad
                for value in values
            )
            most = _MOST_VALUES if len(chosen) == 1 else 1
            if bad.isdisjoint(good) and len(bad) <= most and is_repeated and is_short:
                return Clue.PATTERN(
                    values=[
                        [f"{n}={v.text}" for n, v in zip(chosen, each, strict=True)]
                        for each in sorted(bad)
                    ],
                    failed=len(failing),
                    cases=len(failing) + len(passing),
                )
        return None

    def borrow_values(self, runner: Runner) -> Iterator[Remark]:
        if not self._passed or len(internals.parameters(self._test.item)) < 2:
            return
        sibling = min(self._passed, key=lambda case: len(list(self._differing(case))))
        address = Address.exactly(sibling)

        def passes(names: list[str]) -> bool:
            scenario = replace(_UNCHANGED, borrowed=(address, tuple(names)))
            runs = range(self._test.settings.repeats)
            return bool(names) and all(runner.run(scenario).passed for _ in runs)

        if not passes(differing := list(self._differing(sibling))):
            return
        values = self._values(sibling)
        if len(names := fewest(differing, passes)) < len(values):  # else it only is that case
            settings = [f"{n}={shortened(values[n].text, _LONGEST_VALUE)}" for n in names]
            yield Clue.SIBLING(nodeid=sibling.nodeid, values=settings)

    def _differing(self, case: pytest.Item) -> Iterator[str]:
        own, other = self._values(self._test.item), self._values(case)
        return (name for name in own if name in other and own[name] != other[name])

    def _values(self, case: pytest.Item) -> dict[str, _Value]:
        values = internals.parameters(case)
        for value in values.values():
            if id(value) not in self._known:
                self._known[id(value)] = _described(value)
        return {name: self._known[id(value)] for name, value in values.items()}


def _described(value: object) -> _Value:
    if isinstance(value, list | tuple | dict | set | str | bytes) and len(value) > _LARGE:
        return _Value(f"<a large {type(value).__name__}>", id(value))
    text = stable_repr(value)
    return _Value(text, id(value) if " object>" in text else 0)
