"""Keeping reruns from the plugins that record each test."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import pluggy
import pytest


@contextlib.contextmanager
def muted(implementations: Iterable[pluggy.HookImpl]) -> Iterator[None]:
    """Unlike a plugin that is registered anew, each keeps its place in the order of calls."""
    functions = {each: each.function for each in implementations}
    for each in functions:
        stand_in = _wrapper if each.wrapper else _old_wrapper if each.hookwrapper else _nothing
        setattr(each, "function", stand_in)  # noqa: B010
    try:
        yield
    finally:
        for each, function in functions.items():
            setattr(each, "function", function)  # noqa: B010


def _wrapper(*_: object) -> Generator[None, object, object]:
    return (yield)


def _old_wrapper(*_: object) -> Generator[None]:
    yield


def _nothing(*_: object) -> None:
    return None


@contextlib.contextmanager
def reporters_muted(config: pytest.Config) -> Iterator[None]:
    """Most hear of a test through its logged reports, and a rerun logs none. These go around."""
    plugins = config.pluginmanager
    with contextlib.ExitStack() as stack:
        if listener := plugins.get_plugin("allure_listener"):
            for manager in (plugins, sys.modules["allure_commons"].plugin_manager):
                stack.enter_context(muted(_implementations(manager, listener)))
        if session := plugins.get_plugin("pytest-benchmark"):
            stack.callback(setattr, session, "benchmarks", session.benchmarks)
            session.benchmarks = []
        yield


def _implementations(manager: Any, plugin: object) -> list[pluggy.HookImpl]:
    hooks = manager.get_hookcallers(plugin) or ()
    return [each for hook in hooks for each in hook.get_hookimpls() if each.plugin is plugin]
