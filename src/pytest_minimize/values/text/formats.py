"""Recognizing a text's format, and running the passes of that format on it."""

from __future__ import annotations

import configparser
import functools
import json
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from ...search.view import Search, View
from ..encodings import is_binary
from ..tree import collector_paused
from . import brackets, calendars, lengths, lines, markup, python, sql, tables
from .moves import Pass, play

_POLISH = (
    lines.squeeze_spaces,
    lines.delete_chunks,
    brackets.delete_columns,
    lines.simplify_numbers,
    lines.delete_tokens,
    lines.shorten_equal_words,
    brackets.unwrap_groups,
)


@dataclass(frozen=True)
class Format:
    name: str
    accepts: Callable[[str], bool]
    structure: tuple[Pass, ...]  # these go first, and do most of the work
    polish: tuple[Pass, ...] = ()


def _no_error(parse: Callable[[str], object]) -> Callable[[str], bool]:
    @collector_paused()
    def accepts(text: str) -> bool:
        try:
            parse(text)
        except Exception:  # a RecursionError too
            return False
        return True

    return accepts


def _parse_json(text: str) -> object:
    """The hooks spare us the objects, and int()'s limit on digits."""
    return json.loads(text.removeprefix("\ufeff"), parse_int=len, object_pairs_hook=len)


def _parse_json_lines(text: str) -> object:
    return [_parse_json(line) for line in lines.lines_of(text) if line.strip()]


def _parse_ini(text: str) -> None:
    configparser.RawConfigParser().read_string(text)


def _parse_loose_ini(text: str) -> None:
    configparser.RawConfigParser(strict=False, allow_no_value=True).read_string(text)


def _parse_yaml(text: str) -> list[object]:
    """Only as far as the graph of nodes, so that no alias is expanded and no tag is run."""
    yaml = sys.modules["yaml"]
    return list(yaml.compose_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


_BRACKETS = (brackets.delete_items, brackets.hoist_groups)
_VALUES = (lines.simplify_json_values,)
_MARKUP = (markup.delete_children, markup.hoist_elements, markup.delete_attributes)
_SECTIONS = (lines.delete_sections, lines.delete_lines, *_BRACKETS)
_STATEMENTS = (python.delete_statements, python.flatten_blocks, lines.delete_lines)
_EXPRESSIONS = (python.simplify_expressions, brackets.delete_items, python.inline_definitions)

PLAIN = Format(
    "text",
    lambda text: True,
    (lines.delete_statements, lines.delete_lines, lines.delete_chunks, *_BRACKETS),
)
BINARY = Format("bytes", PLAIN.accepts, (lengths.delete_records, lines.delete_chunks))
JSON = Format("JSON", _no_error(_parse_json), _BRACKETS, (lines.minify, *_VALUES))
JSON_LINES = Format(
    "JSON Lines", _no_error(_parse_json_lines), (lines.delete_lines, *_BRACKETS), _VALUES
)
XML = Format("XML", markup.is_xml, _MARKUP, (markup.close_empty_elements,))
HTML = Format("HTML", PLAIN.accepts, (*_MARKUP, lines.delete_lines))
TOML = Format("TOML", _no_error(tomllib.loads), _SECTIONS)
INI = Format("INI", _no_error(_parse_ini), _SECTIONS)
LOOSE_INI = Format("INI", _no_error(_parse_loose_ini), _SECTIONS)
YAML = Format("YAML", _no_error(_parse_yaml), (lines.delete_blocks, *_BRACKETS))
PYTHON = Format("Python", python.compiles, _STATEMENTS + _EXPRESSIONS, (python.rename_canonically,))
PYTHON_FRAGMENT = Format("Python", python.parses, PYTHON.structure, PYTHON.polish)

_BY_SUFFIX = {
    ".json": JSON,
    ".jsonl": JSON_LINES,
    ".ndjson": JSON_LINES,
    ".xml": XML,
    ".toml": TOML,
    ".ini": INI,
    ".cfg": INI,
    ".yaml": YAML,
    ".yml": YAML,
    ".py": PYTHON,
}


@functools.lru_cache(maxsize=2)  # the original text is asked about several times
def recognize(text: str, file_name: str = "") -> Format:
    suffix = PurePosixPath(file_name).suffix.lower()
    named = [_BY_SUFFIX[suffix]] if suffix in _BY_SUFFIX else []
    if suffix in (".csv", ".tsv"):
        named = list(_as_table(text))
    for formats in (named, _guesses(text)):
        for candidate in formats:
            if candidate.accepts(text):
                return candidate
    return PLAIN


def _guesses(text: str) -> Iterator[Format]:
    """Only formats that the text has some sign of: almost anything is valid YAML."""
    start = text[:1000].lstrip("\ufeff \t\r\n")[:1]
    several_lines = "\n" in text.strip() or "\r" in text.strip()
    if sql.looks_like_sql(text):
        yield Format("SQL", sql.accepting(text), PLAIN.structure, (sql.join_lines,))
    if calendars.looks_like_a_calendar(text):
        yield Format("iCalendar", calendars.accepting(text), (calendars.delete_parts,))
    if start in ("{", "["):
        yield from (JSON, JSON_LINES)
    if start == "<":
        yield XML
    has_sections = several_lines and lines.has_sections(text)
    if "=" in text and has_sections:
        yield TOML
    if has_sections:
        yield from (INI, LOOSE_INI)
    if python.looks_like_code(text):
        if several_lines and "(" not in text:
            yield TOML
        yield from (PYTHON, PYTHON_FRAGMENT)
    if "=" in text and several_lines:
        yield TOML
    if markup.has_tags(text):
        yield HTML
    if several_lines and lines.has_keys(text):
        yield YAML
    if several_lines and not text.rstrip().endswith(");"):  # SQL has commas on every line too
        yield from _as_table(text)


def _as_table(text: str) -> Iterator[Format]:
    if table := tables.sniff(text):
        yield Format("CSV", table.accepts, (table.delete_rows, table.delete_columns, *_BRACKETS))


class Texts:
    """A text keeps the format that it started with, whatever it comes to look like."""

    def __init__(self) -> None:
        self._formats: dict[int, Format] = {}

    def format_of(self, value: str | bytes, file_name: str = "") -> Format:
        if hash(value) not in self._formats:
            self._formats[hash(value)] = _recognize(value, file_name)
        return self._formats[hash(value)]

    def as_lines(self, search: Search[str], file_name: str) -> Search[Any] | None:
        """None unless the text has several, and no other structure."""
        format = self.format_of(text := search.best, file_name)
        if (
            lines.delete_statements not in format.structure
            or len(found := lines.lines_of(text)) < 2
        ):
            return None

        def put(parts: list[str]) -> str | None:
            if not format.accepts(new := "".join(parts)):
                return None
            self._formats[hash(new)] = format
            return new

        return View(search, found, put)

    def cut(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        self._run(search, file_name, dense, lambda format: format.structure)

    def polish(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        self._run(search, file_name, dense, lambda format: (*format.polish, *_POLISH))

    def delete_characters(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        self._run(search, file_name, dense, lambda _: [lines.delete_characters])

    def delete_runs(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        self._run(search, file_name, dense, lambda _: [lines.delete_token_runs])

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
        return recognize(value, file_name)
    text = value.decode("latin-1")
    return BINARY if is_binary(text) else recognize(text, file_name)
