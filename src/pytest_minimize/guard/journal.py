"""Saving a path before a rerun changes it, and putting it back afterwards.

Whichever process is about to change a path saves it first. The first image of a path is kept for
the whole run, so it shows the path as the real run left it. A path with no image is untouched.

    images/KEY/     the `image` of one path, with its content
    changes/NAME/   what one runner and its children did; `paths` lists the keys that they touched
"""

from __future__ import annotations

import contextlib
import itertools
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from json import dumps, loads
from typing import NamedTuple

from . import disk
from .audit import FILE_VERBS, Action, Verb
from .disk import MOST_BYTES, Image, paths, real

MOST_FILES = 20_000  # in one folder that is moved or deleted
DATABASE_PARTS = ("-journal", "-wal", "-shm")  # SQLite makes these with no audit event
DATABASE_HEADER = b"SQLite format 3\0"
_KEEP_CONTENT = (Verb.APPEND, Verb.ALTER)


class CannotSave(Exception):
    """The message names the path and the cause."""


class Journal(NamedTuple):
    folder: str
    began: int  # by the file system's clock
    is_strict: bool = True  # what cannot be saved must not be changed

    def image(self, key: str) -> Image | None:
        if written := disk.read(paths.join(folder := self._home(key), "image")):
            return Image(**loads(written))._replace(folder=folder)
        return None

    def add(self, image: Image, source: str) -> Image:
        """Of several processes that save one path at once, the first is the one to believe."""
        disk.make_folder(draft := self._home(f"draft-{real.urandom(8).hex()}"))
        self.rewrite(disk.with_content(image, draft, source))
        try:
            real.rename(draft, self._home(key_of(image.path)))
        except OSError:
            disk.remove(draft)
        if (saved := self.image(key_of(image.path))) is None:
            raise OSError("the journal cannot be written")
        return saved

    def rewrite(self, image: Image) -> None:
        disk.write(paths.join(image.folder, "image"), dumps(image._asdict()).encode())

    def forget(self, path: str) -> None:
        """For a path in a private copy, which now holds another version."""
        with contextlib.suppress(OSError):
            disk.remove(self._home(key_of(path)))

    def all_changes(self) -> list[Changes]:
        return [Changes(self, name) for name in real.listdir(paths.join(self.folder, "changes"))]

    def _home(self, key: str) -> str:
        return str(paths.join(self.folder, "images", key))


def key_of(path: str) -> str:
    return sha256(real.fsencode(path)).hexdigest()[:32]


