"""Passes that work on any text: its sections, indented blocks, lines, words and characters."""

from __future__ import annotations

import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator

from ..tree import LARGEST_RECORD
from .moves import Move, Options, pieces, series, swap

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_SECTION = re.compile(r"^(?=[ \t]*\[\[?[^\]\n,]+\]\]?[ \t]*(?:[#;].*)?\r?$)", re.MULTILINE)
_ASSIGNMENT = re.compile(
    r"""^(?=[ \t]*\[\[?[^\]\n,]+\]\]?\s*$|[ \t]*[\w."'-]+[ \t]*=)""", re.MULTILINE
)
_STATEMENT_END = re.compile(r"(?<=;\n)|(?<=;\r\n)")
_KEY = re.compile(r"(?:\s*(?:#|---).*\n)*+\s*(?:- +)?[\w\"'.-]+:\s")
_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?![\w.])")
_SPACE_BY_PUNCTUATION = re.compile(r"(?<=[^\w\s])[ \t]+|(?<=\w)[ \t]+(?=[^\w\s])")
_SPACE_OUTSIDE_STRINGS = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|\s+')
_JSON_VALUE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|\b(?:true|false|null)\b')
_CHUNKS = 1024


def lines_of(text: str) -> list[str]:
    return _LINE.findall(text)


def delete_lines(text: str) -> Iterator[Move]:
    if len(lines := lines_of(text)) > 1:
        yield pieces(lines)


def delete_words(text: str) -> Iterator[Move]:
    yield pieces(re.findall(r"[^\s,;]*[\s,;]*", text)[:-1])


def delete_statements(text: str) -> Iterator[Move]:
    """Deletes statements that end in a semicolon, however many lines they take."""
    if len(statements := list(filter(None, _STATEMENT_END.split(text)))) > 1:
        yield pieces(statements)


def delete_sections(text: str) -> Iterator[Move]:
    """Deletes whole tables of TOML and INI, then keys with all the lines of their values."""
    for boundary in (_SECTION, _ASSIGNMENT):
        yield pieces(list(filter(None, boundary.split(text))))


def _indent(line: str) -> int:
    """Returns a line's depth. A YAML list item is below its key, even at the same indentation."""
    content = line.lstrip(" \t")
    return 2 * (len(line) - len(content)) + content.startswith("- ")


def delete_listed_blocks(text: str) -> Iterator[Move]:
    """Deletes the items of YAML lists, and of mappings that are no single record."""
    return delete_blocks(text, only_listed=True)


def _are_listed(blocks: list[list[str]]) -> bool:
    contents = [[line.strip() for line in block if line.strip()[:1] not in "#"] for block in blocks]
    contents = [each for each in contents if each]
    first_keys = {each[1].partition(":")[0] if each[1:] else None for each in contents}
    are_records = len(first_keys) == 1 and None not in first_keys
    are_items = all(each[0].startswith("-") for each in contents)
    return are_items or are_records or len(contents) > LARGEST_RECORD


def delete_blocks(text: str, *, only_listed: bool = False) -> Iterator[Move]:
    """Deletes a line with all that is indented under it, or lifts that, from the top down."""
    lines = lines_of(text)
    offsets = [0, *itertools.accumulate(map(len, lines))]
    pending = deque([(0, len(lines))])
    while pending:
        first, end = pending.popleft()
        filled = [n for n in range(first, end) if lines[n].strip()]
        if not filled:
            continue
        level = min(_indent(lines[n]) for n in filled)
        starts = [first, *(n for n in filled[1:] if _indent(lines[n]) == level)]
        blocks = list(zip(starts, [*starts[1:], end], strict=True))
        if not only_listed or _are_listed([lines[start:stop] for start, stop in blocks]):
            yield series(text, [(offsets[start], offsets[stop]) for start, stop in blocks])
        if first and not only_listed:
            extra = level // 2 - _indent(lines[first - 1]) // 2
            lifted = "".join(line[extra:] if line.strip() else line for line in lines[first:end])
            yield swap(text, (offsets[first - 1], offsets[end]), [lifted])
        pending.extend((start + 1, stop) for start, stop in blocks)


def has_sections(text: str) -> bool:
    return _SECTION.search(text) is not None


def has_keys(text: str) -> bool:
    return _KEY.match(text) is not None


def delete_chunks(text: str) -> Iterator[Move]:
    """Deletes stretches of a very long text: listing its tokens would cost more than the reruns."""
    step = len(text) // _CHUNKS
    if step > 16:
        yield pieces([text[n : n + step] for n in range(0, len(text), step)])


def minify(text: str) -> Iterator[Move]:
    yield Options([_SPACE_OUTSIDE_STRINGS.sub(lambda found: found[1] or "", text)])


def unindent(text: str) -> Iterator[Move]:
    yield Options([re.sub(r"(?m)^[ \t]+", "", text)])


def squeeze_spaces(text: str) -> Iterator[Move]:
    widths = sorted({0, *map(len, re.findall(r"^ +", text, re.MULTILINE))})
    narrow = re.sub(r"^ +", lambda m: " " * widths.index(len(m[0])), text, flags=re.MULTILINE)
    yield Options([_SPACE_BY_PUNCTUATION.sub("", narrow).strip()])


def delete_tokens(text: str) -> Iterator[Move]:
    yield pieces(_TOKEN.findall(text))


def delete_token_runs(text: str) -> Iterator[Move]:
    """Deletes neighbours that can only go together, such as a word and its separator."""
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
    """Shortens a word everywhere, since a name has to change where it is defined and used."""
    for word, count in Counter(_WORD.findall(text)).items():
        if count > 1:
            short = ["0", "1"] if word[0].isdigit() else [word[0]]
            yield Options([_renamed(text, word, new) for new in ("", *short)])


def _renamed(text: str, word: str, new: str) -> str:
    return re.sub(rf"\b{re.escape(word)}\b", new, text)


def delete_characters(text: str) -> Iterator[Move]:
    yield pieces(text)
