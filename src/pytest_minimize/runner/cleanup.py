"""Undoing what a rerun did, less what the fixtures that live on have set up."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any

import pytest

from ..guard import audit, disk
from ..guard.children import ChildLog, Descendants, Entry, Life
from ..guard.disk import Image
from ..guard.guard import Guard
from ..guard.journal import DATABASE_PARTS, Changes, Journal
from .protocol import Request
from .scenario import Ending, Observation


class Cleanup:
    def __init__(self, journal: Journal, name: str, base: Iterable[Image] = ()) -> None:
        self.changes = Changes(journal, name, base)
        self._descendants = Descendants(self.changes.folder)
        self._is_finished = False

    def after_rerun(self, request: Request, observation: Observation) -> Observation:
        """Adds what it has changed. If that cannot be undone now, it is its process's last."""
        has_leaked = self._descendants.has_leaked()
        self.changes.settle(observation.held)
        changed = self.changes.differing(observation.held)
        observation.footprint.changed = {image.path for image in changed}
        observation.footprint.overwritten = {image.path for image in changed if image.mode}
        spoilt = set()
        if request.allowed and request.candidates[-1] and observation.ending is Ending.FAILED:
            spoilt = (
                observation.footprint.overwritten - request.allowed.changed - request.allowed.remade
            )
        copies = [self.changes.copy_of(path, lasting=True) for path in sorted(spoilt)]
        is_in_use = has_leaked or any(map(_is_open_database, changed))
        is_last = is_in_use or bool(self.changes.put_back(observation.held))
        return replace(observation, spoilt=copies, is_last=is_last)

    def end_leaked_children(self) -> None:
        """Before their runner, whose end they would take for the end of their input."""
        self._descendants.end([Life.TEST])

    def state(self) -> list[Image]:
        """Of the paths that it has changed so far, for a runner that starts from there."""
        return [self.changes.copy_of(image.path) for image in self.changes.differing()]

    def unsaved(self) -> str | None:
        news = ChildLog(self.changes.folder).news()
        return next((fields[0] for entry, *fields in news if entry == Entry.UNSAVED), None)

    def finish(self) -> None:
        """Once the runner has ended."""
        if not self._is_finished:
            self._is_finished = True
            self._descendants.end()
            self.changes.settle()
            if not self.changes.put_back():  # or it is tried again when the journal is closed
                self.changes.forget()


def _is_open_database(image: Image) -> bool:
    """A connection with a transaction or a write-ahead log would not survive a change of files."""
    paths = {image.path.removesuffix(part) for part in DATABASE_PARTS}
    return any(disk.status(path + part) for path in paths for part in DATABASE_PARTS)


class Lasting:
    """A plugin."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._by_fixture: dict[object, list[Image]] = {}  # in the order of their set-up

    @property
    def files(self) -> list[Image]:
        return [image for images in self._by_fixture.values() for image in images]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        life, self._guard.life = self._guard.life, Life.RUNNER
        try:
            return (yield)
        finally:
            self._guard.life, changes = life, self._guard.changes
            with audit.unheard():
                changed = changes.differing(self.files)
                self._by_fixture[fixturedef] = [changes.copy_of(image.path) for image in changed]

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        for image in self._by_fixture.pop(fixturedef, ()):
            with audit.unheard(), contextlib.suppress(OSError):
                disk.remove(image.folder)
