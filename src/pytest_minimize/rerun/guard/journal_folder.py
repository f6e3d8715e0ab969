"""Where journals live, and who is using one. The workers of an xdist run share theirs."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...options import FOLDER_TAG, JOURNALS
from .. import system
from . import disk
from .journal import Journal

ROOT_FILE = "root"  # names the project, which may be moved before a repair


class OpenJournal:
    """While it is open, no other run takes it for abandoned."""

    def __init__(self, root: Path, run: str | None, *, is_strict: bool) -> None:
        self._is_strict, self._root = is_strict, root.resolve()
        try:
            self._open(self._root / JOURNALS / (run or os.urandom(8).hex()))
        except OSError:  # a read-only project
            self._open(Path(tempfile.mkdtemp(prefix="minimize-journal-")).resolve())

    def _open(self, folder: Path) -> None:
        for part in ("owners", "images", "changes"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / part).mkdir(exist_ok=True)
        self._own_file = folder / "owners" / os.urandom(8).hex()
        self._lock = self._own_file.open("wb")
        system.try_to_lock(self._lock)
        if folder.parent.name == JOURNALS:
            hide(folder.parent)
        disk.write(str(folder / ROOT_FILE), os.fsencode(self._root))
        began = (folder / ROOT_FILE).stat().st_mtime_ns
        self.journal = Journal(str(folder), began, self._is_strict)

    def show_life(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._own_file)

    def close(self) -> list[str]:
        """Returns the paths that could not be put back. The journal then stays, for a repair."""
        self._lock.close()
        self._own_file.unlink(missing_ok=True)
        folder, failed = Path(self.journal.folder), []
        with contextlib.suppress(OSError), if_abandoned(folder) as is_last:
            for changes in self.journal.all_changes() if is_last else ():
                failed += changes.put_back()
            if is_last and not failed:
                discard(folder)
        remove_discarded(folder.parent)
        return failed


@contextlib.contextmanager
def if_abandoned(folder: Path) -> Iterator[bool]:
    """If it is, no one else gets it meanwhile."""
    with contextlib.ExitStack() as stack:
        is_begun = (folder / ROOT_FILE).exists()  # its first owner has its lock by then
        owners = sorted((folder / "owners").iterdir())
        locks = (system.try_to_lock(stack.enter_context(each.open("r+b"))) for each in owners)
        yield is_begun and all(locks)


def hide(folder: Path) -> None:
    """From git and from pytest."""
    (folder / ".gitignore").write_text("*\n")
    (folder / FOLDER_TAG).touch()


def discard(folder: Path) -> None:
    """It can be removed once its locks are closed."""
    (folder / ROOT_FILE).rename(folder / "discarded")


def remove_discarded(journals: Path) -> None:
    with contextlib.suppress(OSError):
        is_ours = journals.name == JOURNALS
        for mark in journals.glob("*/discarded" if is_ours else "minimize-journal-*/discarded"):
            disk.remove(str(mark.parent))
        if is_ours and not any(path.is_dir() for path in journals.iterdir()):
            for name in (".gitignore", FOLDER_TAG):
                (journals / name).unlink(missing_ok=True)
            journals.rmdir()
