"""Keeping the environment's secrets out of what we print."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote

T = TypeVar("T")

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
_SHORTEST_END = 4  # of a secret that was cut short, beside the "..." that says so
_SHORTEST_PIECE = 8  # of a secret's middle, as a diff shows it
_VERBATIM = {"nodeid", "same_as", "command", "file", "replay", "cause", "status", "name", "undo"}


def shown_value(name: str, value: str) -> str | None:
    is_harmless = len(value) < 80 and _HARMLESS_VALUE.fullmatch(value)
    return value if is_harmless and not _SECRET_NAME.search(name) else None


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._values: set[str] = set()
        self._spellings: set[str] = set()
        self._pieces: set[str] = set()
        self.add_those_of(environment)

    def add_those_of(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            passwords = _PASSWORD_IN_URL.findall(value)
            named = [value] if _SECRET_NAME.search(name) else []
            for secret in (*named, *passwords, *map(unquote, passwords)):
                self.add(secret)

    def add(self, value: str) -> None:
        """Not a plain word or a file's path, which would be masked where it occurs by chance."""
        value = value.strip()
        if value in self._values or not _is_telling(value):
            return
        if os.path.isabs(value) and os.path.exists(value):
            return
        self._values.add(value)
        for part in filter(_is_telling, (value, *map(str.strip, value.splitlines()))):
            self._spellings.update(_spellings(part))
        for word in re.findall(r"\w+", value):
            pieces = (word[n : n + _SHORTEST_PIECE] for n in range(len(word) - _SHORTEST_PIECE + 1))
            self._pieces.update(piece for piece in pieces if _looks_random(piece))

    def found_in(self, texts: Iterable[str]) -> list[str]:
        text = "\0".join(texts) if self._values else ""
        return sorted((value for value in self._values if value in text), key=len, reverse=True)

    def masked(self, thing: T) -> T:
        """A copy of a text, or of lists and dataclasses that hold texts."""
        return self._masked(thing) if self._values else thing

    def _masked(self, thing: Any) -> Any:
        if isinstance(thing, str):
            return self._masked_text(thing)
        if isinstance(thing, list):
            return list(map(self._masked, thing))
        if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
            names = vars(thing).keys() - _VERBATIM
            return dataclasses.replace(thing, **{n: self._masked(getattr(thing, n)) for n in names})
        return thing

    def _masked_text(self, text: str) -> str:
        for spelling in sorted((s for s in self._spellings if s in text), key=len, reverse=True):
            text = text.replace(spelling, "***")
        if "..." in text:
            parts = text.split("...")
            parts[:-1] = map(self._without_start_at_end, parts[:-1])
            parts[1:] = map(self._without_end_at_start, parts[1:])
            text = "...".join(parts)
        return re.sub(rf"\w{{{_SHORTEST_PIECE},}}", lambda word: self._masked_word(word[0]), text)

    def _without_start_at_end(self, text: str) -> str:
        longest = max(_overlap(text, spelling) for spelling in self._spellings)
        return text[:-longest] + "***" if longest else text

    def _without_end_at_start(self, text: str) -> str:
        longest = max(_overlap(spelling, text) for spelling in self._spellings)
        return "***" + text[longest:] if longest else text

    def _masked_word(self, word: str) -> str:
        pieces = (word[n : n + _SHORTEST_PIECE] for n in range(len(word)))
        return word if self._pieces.isdisjoint(pieces) else "***"


def _is_telling(value: str) -> bool:
    is_word = value.isalpha() and len(value) < 2 * _SHORTEST_TO_MASK
    return len(value) >= _SHORTEST_TO_MASK and not is_word


def _looks_random(piece: str) -> bool:
    """Unlike a part of a word, of a name or of a number."""
    return not (piece.isdigit() or re.fullmatch(r"[A-Za-z]?[a-z_]*|[A-Z_]*", piece))


def _spellings(value: str) -> set[str]:
    """As Python, JSON and URLs write it. A message that quotes it may itself be quoted."""
    once = {value, quote(value, safe="", errors="replace"), quote_plus(value, errors="replace")}
    once.update(_escaped(value))
    return once.union(*map(_escaped, once))


def _escaped(text: str) -> Iterator[str]:
    yield from (repr(text)[1:-1], repr(f'{text}"')[1:-2], ascii(text)[1:-1])
    yield repr(text.encode(errors="replace"))[2:-1]
    yield json.dumps(text)[1:-1]


def _overlap(first: str, second: str) -> int:
    """How much of the end of the first is the start of the second."""
    seed = second[:_SHORTEST_END]
    start = first.find(seed, max(len(first) - len(second), 0)) if len(seed) == _SHORTEST_END else -1
    while start >= 0 and not second.startswith(first[start:]):
        start = first.find(seed, start + 1)
    return len(first) - start if start >= 0 else 0
