"""Small pieces of wording."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence

# The escape that takes the place of one character means the same inside a Python string.
_CI_COMMAND = re.compile(r"(?<=#)#(?=\[|vso\[|teamcity\[)")
SETTLE = "a version on which the test passes would settle that"
LIFT = "--minimize-unguarded lifts it"
_ENDINGS = {
    "PASSED": "passed",
    "FAILED": "failed",
    "SKIPPED": "was skipped",
    "INVALID": "was invalid",
    "BLOCKED": "was stopped by the guard",
    "UNSAVED": "would have changed what cannot be copied",
    "HUNG": "ran out of time",
    "CRASHED": "crashed",
    "SPENT": "needs a fresh runner",
    "BROKEN": "could not run",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 3) -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def printable(text: str) -> str:
    """Escapes whatever could move the cursor, start a line or command a CI service."""
    text = _CI_COMMAND.sub(lambda found: f"\\x{ord(found[0]):x}", text)
    if text.lstrip().startswith("::"):
        text = text.replace(":", "\\x3a", 1)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(text: str, longest: int) -> str:
    """Cuts between two words, unless that would lose half of what fits."""
    if len(text) <= longest:
        return text
    words = text[: longest - 2].rpartition(" ")[0]
    return (words if len(words) > longest // 2 else text[: longest - 3]) + "..."


def last_line(text: str) -> str:
    return text.strip().splitlines()[-1]


def ended(ending: enum.Enum) -> str:
    """Returns the words for a runner's `Ending`."""
    return _ENDINGS[ending.name]


def edited_meanwhile(files: Sequence[str]) -> str:
    return f"{listed(files)} changed while pytest was running, as by an edit or a switch of branch"
