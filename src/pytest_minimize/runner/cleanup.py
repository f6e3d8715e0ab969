"""Ending what a rerun has left running, and keeping what the fixtures that live on have set up."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from .. import events
from ..guard.children import Descendants, Life
from ..guard.guard import Guard
from ..guard.rules import Rules


class Cleanup:
    """What pytest's own process does for one guard, since a runner may die at any moment."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.descendants = Descendants(rules.folder)
        self._is_finished = False

    def end_leaked_children(self) -> None:
        """Ends a rerun's children first, or they would take their runner's end for end of input."""
        self.descendants.end([Life.TEST])

    def finish(self) -> None:
        """Ends all children and puts the real files back. The runner must have ended."""
        if not self._is_finished:
            self._is_finished = True
            self.descendants.end()
            self._rules.protection.journal.put_back(self._rules.name)


class Lasting:
    """A plugin that keeps what a higher-scoped fixture writes or starts for as long as it lives."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        life, self._guard.life = self._guard.life, Life.RUNNER
        try:
            return (yield)
        finally:
            self._guard.life = life
            with events.unheard:
                self._guard.files.overlay.hold(fixturedef)

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        with events.unheard:
            self._guard.files.overlay.release(fixturedef)
