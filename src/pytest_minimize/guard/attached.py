"""SQLite opens the file of an ATTACH statement by itself, so no copy can take its place."""

from __future__ import annotations

import re
from typing import Any

from .. import events

_ATTACH = re.compile(
    r"(?:\s|--.*\n|/\*[\s\S]*?\*/)*ATTACH\s"
    r"(?!x AS ')"  # which is how SQLite itself loads a database from memory
    r"\s*(?:DATABASE\s+)?(?:(['\"])(.*?)\1\s+AS\b)?",
    re.IGNORECASE,
)
_ALLOW, _DENY = 0, 1


def watching_attachments(connection: Any) -> Any:
    """Tells the guard of each such file. Once it has refused one, no further statement runs."""
    verdict = _ALLOW

    def hear(statement: str) -> None:
        nonlocal verdict
        if found := _ATTACH.match(statement):
            name = found[2].replace(2 * found[1], found[1]) if found[1] else "an attached database"
            try:
                events.announce("sqlite3.connect", (name,))
            except BaseException:
                verdict = _DENY

    if hasattr(connection, "set_trace_callback"):  # a factory may give anything
        connection.set_trace_callback(hear)
        connection.set_authorizer(lambda *_: verdict)
    return connection
