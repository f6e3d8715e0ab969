"""Small pieces of wording."""

from __future__ import annotations

import re
from collections.abc import Sequence

# The escape that takes the place of one character means the same inside a Python string.
_CI_COMMAND = re.compile(r"(?<=#)#(?=\[|vso\[|teamcity\[)")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 3) -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def printable(text: str) -> str:
    """Users' text stays text: it cannot move the cursor, start a line or command a CI service."""
    text = _CI_COMMAND.sub(lambda found: f"\\x{ord(found[0]):x}", text)
    if text.lstrip().startswith("::"):
        text = text.replace(":", "\\x3a", 1)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
