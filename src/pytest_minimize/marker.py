"""@pytest.mark.minimize, and the settings that it gives one test."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from . import options
from .options import ENV_IS_UNGUARDED, Settings

MARKER = "minimize"
MARKER_HELP = (
    "minimize(True, *, auto=True, keep=(), valid=None, match=None, only=None, budget=None, "
    "intermittent=None): shrink this test when it fails. minimize(False) never reruns "
    "it; auto=False gives settings only, and waits for --minimize."
)


def item_settings(item: pytest.Item, settings: Settings) -> Settings:
    """Applies the markers from the module down to `pytest.param`, so that the closest wins."""
    for node in item.listchain():
        for mark in node.own_markers:
            if mark.name == MARKER:
                try:
                    changes = dict(_marker_changes(mark, settings, item, node is item))
                except (TypeError, ValueError) as error:
                    where = item.nodeid.partition("[")[0]
                    raise pytest.UsageError(f"{where}: @pytest.mark.minimize: {error}") from None
                settings = dataclasses.replace(settings, **changes)
    return settings


def _marker_changes(
    mark: pytest.Mark, settings: Settings, item: pytest.Item, on_item: bool
) -> Iterator[tuple[str, Any]]:
    if len(mark.args) > 1 or not all(isinstance(arg, bool) for arg in mark.args):
        raise TypeError(f"the one positional argument is True or False, not {mark.args[-1]!r}")
    given = {}
    for key, value in mark.kwargs.items():
        if key not in options.MARKER_CHECKS:
            known = ", ".join(options.MARKER_CHECKS)
            raise TypeError(f"unknown argument {key!r}; it takes {known}")
        try:
            if value is not None:
                given[key] = options.MARKER_CHECKS[key](value)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{key}: {error}") from None
    if mark.args == (False,):
        yield "opted_out", True
    elif given.get("auto", True):
        yield from {"requested": True, "opted_out": False}.items()
    else:
        yield "requested", bool(item.config.getoption("minimize"))
    given.pop("auto", None)
    if "env" in given.get("only", ()) and not settings.unguarded:
        raise ValueError(f"only: {ENV_IS_UNGUARDED}")
    if on_item:  # a marker on a class or module may name what only some of its tests have
        _check_names(item, "keep", given.get("keep", ()))
        _check_names(item, "valid", rule_arguments(given["valid"]) if "valid" in given else ())
    if "keep" in given:
        given["keep"] += settings.keep
    yield from given.items()


def _check_names(item: pytest.Item, key: str, wanted: tuple[str, ...]) -> None:
    known = set(getattr(item, "fixturenames", ()))
    if wanted and (handle := getattr(getattr(item, "obj", None), "hypothesis", None)):
        known.update(rule_arguments(handle.inner_test))
    if unknown := [name for name in wanted if name not in known]:
        raise ValueError(f"{key}: the test has no input named {unknown[0]!r}")


def rule_arguments(rule: Callable[..., object]) -> tuple[str, ...]:
    from .values.signatures import parameters_of

    parameters = parameters_of(rule).values()
    named = (p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
    return tuple(p.name for p in named if p.default is p.empty)
