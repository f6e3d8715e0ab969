"""Reading a file's bytes as text in a way that writes back to the very same bytes."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_DECLARED = re.compile(rb"<\?xml[^>]*encoding=[\"']([\w.-]+)")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
BOM = "\ufeff"


class Decoded(NamedTuple):
    text: str
    encoding: str
    has_bom: bool


def decode(content: bytes) -> Decoded | None:
    """Returns the text and its encoding, or None for a binary file."""
    marked = [name for mark, name in _MARKS.items() if content.startswith(mark)]
    for encoding in marked or _guesses(content):
        try:
            text = content.decode(encoding)
        except (UnicodeError, LookupError):
            continue
        if text.encode(encoding) == content and not is_binary(text):
            return Decoded(text.removeprefix(BOM), encoding, text.startswith(BOM))
    return None


def is_binary(text: str) -> bool:
    return _CONTROL.search(text, 0, 4096) is not None


def _guesses(content: bytes) -> list[str]:
    start = content[:200]
    if b"\0" in start:  # ASCII text in UTF-16 has a zero in every other byte
        even, odd = start[::2].count(0), start[1::2].count(0)
        wide = max(even, odd) > len(start) / 4 and min(even, odd) <= len(start) / 20
        return ["utf-16-le" if odd > even else "utf-16-be"] if wide else []
    declared = _DECLARED.match(start)
    # Latin-1 takes any byte, so it stands in for every other encoding that extends ASCII.
    return [*([declared[1].decode()] if declared else []), "utf-8", "cp1252", "latin-1"]
