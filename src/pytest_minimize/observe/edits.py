"""Noticing that the user has edited the code, or switched branch, while pytest runs."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterable
from pathlib import Path

from ..guard.disk import stamp


class Edits:
    def __init__(self) -> None:
        self._known: dict[Path, tuple[object, int | None]] = {}

    def watch(self, files: Iterable[Path]) -> None:
        """Notes the present state of each file that it does not know yet."""
        for file in files:
            if file not in self._known:
                self._known[file] = stamp(str(file)), _checksum(file)

    def changed(self) -> list[Path]:
        """Returns the files whose content is no longer what was imported."""
        touched = (file for file, (was, _) in self._known.items() if stamp(str(file)) != was)
        return sorted(file for file in touched if _checksum(file) != self._known[file][1])


def _checksum(file: Path) -> int | None:
    with contextlib.suppress(OSError):
        return zlib.crc32(file.read_bytes())
    return None
