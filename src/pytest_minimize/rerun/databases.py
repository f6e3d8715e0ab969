"""SQLite connections in a process that lives on after its files are put back."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from collections.abc import Mapping
from typing import Any

from .guard import disk
from .guard.images import Image

_HEADER = b"SQLite format 3\0"


def is_database(path: str) -> bool:
    if disk.paths.isfile(path):
        with contextlib.suppress(OSError), disk.opened(path) as file:
            return bool(disk.real.read(file, len(_HEADER)) == _HEADER)
    return False


class Connections:
    """One that a test leaves open would write its log into the database as Python exits."""

    def __init__(self) -> None:
        self._earlier = {id(each): (each, _in_transaction(each)) for each in _connections()}

    def release(self, saved: Mapping[str, Image]) -> None:
        """Before these files are put back. An earlier connection stays open if it can."""
        for connection in _connections() if any(map(is_database, saved)) else ():
            with contextlib.suppress(Exception):  # it is closed, or belongs to another thread
                (cursor := connection.cursor()).row_factory = None
                _, _, file = cursor.execute("pragma database_list").fetchall()[0]
                if (path := os.path.realpath(file)) not in saved:
                    continue
                log = saved.get(f"{path}-wal")
                has_new_log = log and not log.mode and disk.status(log.path)
                if has_new_log or id(connection) not in self._earlier:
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
