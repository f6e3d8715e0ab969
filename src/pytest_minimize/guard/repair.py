"""Opening and closing a run's journal, and putting back what a killed run left in one."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import system
from ..options import FOLDER_TAG, JOURNALS
from . import disk
from .children import Descendants
from .disk import Image
from .journal import Journal

ROOT_FILE = "root"  # names the project, which may be moved before a repair
_MARGIN_NS = 3 * 10**9  # a rerun may write this long after the last sign of its life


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


def repair(root: Path) -> None:
    for line in _repair_all(root.resolve()):
        print(f"pytest-minimize: {line}", file=sys.stderr)


def _repair_all(root: Path) -> Iterator[str]:
    found = []
    for marker in (root / JOURNALS).glob(f"*/{ROOT_FILE}"):
        with contextlib.suppress(OSError):
            found.append((marker.stat().st_mtime_ns, marker.parent))
    for _, folder in sorted(found, reverse=True):  # a later one may have saved an earlier's changes
        try:
            with if_abandoned(folder) as is_abandoned:
                if is_abandoned:
                    yield from _Repair(root, folder).run()
        except FileNotFoundError:  # another run has just removed it
            pass
        except (OSError, ValueError, TypeError) as error:
            yield f"cannot repair files from the saved copies in {folder}: {error}"
    remove_discarded(root / JOURNALS)


class _Repair:
    """It loses nothing: of a file's two versions, the one that is not used is kept aside."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder
        self._old_root = os.fsdecode((folder / ROOT_FILE).read_bytes())
        self._aside = root / f".minimize-repair-{folder.name[:8]}"
        signs = (folder / ROOT_FILE, *folder.glob("owners/*"), *folder.glob("changes/*/paths"))
        self._died = max(sign.stat().st_mtime_ns for sign in signs)

    def run(self) -> Iterator[str]:
        saved = self._saved()
        wrong = disk.differing(saved)
        edited = [image for image in wrong if self._was_edited_since(image)]
        for image in wrong:
            self._keep_aside(image.path, image.content if image in edited else image.path)
        if failed := disk.put_back(image for image in wrong if image not in edited):
            raise OSError(f"{self._names(failed)} cannot be written")
        discard(self._folder)
        if done := [image.path for image in wrong if image not in edited]:
            yield f"a run was killed during a rerun; put back {self._names(done)}"
        if edited:
            names = self._names([image.path for image in edited])
            yield f"a run was killed during a rerun; left alone {names}, which changed since"
        if self._aside.exists():
            hide(self._aside)
            yield f"the other versions are in {self._aside.name}, which you can delete"

    def _saved(self) -> list[Image]:
        found: dict[str, Image] = {}
        for changes in Journal(str(self._folder), 0).all_changes():
            Descendants(changes.folder).end()
            found |= changes.images()
        if self._old_root == str(self._root):
            return list(found.values())
        # The project was moved or copied, so paths outside it may be another machine's.
        inside = (image for image in found.values() if disk.is_inside(image.path, self._old_root))
        return [i._replace(path=str(self._root) + i.path[len(self._old_root) :]) for i in inside]

    def _was_edited_since(self, image: Image) -> bool:
        now = disk.image_of(image.path)
        if stat.S_ISDIR(now.mode) and stat.S_ISDIR(image.mode):
            return False
        inside = filter(None, map(disk.status, disk.tree(image.path)))
        return any(each.st_mtime_ns > self._died + _MARGIN_NS for each in inside)

    def _keep_aside(self, path: str, source: str) -> None:
        name = Path(path).relative_to(self._root if self._is_inside(path) else Path(path).anchor)
        for file in disk.tree(source):
            if (found := disk.status(file)) and stat.S_ISREG(found.st_mode):
                target = Path(str(self._aside / name) + file[len(source) :])
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)

    def _is_inside(self, path: str) -> bool:
        return disk.is_inside(path, str(self._root))

    def _names(self, paths: list[str]) -> str:
        shown = [os.path.relpath(p, self._root) if self._is_inside(p) else p for p in paths[:10]]
        more = f" and {len(paths) - 10:,} more" if len(paths) > 10 else ""
        return ", ".join(map(repr, shown)) + more
