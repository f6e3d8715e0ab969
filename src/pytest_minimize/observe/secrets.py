"""The secrets of a run, and keeping them out of what we print."""

from __future__ import annotations

import base64
import dataclasses
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from .secret_sources import PUBLIC, SECRET_NAME, SecretSource

T = TypeVar("T")

# Short, and of words and numbers that people would type.
_HARMLESS_VALUE = re.compile(
    r"(?:(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,10}|\d{1,5})(?:[ _.,:/+-]+|$)|/){0,8}"
)
_SHORTEST_TO_MASK = 6
_SHORTEST_END = 4  # of a secret that was cut short, beside the "..." that says so
_SHORTEST_PIECE = 8  # of a secret's middle, as a diff shows it
_VERBATIM = {"file", "replay", "cause", "status", "undo", "regression_test"}
_TESTS = {"nodeid", "same_as", "name"}  # only the id of a case can hold a secret
MASK = "***"


def shown_value(name: str, value: str) -> str | None:
    is_harmless = len(value) < 80 and _HARMLESS_VALUE.fullmatch(value)
    return value if is_harmless and not SECRET_NAME.search(name) else None


class Secrets:
    def __init__(self) -> None:
        self._values: dict[str, SecretSource | None] = {}
        self._spellings: set[str] = set()
        self._private: set[str] = set()  # those of them that no saved file may hold
        self._pieces: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, value: str, source: SecretSource | None) -> None:
        """Keeps a secret's first source. A word or a path is none, since it occurs by chance."""
        value = value.strip()
        if self._values.get(value) or not _is_telling(value):
            return
        if os.path.isabs(value) and os.path.exists(value):
            return
        self._values[value] = source
        for part in filter(_is_telling, (value, *map(str.strip, value.splitlines()))):
            self._spellings |= (spellings := _spellings(part))
            self._private |= set() if source is PUBLIC else spellings
        for word in re.findall(r"\w+", value):
            pieces = (word[n : n + _SHORTEST_PIECE] for n in range(len(word) - _SHORTEST_PIECE + 1))
            self._pieces.update(piece for piece in pieces if _looks_random(piece))

    def is_in(self, text: str) -> bool:
        return any(spelling in text for spelling in self._private)

    def split(self, text: str, *, as_hex: bool = False) -> list[str | SecretSource]:
        """Returns the text in parts, with the source in the place of each secret that has one."""
        sources = {v: s for v, s in self._values.items() if s and s is not PUBLIC}
        known = {os.fsencode(v).hex() if as_hex else v: s for v, s in sources.items()}
        found = sorted((value for value in known if value in text), key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, found))})", text) if found else [text]
        return [known[part] if number % 2 else part for number, part in enumerate(parts)]

    def without_any(self, text: str) -> str:
        return _without(self._private, text)

    def found_in(self, texts: Iterable[str]) -> list[str]:
        text = "\0".join(texts) if self._values else ""
        return sorted((value for value in self._values if value in text), key=len, reverse=True)

    def masked(self, thing: T) -> T:
        """Returns a masked copy of a text, or of lists and dataclasses that hold texts."""
        return self._masked(thing) if self._values else thing

    def _masked(self, thing: Any, field: str = "") -> Any:
        if isinstance(thing, str) and field in _TESTS:
            name, bracket, case = thing.partition("[")
            return name + bracket + self.without_any(case)
        if isinstance(thing, str) and field == "command":
            if not self.is_in(thing):
                return thing
            return " ".join(map(self._for_a_shell, shlex.split(thing)))
        if isinstance(thing, str):
            return self._masked_text(thing)
        if isinstance(thing, list):
            return list(map(self._masked, thing))
        if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
            names = vars(thing).keys() - _VERBATIM
            masked = {name: self._masked(getattr(thing, name), name) for name in names}
            return dataclasses.replace(thing, **masked)
        return thing

    def _for_a_shell(self, word: str) -> str:
        """Quotes a word of a command. The shell puts in a secret that is a whole variable."""

        def quoted(part: str | SecretSource) -> str:
            if isinstance(part, str):
                return shlex.quote(self.without_any(part)) if part else ""
            return f'"${part.variable}"' if part == SecretSource(part.variable) else f"'{MASK}'"

        is_ours = word.startswith("--minimize-replay=") or word.endswith(".patch")
        return shlex.quote(word) if is_ours or not word else "".join(map(quoted, self.split(word)))

    def _masked_text(self, text: str) -> str:
        text = _without(self._spellings, text)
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


def _without(spellings: set[str], text: str) -> str:
    for spelling in sorted((each for each in spellings if each in text), key=len, reverse=True):
        text = text.replace(spelling, MASK)
    return text


def _is_telling(value: str) -> bool:
    is_word = value.isalpha() and len(value) < 2 * _SHORTEST_TO_MASK and not _looks_random(value)
    return len(value) >= _SHORTEST_TO_MASK and not is_word


def _looks_random(piece: str) -> bool:
    """Returns whether it looks unlike a part of a word, of a name or of a number."""
    return not (piece.isdigit() or re.fullmatch(r"[A-Za-z]?[a-z_]*|[A-Z_]*", piece))


def _spellings(value: str) -> set[str]:
    """Returns the value as Python, JSON and URLs write it, also inside a message that is quoted."""
    once = {value, quote(value, safe="", errors="replace"), quote_plus(value, errors="replace")}
    once.update(_escaped(value))
    return once.union(*map(_escaped, once), _encoded(os.fsencode(value)))


def _encoded(value: bytes) -> Iterator[str]:
    """Yields the value in hex, and in base64 wherever it starts, as in an Authorization header."""
    yield value.hex()
    for start in range(3):
        inner = value[start:][: (len(value) - start) // 3 * 3]
        if len(inner) >= _SHORTEST_TO_MASK:
            yield from (way(inner).decode() for way in (base64.b64encode, base64.urlsafe_b64encode))


def _escaped(text: str) -> Iterator[str]:
    yield from (repr(text)[1:-1], repr(f'{text}"')[1:-2], ascii(text)[1:-1])
    yield repr(text.encode(errors="replace"))[2:-1]
    yield json.dumps(text)[1:-1]


def _overlap(first: str, second: str) -> int:
    """Returns how much of the end of the first is the start of the second."""
    seed = second[:_SHORTEST_END]
    start = first.find(seed, max(len(first) - len(second), 0)) if len(seed) == _SHORTEST_END else -1
    while start >= 0 and not second.startswith(first[start:]):
        start = first.find(seed, start + 1)
    return len(first) - start if start >= 0 else 0
