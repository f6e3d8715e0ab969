"""Recognizing a text's format, and running the passes of that format on it."""

from __future__ import annotations

import configparser
import functools
import itertools
import json
import sys
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from ...search.view import Search, View
from ..encodings import is_binary
from ..tree import collector_paused
from . import brackets, calendars, fields, lengths, lines, markup, python, sql, tables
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
    elements: tuple[Pass, ...] = (lines.delete_lines,)  # these leave each record whole
    table: tables.TextTable | None = None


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
    """Parses it, with hooks that spare us the objects, and int()'s limit on digits."""
    return json.loads(text.removeprefix("\ufeff"), parse_int=len, object_pairs_hook=len)


def _parse_json_lines(text: str) -> object:
    return [_parse_json(line) for line in lines.lines_of(text) if line.strip()]


def _parse_ini(text: str) -> None:
    configparser.RawConfigParser().read_string(text)


def _parse_loose_ini(text: str) -> None:
    configparser.RawConfigParser(strict=False, allow_no_value=True).read_string(text)


def _parse_yaml(text: str) -> list[object]:
    """Parses only as far as the graph of nodes, so that no alias is expanded and no tag is run."""
    yaml = sys.modules["yaml"]
    return list(yaml.compose_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


_BRACKETS = (brackets.delete_items, brackets.hoist_groups)
_VALUES = (lines.simplify_json_values,)
_MARKUP = (markup.delete_children, markup.hoist_elements, markup.delete_attributes)
_SECTIONS = (lines.delete_sections, lines.delete_lines, *_BRACKETS)
_STATEMENTS = (python.delete_statements, python.flatten_blocks, lines.delete_lines)
_EXPRESSIONS = (python.simplify_expressions, brackets.delete_items, python.inline_definitions)

_LINES = (lines.delete_statements, lines.delete_lines)
_TABLES, _REPEATED = (lines.delete_sections,), (markup.delete_repeated,)

PLAIN = Format("text", lambda text: True, (*_LINES, lines.delete_chunks, *_BRACKETS), (), _LINES)
BINARY = Format("bytes", PLAIN.accepts, (lengths.delete_records, lines.delete_chunks), (), ())
JSON = Format(
    "JSON", _no_error(_parse_json), _BRACKETS, (lines.minify, *_VALUES), (brackets.delete_elements,)
)
JSON_LINES = Format(
    "JSON Lines", _no_error(_parse_json_lines), (lines.delete_lines, *_BRACKETS), _VALUES
)
XML = Format("XML", markup.is_xml, _MARKUP, (markup.close_empty_elements,), _REPEATED)
HTML = Format("HTML", PLAIN.accepts, (*_MARKUP, lines.delete_lines), (), (*_REPEATED, *_LINES))
TOML = Format("TOML", _no_error(tomllib.loads), _SECTIONS, (), _TABLES)
INI = Format("INI", _no_error(_parse_ini), _SECTIONS, (), _TABLES)
LOOSE_INI = replace(INI, accepts=_no_error(_parse_loose_ini))
YAML = Format(
    "YAML",
    _no_error(_parse_yaml),
    (lines.delete_blocks, *_BRACKETS),
    (),
    (lines.delete_listed_blocks,),
)
PYTHON = Format(
    "Python",
    python.compiles,
    _STATEMENTS + _EXPRESSIONS,
    (python.rename_canonically,),
    (python.delete_statements,),
)
PYTHON_FRAGMENT = replace(PYTHON, accepts=python.parses)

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
    return next((f for f in itertools.chain(named, _guesses(text)) if f.accepts(text)), PLAIN)


def _guesses(text: str) -> Iterator[Format]:
    """Yields only formats that the text has some sign of: almost anything is valid YAML."""
    start = text[:1000].lstrip("\ufeff \t\r\n")[:1]
    several_lines = "\n" in text.strip() or "\r" in text.strip()
    if sql.looks_like_sql(text):
        yield Format("SQL", sql.accepting(text), PLAIN.structure, (sql.join_lines,), _LINES)
    if calendars.looks_like_a_calendar(text):
        parts = (calendars.delete_parts,)
        yield Format("iCalendar", calendars.accepting(text), parts, (), parts)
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
        structure = (table.delete_rows, table.delete_columns, *_BRACKETS)
        yield Format("CSV", table.accepts, structure, (), structure[:1], table)


class Texts:
    """A text keeps the format that it started with, whatever it comes to look like."""

    def __init__(self) -> None:
        self._formats: dict[int, Format] = {}

    def format_of(self, value: str | bytes, file_name: str = "") -> Format:
        if hash(value) not in self._formats:
            self._formats[hash(value)] = recognize_value(value, file_name)
        return self._formats[hash(value)]

    def as_lines(self, search: Search[str], file_name: str) -> Search[Any] | None:
        """Returns a search over its lines, if it has several and no other structure."""
        format = self.format_of(text := search.best, file_name)
        is_plain = lines.delete_statements in format.structure
        if not is_plain or len(found := lines.lines_of(text)) < 2:
            return None

        def put(parts: list[str]) -> str | None:
            if not format.accepts(new := "".join(parts)):
                return None
            self._formats[hash(new)] = format
            return new

        return View(search, found, put)

    def cut(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        self.play(search, file_name, *self.format_of(search.best, file_name).structure, dense=dense)

    def cut_between_fields(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        """Cuts a document, but leaves whole each field that stays. A short text stays as it is."""
        value = search.best
        if not (file_name or fields.is_document(value)) or has_no_fields(value, file_name):
            return
        if (format := self.format_of(value, file_name)).table:
            self.play(search, file_name, *format.structure[:2], dense=dense)
            return

        def put(new: str | bytes) -> str | bytes | None:
            is_part = fields.words_in(as_text(new)) <= fields.words_in(as_text(search.best))
            return new if is_part else None

        passes = (lines.delete_words if p is lines.delete_chunks else p for p in format.structure)
        self.play(View(search, value, put), file_name, *passes, lines.unindent, dense=dense)

    def delete_elements(self, search: Search[Any], file_name: str, *, sparing: bool) -> None:
        """Deletes whole records. With `sparing`, a series that could go altogether stays whole."""
        passes = self.format_of(search.best, file_name).elements
        if passes[-1:] == (lines.delete_lines,) and not file_name:
            passes = passes if "\n" in as_text(search.best).strip() else (lines.delete_words,)
        self.play(search, file_name, *passes, dense=False, sparing=sparing)

    def polish(self, search: Search[Any], file_name: str, *, dense: bool) -> None:
        own = self.format_of(search.best, file_name).polish
        self.play(search, file_name, *own, *_POLISH, dense=dense)

    def play(
        self, search: Search[Any], file_name: str, *passes: Pass, dense: bool, sparing: bool = False
    ) -> None:
        format = self.format_of(value := search.best, file_name)
        view = View(search, as_text(value), lambda t: like(value, t) if format.accepts(t) else None)
        for moves in passes:
            play(view, moves, dense=dense, sparing=sparing)
        self._formats[hash(search.best)] = format


def as_text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("latin-1")


def like(value: str | bytes, text: str) -> str | bytes:
    """Returns the text as the type of that value."""
    return text if isinstance(value, str) else text.encode("latin-1")


def recognize_value(value: str | bytes, file_name: str) -> Format:
    text = as_text(value)
    return BINARY if isinstance(value, bytes) and is_binary(text) else recognize(text, file_name)


def has_no_fields(value: str | bytes, file_name: str) -> bool:
    """Returns whether it is long, and has nothing but characters to lose."""
    if len(value) <= fields.LONGEST_VALUE:
        return False
    longest = max(map(len, as_text(value).split()), default=len(value))
    format = recognize_value(value, file_name)
    return format is BINARY or (format is PLAIN and longest > fields.LONGEST_VALUE)
