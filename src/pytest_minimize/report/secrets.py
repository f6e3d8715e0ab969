"""Keeping the environment's secrets out of what we print."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from .result import Result

_SECRET_NAME = re.compile(
    r"secret|token|passw|pass(?:phrase)?$|pwd.|.pwd|key|credential|auth|cookie|private|dsn|sign|"
    r"salt|cert|webhook|(?:^|_)(?:pin|pat|pw)(?:_|$)",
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
        found = {value for name, value in environment.items() if _is_secret(name, value)}
        found.update(*map(_PASSWORD_IN_URL.findall, environment.values()))
        values = sorted((v for v in found if len(v) >= _SHORTEST_TO_MASK), key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, values))) if values else None

    def mask(self, result: Result) -> None:
        """A failure's message may quote one."""
        if self._pattern:
            self._masked(result)

    def hidden_in(self, text: str) -> str:
        return self._pattern.sub("***", text) if self._pattern else text

    def _masked(self, thing: Any) -> Any:
        if isinstance(thing, str):
            return self.hidden_in(thing)
        if isinstance(thing, list):
            return list(map(self._masked, thing))
        if dataclasses.is_dataclass(thing):
            for name in vars(thing).keys() - _VERBATIM:
                setattr(thing, name, self._masked(getattr(thing, name)))
        return thing


def _is_secret(name: str, value: str) -> bool:
    """A path or a plain word would be masked wherever it occurs by chance."""
    is_path = value.startswith("/")
    return (
        bool(_SECRET_NAME.search(name))
        and not is_path
        and not (value.isalpha() and len(value) < 12)
    )
