"""Processes that run scripts for a library, under the guard and without the project."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..guard.rules import OWN_PROCESS, Effect, Footprint
from ..paths import make_temp
from .checkout import Checkout
from .new_pytests import NewPytests, Standby
from .process import Limits, run_once
from .protocol import Address, Job, Request, Watch
from .reaper import removing
from .task import Task

if TYPE_CHECKING:
    from ..library.trying import Tried

_FILE = """
from pytest_minimize.library.trying import prepare

prepare({modules!r})

def test_nothing():
    pass
"""
_ALLOWED = Footprint(patterns={Effect(verb, ".*") for verb in OWN_PROCESS})
_SLACK, _SHORTEST_LIMIT, _GRACE_SECONDS = 5, 1.0, 0.5


class Scripts:
    """Runs each script in a process of its own, in which the `modules` have been imported."""

    def __init__(self, task: Task, checkout: Checkout | None, modules: Iterable[str] = ()) -> None:
        self._task, self._checkout = task, checkout
        self._cleanup, self._limit = contextlib.ExitStack(), task.deadline.budget
        self._cleanup.enter_context(removing(folder := make_temp()))
        (file := folder / "test_nothing.py").write_text(_FILE.format(modules=[*modules]), "utf-8")
        base = checkout.invocation if checkout else task.invocation
        invocation = base.without_the_project(folder)
        self._launcher = NewPytests(
            invocation,
            standby := Standby(),
            session=lambda: task.run.copies.session(checkout) if checkout else None,
            collects_once=task.launchers.may_preload,
        )
        self._cleanup.callback(standby.dismiss)
        self._cleanup.callback(self._launcher.close)
        address = Address(file, ("test_nothing",))
        self._job = Job((address,), (), (file,), task.run.settings, invocation.protection)

    def run(self, script: str) -> Tried | None:
        """Returns how the script ended, or None if it hung, was stopped or ended early."""
        deadline = self._task.deadline
        deadline.check()
        if self._checkout:
            self._checkout.lay_out()
        process = self._launcher.start(self._job, deadline.check)
        began = deadline.elapsed
        limits = Limits(self._limit, _GRACE_SECONDS, deadline.most_memory)
        request = Request((None,), Watch(script=script), _ALLOWED)
        seen = run_once(process, request, limits, deadline.check)
        if seen.tried:
            self._limit = min(self._limit, _SHORTEST_LIMIT + _SLACK * (deadline.elapsed - began))
        return seen.tried

    def close(self) -> None:
        self._cleanup.close()
