"""Running the text passes on a string or on bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ...search.view import Search, View
from ..encodings import is_binary
from ..text import brackets, formats, words
from ..text.formats import Format
from ..text.moves import Pass, play

_POLISH = (
    words.squeeze_spaces,
    words.delete_chunks,
    brackets.delete_columns,
    words.simplify_numbers,
    words.delete_tokens,
    words.shorten_equal_words,
    brackets.unwrap_groups,
)


class Texts:
    """A text keeps the format that it started with, whatever it comes to look like."""

    def __init__(self) -> None:
        self._formats: dict[int, Format] = {}

    def format_of(self, value: str | bytes, file_name: str = "") -> Format:
        if hash(value) not in self._formats:
            self._formats[hash(value)] = _recognize(value, file_name)
        return self._formats[hash(value)]

    def cut(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        self._run(search, file_name, dense, lambda format: format.structure)

    def polish(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        self._run(search, file_name, dense, lambda format: (*format.polish, *_POLISH))

    def delete_characters(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        self._run(search, file_name, dense, lambda _: [words.delete_characters])

    def delete_runs(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        self._run(search, file_name, dense, lambda _: [words.delete_token_runs])

    def _run(
        self,
        search: Search[Any],
        file_name: str,
        dense: bool,
        passes: Callable[[Format], Iterable[Pass]],
    ) -> None:
        format = self.format_of(search.best, file_name)
        is_text = isinstance(search.best, str)

        def put(text: str) -> str | bytes | None:
            if not format.accepts(text):
                return None
            return text if is_text else text.encode("latin-1")

        view = View(search, search.best if is_text else search.best.decode("latin-1"), put)
        for moves in passes(format):
            play(view, moves, dense=dense)
        self._formats[hash(search.best)] = format


def _recognize(value: str | bytes, file_name: str) -> Format:
    if isinstance(value, str):
        return formats.recognize(value, file_name)
    text = value.decode("latin-1")
    return formats.BINARY if is_binary(text) else formats.recognize(text, file_name)
