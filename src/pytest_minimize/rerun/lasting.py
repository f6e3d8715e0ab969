"""What higher-scoped fixtures have set up, and so what has to last from one rerun to the next."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

import pytest

from .guard import audit, disk
from .guard.children import Life
from .guard.fence import Fence
from .guard.images import Image


class Lasting:
    """A plugin."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._by_fixture: dict[object, list[Image]] = {}  # in the order of their set-up

    @property
    def files(self) -> list[Image]:
        return [image for images in self._by_fixture.values() for image in images]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        life, self._fence.life = self._fence.life, Life.RUNNER
        try:
            return (yield)
        finally:
            self._fence.life, changes = life, self._fence.changes
            with audit.unheard():
                changed = changes.differing(self.files)
                self._by_fixture[fixturedef] = [changes.copy_of(image.path) for image in changed]

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        for image in self._by_fixture.pop(fixturedef, ()):
            with audit.unheard(), contextlib.suppress(OSError):
                disk.remove(image.folder)