class Changes:
    """The paths that one runner has touched. Any process can add to them, or put them back."""

    def __init__(self, journal: Journal, name: str, base: Iterable[Image] = ()) -> None:
        """`base` is what the runner starts from, where that is not what the real run left."""
        self.journal, self.name = journal, name
        self.folder: str = paths.join(journal.folder, "changes", name)
        self._list: str = paths.join(self.folder, "paths")
        self._base = {image.path: image for image in base}
        self._images: dict[str, Image] = {}
        self._hard_linked: dict[str, Image] = {}  # by inode
        self._read_up_to = 0

    def save_before(self, action: Action, is_scratch: Callable[[str], bool]) -> None:
        """Raises CannotSave."""
        try:
            for path, verb in _at_stake(action, is_scratch):
                if not is_scratch(path):
                    self._save(path, verb)
        except (OSError, CannotSave) as error:
            if self.journal.is_strict:
                cause = error.strerror if isinstance(error, OSError) else None
                raise CannotSave(
                    f"{action.target}, which cannot be saved: {cause or error}"
                ) from None

    def images(self, held: Iterable[Image] = ()) -> dict[str, Image]:
        """`held` is what the runner's live fixtures have made of some paths."""
        self._catch_up()
        others = self._base | {image.path: image for image in held}
        return {path: others.get(path, image) for path, image in self._images.items()}

    def differing(self, held: Iterable[Image] = ()) -> list[Image]:
        return disk.differing(self.images(held).values())

    def copy_of(self, path: str, *, lasting: bool = False) -> Image:
        """A lasting one outlives the runner."""
        return disk.take(
            path, paths.join(self.journal.folder, "images") if lasting else self.folder
        )

    def lay_out(self, wanted: Iterable[Image]) -> None:
        """As if the runner had left these."""
        for image in (wanted := list(wanted)):
            self.save_before(Action(Verb.DELETE_TREE, image.path), lambda path: False)
        disk.put_back(wanted)

    def settle(self, held: Iterable[Image] = ()) -> None:
        """A file that C code made, and that the test then removed, was not there before either."""
        late = [image for image in self.images(held).values() if image.is_late]
        for image in late:
            is_gone = disk.status(image.path) is None
            settled = Image(image.path, image.folder) if is_gone else image._replace(is_late=False)
            self.journal.rewrite(settled)
            self._images[image.path] = settled

    def put_back(self, held: Iterable[Image] = ()) -> list[str]:
        """Returns the paths for which that failed."""
        return disk.put_back(self.images(held).values())

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            disk.remove(self.folder)

    def _catch_up(self) -> None:
        listed = disk.read(self._list, self._read_up_to).rpartition(b"\n")[0]
        self._read_up_to += len(listed) + bool(listed)
        for image in filter(None, map(self.journal.image, listed.decode().split())):
            self._note(image)

    def _note(self, image: Image) -> None:
        self._images[image.path] = image
        if image.links > 1 and stat.S_ISREG(image.mode):
            self._hard_linked.setdefault(image.inode, image)

    def _save(self, path: str, verb: Verb) -> None:
        if disk.is_inside(self.journal.folder, path) and verb is not Verb.ALTER:
            raise CannotSave("it holds the saved files")
        if disk.is_inside(path, self.journal.folder) or _is_out_of_reach(path):
            return
        if (image := self._images.get(path)) is None:
            # A change inside a folder makes the folder look late.
            self._image_of(paths.dirname(path))
            image = self._image_of(path)
            disk.make_folder(self.folder)
            disk.append(self._list, key_of(path).encode())
            self._note(image)
        real.utime(self._list)  # a repair takes later changes for the user's own
        if verb is Verb.DELETE:
            disk.keep_original(image)
        if stat.S_ISREG(image.mode) and not image.has_content and verb not in _KEEP_CONTENT:
            if image.size > MOST_BYTES:
                raise CannotSave(f"it is larger than {MOST_BYTES // 10**6} MB")
            if verb is Verb.DELETE or real.access(path, real.W_OK):
                raise CannotSave("it cannot be read")

    def _image_of(self, path: str) -> Image:
        if image := self.journal.image(key_of(path)):
            return image
        image = disk.image_of(path)
        if twin := self._hard_linked.get(image.inode):  # it may have changed under that name
            source = twin.content if twin.has_content else path
            return self.journal.add(twin._replace(path=path), source)
        is_late = bool(image.mode) and all(map(self._is_late, disk.tree(path)))
        return self.journal.add(image._replace(is_late=is_late), path)

    def _is_late(self, path: str) -> bool:
        found = disk.status(path)
        return found is None or min(found.st_mtime_ns, found.st_ctime_ns) > self.journal.began


def _is_out_of_reach(path: str) -> bool:
    """Then the action fails, and we cannot tell whether anything is there."""
    try:
        real.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (OSError, ValueError):
        return True
    return path.startswith("/sys/")


def _at_stake(action: Action, is_scratch: Callable[[str], bool]) -> Iterator[tuple[str, Verb]]:
    verb, path, other = action
    if verb is Verb.LISTEN and other is None and paths.isabs(path):
        verb = Verb.CREATE
    if verb not in FILE_VERBS:
        return
    if verb is Verb.DELETE_TREE or (verb is Verb.DELETE and other):
        if is_scratch(path) and (not other or is_scratch(other)):
            return
        for inner in _within_limits(path):
            yield inner, Verb.DELETE
            if other:  # it moves there
                yield other + inner[len(path) :], Verb.DELETE
        return
    yield path, verb
    if verb is Verb.CREATE and other:  # a hard link, through which the other can be changed
        yield other, Verb.WRITE
    if verb is Verb.OPEN_DATABASE:
        if sys.platform == "win32" and not is_scratch(path) and _is_in_wal_mode(path):
            raise CannotSave("Windows keeps the log of a database in WAL mode while it is open")
        yield from ((path + part, Verb.DELETE) for part in DATABASE_PARTS)


def _is_in_wal_mode(path: str) -> bool:
    with contextlib.suppress(OSError), disk.opened(path) as file:
        header = real.read(file, 19)
        return bool(header.startswith(DATABASE_HEADER) and header[18:] == b"\2")
    return False


def _within_limits(folder: str) -> list[str]:
    found = list(itertools.islice(disk.tree(folder), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise CannotSave(f"it holds more than {MOST_FILES:,} files")
    if sum(each.st_size for each in filter(None, map(disk.status, found))) > MOST_BYTES:
        raise CannotSave(f"it is larger than {MOST_BYTES // 10**6} MB")
    return found
