"""Keeping the environment's secrets out of what we print."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from .result import Result

_SECRET_NAME = re.compile(
    r"secret|token|passw|pass(?:phrase)?$|pwd.|.pwd|key|credential|auth(?!or)|cookie|private|dsn|"
    r"signing|signature|salt|cert|webhook|(?:^|_)(?:pin|pat|pw)(?:_|$)",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://[^/\s]*:([^/\s]+)@")
# Short, and of words and numbers that people would type.
_HARMLESS_VALUE = re.compile(
    r"(?:(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,10}|\d{1,5})(?:[ _.,:/+-]+|$)|/){0,8}"
)
_SHORTEST_TO_MASK = 6
_VERBATIM = {"nodeid", "same_as", "command", "file", "replay", "cause", "status", "name"}


def shown_value(name: str, value: str) -> str | None:
    is_harmless = len(value) < 80 and _HARMLESS_VALUE.fullmatch(value)
    return value if is_harmless and not _SECRET_NAME.search(name) else None


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._patterns: set[str] = set()
        for name, value in environment.items():
            for secret in [value] if _SECRET_NAME.search(name) else _PASSWORD_IN_URL.findall(value):
                self.add(secret)

    def add(self, value: str) -> None:
        """Not a path or a plain word, which would be masked wherever it occurs by chance."""
        is_word = value.isalpha() and len(value) < 2 * _SHORTEST_TO_MASK
        if len(value) >= _SHORTEST_TO_MASK and not is_word and not value.startswith("/"):
            cut_short = re.escape(value[: _SHORTEST_TO_MASK + 2]) + r"\S*\.\.\.[^\s'\"]*"
            self._patterns.update([re.escape(value), cut_short])

    def mask(self, result: Result) -> None:
        """A failure's message may quote one."""
        if self._patterns:
            _masked(result, re.compile("|".join(sorted(self._patterns, key=len, reverse=True))))


def _masked(thing: Any, secret: re.Pattern[str]) -> Any:
    if isinstance(thing, str):
        return secret.sub("***", thing)
    if isinstance(thing, list):
        return [_masked(each, secret) for each in thing]
    if dataclasses.is_dataclass(thing):
        for name in vars(thing).keys() - _VERBATIM:
            setattr(thing, name, _masked(getattr(thing, name), secret))
    return thing
