"""Reading what is at a path and making it so again, out of reach of a test's patches."""

from __future__ import annotations

import contextlib
import os
import stat
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

# pyfakefs replaces the name `os`, and functions imported from it, in every module.
real: Any = types.SimpleNamespace(**vars(os))
paths: Any = types.SimpleNamespace(**vars(os.path))

BLOCK = 2**20
_BINARY = getattr(os, "O_BINARY", 0)
MOST_BYTES = 500_000_000


@contextlib.contextmanager
def opened(path: str, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = real.open(path, flags | _BINARY, 0o600)
    try:
        yield descriptor
    finally:
        real.close(descriptor)


def status(path: str) -> os.stat_result | None:
    try:
        found: os.stat_result = real.lstat(path)
    except (OSError, ValueError):
        return None
    return found


def is_folder(path: str) -> bool:
    return (found := status(path)) is not None and stat.S_ISDIR(found.st_mode)


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(real.sep) + real.sep)


def blocks(descriptor: int) -> Iterator[bytes]:
    while block := real.read(descriptor, BLOCK):
        yield block


def write_all(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[real.write(descriptor, rest) :]


def read(path: str, start: int = 0) -> bytes:
    """Nothing if there is no such file."""
    with contextlib.suppress(FileNotFoundError), opened(path) as file:
        real.lseek(file, start, real.SEEK_SET)
        return b"".join(blocks(file))
    return b""


def write(path: str, content: bytes) -> None:
    """A reader sees the old content or the new."""
    draft = f"{path}.{real.urandom(6).hex()}"
    with opened(draft, real.O_WRONLY | real.O_CREAT) as file:
        write_all(file, content)
    real.replace(draft, path)


def append(path: str, line: bytes) -> None:
    """One write, so that the lines of several processes do not mix."""
    with opened(path, real.O_WRONLY | real.O_CREAT | real.O_APPEND) as file:
        real.write(file, line + b"\n")


def make_folder(path: str) -> None:
    with contextlib.suppress(FileExistsError):
        real.mkdir(path, 0o700)


def tree(path: str) -> Iterator[str]:
    """The path and all below it, parents first. Links are not followed."""
    pending = [path]
    while pending:
        yield (path := pending.pop())
        if is_folder(path):
            pending += [paths.join(path, name) for name in real.listdir(path)]


def remove(path: str) -> None:
    """Whatever it is, also if it is read-only."""
    found = []
    for each in tree(path):
        found.append(each)
        if is_folder(each):
            real.chmod(each, 0o700)
    for each in reversed(found):
        try:
            (real.rmdir if is_folder(each) else real.unlink)(each)
        except PermissionError:
            if paths.islink(each):
                raise
            real.chmod(each, 0o600)  # Windows keeps a read-only file
            real.unlink(each)


class Image(NamedTuple):
    path: str
    folder: str = ""  # holds a file's `content`, and perhaps a hard link to the `original`
    mode: int = 0  # 0 if nothing was there
    size: int = 0
    accessed: int = 0
    modified: int = 0
    user: int = 0
    group: int = 0
    inode: str = ""
    links: int = 0
    target: str = ""  # of a symbolic link
    has_content: bool = False
    is_late: bool = False  # code that we cannot watch wrote it after the real run

    @property
    def content(self) -> str:
        return str(paths.join(self.folder, "content"))

    @property
    def original(self) -> str:
        return str(paths.join(self.folder, "original"))


def image_of(path: str) -> Image:
    if (found := status(path)) is None:
        return Image(path)
    return Image(
        path,
        mode=found.st_mode,
        size=found.st_size,
        accessed=found.st_atime_ns,
        modified=found.st_mtime_ns,
        user=found.st_uid,
        group=found.st_gid,
        inode=_inode(found),
        links=found.st_nlink,
        target=real.readlink(path) if stat.S_ISLNK(found.st_mode) else "",
    )


def with_content(image: Image, folder: str, source: str) -> Image:
    """A file that is too large, or that we may not read, stays without."""
    image = image._replace(folder=folder, has_content=False)
    if stat.S_ISREG(image.mode) and image.size <= MOST_BYTES:
        with contextlib.suppress(PermissionError):
            _copy(source, image.content)
            return image._replace(has_content=True)
    return image


def take(path: str, home: str) -> Image:
    make_folder(folder := paths.join(home, real.urandom(8).hex()))
    return with_content(image_of(path), folder, path)


def keep_original(image: Image) -> None:
    """Whoever has the file open must find the very same file once it is put back."""
    found = status(image.path)
    if found and _inode(found) == image.inode and not stat.S_ISLNK(image.mode):
        with contextlib.suppress(OSError):  # a folder, or another file system
            real.link(image.path, image.original)


def differing(images: Iterable[Image]) -> list[Image]:
    return [image for image in _from_the_top(images) if _differs(image)]


def put_back(images: Iterable[Image]) -> list[str]:
    """Returns the paths for which that failed."""
    ordered, failed = list(_from_the_top(images)), dict[str, None]()
    # A folder gets its time and its permissions once all that is in it is in place.
    for step, each in ((_restore, ordered), (_restore_attributes, ordered[::-1])):
        for image in each:
            try:
                step(image)
            except OSError:
                failed[image.path] = None
    return list(failed)


def _from_the_top(images: Iterable[Image]) -> Iterator[Image]:
    """Nothing was inside what was no folder. Such a path could even lead through a link."""
    end = None
    for image in sorted(images, key=lambda image: image.path.split(real.sep)):
        if end is None or not is_inside(image.path, end):
            end = None if stat.S_ISDIR(image.mode) else image.path
            yield image


def _inode(found: os.stat_result) -> str:
    return f"{found.st_dev}:{found.st_ino}"


def _differs(image: Image) -> bool:
    """Times do not count."""
    now = image_of(image.path)
    if (now.mode, now.target) != (image.mode, image.target):
        return True
    return stat.S_ISREG(image.mode) and not _has_same_content(image, now)


def _has_same_content(image: Image, now: Image) -> bool:
    if now.size != image.size or not image.has_content:
        return now.size == image.size
    if now.modified == image.modified and now.inode == image.inode and now.size > BLOCK:
        return True  # too large to read after every rerun
    with (
        contextlib.suppress(OSError),
        opened(image.content) as old,
        opened(image.path) as new,
    ):
        return all(block == real.read(new, len(block)) for block in blocks(old))
    return False


def _restore(image: Image) -> None:
    path, now = image.path, image_of(image.path)
    is_alike = stat.S_IFMT(now.mode) == stat.S_IFMT(image.mode) and now.target == image.target
    if not image.mode:
        if now.mode:
            remove(path)
        return
    has_original = now.inode != image.inode and status(image.original) is not None
    is_shared = stat.S_ISREG(now.mode) and now.inode != image.inode and now.links > image.links
    if not is_alike or has_original or is_shared:
        if now.mode:
            remove(path)
        _create(image, from_original=has_original)
        now = image_of(path)
    if stat.S_ISDIR(image.mode) and now.mode != image.mode:
        real.chmod(path, 0o700)
    elif stat.S_ISREG(image.mode) and not _has_same_content(image, now):
        if not real.access(path, real.R_OK | real.W_OK):
            real.chmod(path, 0o600)
        if image.has_content:
            _copy(image.content, path)
        elif now.size > image.size:  # it could only be added to
            real.truncate(path, image.size)
        else:
            raise OSError("its content was not saved")


def _create(image: Image, *, from_original: bool) -> None:
    real.makedirs(paths.dirname(image.path), exist_ok=True)
    if from_original:
        real.link(image.original, image.path)
    elif stat.S_ISDIR(image.mode):
        real.mkdir(image.path, 0o700)
    elif stat.S_ISLNK(image.mode):
        real.symlink(image.target, image.path)
    elif stat.S_ISREG(image.mode):
        _copy(image.content, image.path)
    else:
        real.mknod(image.path, image.mode)


def _restore_attributes(image: Image) -> None:
    if not (stat.S_ISREG(image.mode) or stat.S_ISDIR(image.mode)):
        return
    now = image_of(image.path)
    with contextlib.suppress(PermissionError):  # it is someone else's
        if (now.user, now.group) != (image.user, image.group):
            real.chown(image.path, image.user, image.group)
    with contextlib.suppress(PermissionError):
        if now.modified != image.modified:
            real.utime(image.path, ns=(image.accessed, image.modified))
    if now.mode != image.mode:
        real.chmod(image.path, stat.S_IMODE(image.mode))


def _copy(source: str, target: str) -> None:
    """In place and only where they differ, since a process may have the target mapped."""
    with opened(source) as old, opened(target, real.O_RDWR | real.O_CREAT) as new:
        position = 0
        for block in blocks(old):
            if real.read(new, len(block)) != block:
                real.lseek(new, position, real.SEEK_SET)
                write_all(new, block)
            position += len(block)
        real.ftruncate(new, position)
