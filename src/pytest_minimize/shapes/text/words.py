"""Passes that need no structure, and so work on any text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from .moves import Move, Options, pieces, swap

_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?![\w.])")
_SPACE_BY_PUNCTUATION = re.compile(r"(?<=[^\w\s])[ \t]+|(?<=\w)[ \t]+(?=[^\w\s])")
_SPACE_OUTSIDE_STRINGS = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|\s+')
_JSON_VALUE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|\b(?:true|false|null)\b')
_CHUNKS = 1024


def delete_chunks(text: str) -> Iterator[Move]:
    """Listing every token of a very long text would cost more than the reruns do."""
    step = len(text) // _CHUNKS
    if step > 16:
        yield pieces([text[n : n + step] for n in range(0, len(text), step)])


def minify(text: str) -> Iterator[Move]:
    yield Options([_SPACE_OUTSIDE_STRINGS.sub(lambda found: found[1] or "", text)])


def squeeze_spaces(text: str) -> Iterator[Move]:
    widths = sorted({0, *map(len, re.findall(r"^ +", text, re.MULTILINE))})
    narrow = re.sub(r"^ +", lambda m: " " * widths.index(len(m[0])), text, flags=re.MULTILINE)
    yield Options([_SPACE_BY_PUNCTUATION.sub("", narrow).strip()])


def delete_tokens(text: str) -> Iterator[Move]:
    yield pieces(_TOKEN.findall(text))


def delete_token_runs(text: str) -> Iterator[Move]:
    """Neighbours that can only go together, such as a word and its separator."""
    edges = [0, *(token.end() for token in _TOKEN.finditer(text))]
    for start in reversed(range(len(edges))):
        ends = edges[start + 2 : start + 4]
        yield Options([text[: edges[start]] + text[end:] for end in ends])


def simplify_numbers(text: str) -> Iterator[Move]:
    for number in _NUMBER.finditer(text):
        yield swap(text, number.span(), "01" if len(number[0]) > 1 else "")


def simplify_json_values(text: str) -> Iterator[Move]:
    for value in _JSON_VALUE.finditer(text):
        yield swap(text, value.span(), ['""', "0"] if value[0].startswith('"') else ["0"])


def shorten_equal_words(text: str) -> Iterator[Move]:
    """A name that is defined in one place and used in another has to change in both."""
    for word, count in Counter(_WORD.findall(text)).items():
        if count > 1:
            short = ["0", "1"] if word[0].isdigit() else [word[0]]
            yield Options([_renamed(text, word, new) for new in ("", *short)])


def _renamed(text: str, word: str, new: str) -> str:
    return re.sub(rf"\b{re.escape(word)}\b", new, text)


def delete_characters(text: str) -> Iterator[Move]:
    yield pieces(text)
