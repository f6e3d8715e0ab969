"""SQLite connections in a process that lives on after its files are put back."""

from __future__ import annotations

import contextlib
import gc
import sys
from typing import Any

from .guard import disk

_HEADER = b"SQLite format 3\0"


def is_database(path: str) -> bool:
    with contextlib.suppress(OSError), disk.opened(path) as file:
        return bool(disk.real.read(file, len(_HEADER)) == _HEADER)
    return False


class Connections:
    """One that a test leaves open would write its log into the database as Python exits."""

    def __init__(self) -> None:
        self._earlier = {id(each): (each, _in_transaction(each)) for each in _connections()}

    def end_new(self) -> None:
        """Close those that were opened since, and roll back what was begun since."""
        for connection in _connections():
            with contextlib.suppress(Exception):  # it belongs to another thread
                if id(connection) not in self._earlier:
                    connection.close()
                elif not self._earlier[id(connection)][1]:
                    connection.rollback()


def _connections() -> list[Any]:
    if (sqlite := sys.modules.get("_sqlite3")) is None:
        return []
    return [each for each in gc.get_objects() if issubclass(type(each), sqlite.Connection)]


def _in_transaction(connection: Any) -> bool:
    with contextlib.suppress(Exception):
        return bool(connection.in_transaction)
    return False
