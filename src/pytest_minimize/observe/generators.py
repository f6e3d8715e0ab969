"""The state of the shared random generators: kept from the real run, and set for each rerun."""

from __future__ import annotations

import array
import contextlib
import importlib
import random
import sys
from collections.abc import Generator, Mapping
from typing import Any, TypeAlias

import pytest

from .. import internals

RANDOM, NUMPY = "random", "numpy.random"
WORDS = 624  # in the state of a Mersenne Twister; its position is at their end once it is seeded
_BODY = "()"  # the test's own call; any other key names a fixture

# For each fixture and the test's body, the generators that it drew from, as it found them.
Draws: TypeAlias = Mapping[str, Mapping[str, tuple[Any, ...]]]


def _load_numpy_random() -> None:
    """Imports numpy.random if numpy is in use. At the first draw, that would be too late."""
    if "numpy" in sys.modules and NUMPY not in sys.modules:
        with contextlib.suppress(Exception):
            importlib.import_module(NUMPY)


def _numpy_state() -> Any:
    """Returns the state of numpy's shared generator, if it is in use and of the default kind."""
    get_state = getattr(sys.modules.get(NUMPY), "get_state", None)
    state = get_state and get_state(legacy=False)
    return state if type(state) is dict and state.get("bit_generator") == "MT19937" else None


def numpy_position() -> tuple[int, int] | None:
    """Returns a value that changes with every draw and every seed."""
    state = _numpy_state()
    return state and (state["state"]["pos"], hash(state["state"]["key"].tobytes()))


def _states() -> tuple[Any, Any]:
    """Returns the states of `random` and numpy, left raw since this runs around every fixture."""
    return _get_state(), _numpy_state() if NUMPY in sys.modules else None


def _portable(states: tuple[Any, Any]) -> dict[str, tuple[Any, ...]]:
    """Returns each state as its words in bytes, its position, and its spare normal deviate."""
    (_, words, spare), state = states
    found = {RANDOM: (array.array("I", words[:-1]).tobytes(), words[-1], spare)}
    if state:
        spare = state["gauss"] if state["has_gauss"] else None
        found[NUMPY] = state["state"]["key"].tobytes(), state["state"]["pos"], spare
    return found


def _restore(states: Mapping[str, tuple[Any, ...]]) -> None:
    for name, (content, position, spare) in states.items():
        words = array.array("I", content)
        if name == RANDOM:
            _set_state((3, (*words, position), spare))
            continue
        _load_numpy_random()
        if numpy := sys.modules.get(NUMPY):
            numpy.set_state(("MT19937", words, position, spare is not None, spare or 0.0))


_get_state, _set_state = random.getstate, random.setstate  # from before a test could patch them


class DrawLog:
    """A plugin that notes a state for each fixture and body, as lasting fixtures draw once."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[tuple[Any, Any], ...]] = {}  # before and after
        self._before_the_body: tuple[Any, Any] | None = None

    def of(self, item: pytest.Item) -> Draws:
        """Returns the draws of the test that has just run."""
        draws = {}
        for part in self._latest.keys() & {*getattr(item, "fixturenames", ()), _BODY}:
            before, after = map(_portable, self._latest[part])
            draws[part] = {name: was for name, was in before.items() if after.get(name) != was}
        return {part: draws[part] for part in sorted(draws) if draws[part]}

    def note_failure(self) -> None:
        """Ends the body's part. Most tests pass, so no state is taken after those."""
        if self._before_the_body:
            self._latest[_BODY], self._before_the_body = (self._before_the_body, _states()), None

    def forget_body(self) -> None:
        self._before_the_body = None
        self._latest.pop(_BODY, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        _load_numpy_random()
        self._before_the_body = _states()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if internals.is_direct_parameter(fixturedef):
            return (yield)
        _load_numpy_random()
        before = _states()
        try:
            return (yield)
        finally:
            self._latest[fixturedef.argname] = before, _states()


class SameDraws:
    """A plugin that gives each part the state which the log has for it."""

    def __init__(self, draws: Draws) -> None:
        self.draws = draws

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        _restore(self.draws.get(fixturedef.argname, {}))
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        _restore(self.draws.get(_BODY, {}))
