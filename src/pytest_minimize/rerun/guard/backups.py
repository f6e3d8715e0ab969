"""The user's files that a test reads and then overwrites, as one does that puts a file back.

A candidate may write there, since the test does. But what it writes could be all that is left.
"""

from __future__ import annotations

import contextlib
import os
import stat
from typing import NamedTuple

from .footprint import file_state

LARGEST = 100_000_000
_open, _stat = open, os.stat  # kept from before any test could patch them


class Backup(NamedTuple):
    content: bytes
    status: os.stat_result


def back_up(path: str) -> Backup | None:
    """None for what is no plain file, or is too large."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := _stat(path)).st_mode) and status.st_size <= LARGEST:
            with _open(path, "rb") as file:
                return Backup(file.read(), status)
    return None


class Backups:
    """Kept in pytest's own process, so that they outlast a runner that crashes."""

    def __init__(self) -> None:
        self._saved: dict[str, Backup] = {}
        self._changing: set[str] = set()  # as they may while a higher-scoped fixture is set up

    def add(self, found: dict[str, Backup]) -> None:
        self._saved = found | self._saved

    def note_unchanged_run(self) -> None:
        self._changing.update(
            path for path, backup in self._saved.items() if _differs(path, backup)
        )

    def restore_spoilt(self) -> list[str]:
        """Those that the unchanged test leaves as it found them, and the last rerun did not."""
        steady = {
            path: backup for path, backup in self._saved.items() if path not in self._changing
        }
        spoilt = [path for path, backup in steady.items() if _differs(path, backup)]
        for path in spoilt:
            _restore(path, steady[path])
        return spoilt

    def restore_all(self) -> None:
        for path, backup in self._saved.items():
            if not _is_untouched(path, backup):
                _restore(path, backup)


def _is_untouched(path: str, backup: Backup) -> bool:
    return file_state(path) == (backup.status.st_mtime_ns, backup.status.st_size)


def _differs(path: str, backup: Backup) -> bool:
    now = backup if _is_untouched(path, backup) else back_up(path)
    return now is None or now.content != backup.content


def _restore(path: str, backup: Backup) -> None:
    with contextlib.suppress(OSError):  # its folder may be gone, with the test's leave
        if _differs(path, backup):
            with open(path, "wb") as file:
                file.write(backup.content)
            os.chmod(path, stat.S_IMODE(backup.status.st_mode))
        os.utime(path, ns=(backup.status.st_atime_ns, backup.status.st_mtime_ns))
