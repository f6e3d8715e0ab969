"""Reading, copying and comparing what is at a path, out of reach of a test's patches."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import stat
import sys
import types
from collections.abc import Container, Iterator
from hashlib import sha256
from typing import Any

from .. import system

# pyfakefs replaces the name `os`, and functions imported from it, in every module.
real: Any = types.SimpleNamespace(**vars(os))
paths: Any = types.SimpleNamespace(**vars(os.path))

BLOCK = 2**20
_BINARY = getattr(os, "O_BINARY", 0)
MOST_BYTES, MOST_FILES = 500_000_000, 20_000  # of what is copied at once


class CannotCopy(Exception):
    """A rerun would change a path that cannot be kept safe. The message gives the cause."""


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


def ignores_case(folder: str) -> bool:
    own, other = status(folder), status(folder.swapcase())
    return bool(own and other and paths.samestat(own, other))


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(real.sep) + real.sep)


def is_for_bytecode(path: str) -> bool:
    """Returns whether the path is in a cache of Python's, which any process may write."""
    if sys.pycache_prefix and is_inside(path, prefix := paths.realpath(sys.pycache_prefix)):
        # Other files may lie there too. Python's folders are named after those of the sources.
        is_its_folder = status(path) is None and is_folder(path.removeprefix(prefix) or real.sep)
        return is_its_folder or ".pyc" in paths.basename(path)
    return "__pycache__" in path


def above(path: str) -> Iterator[str]:
    """Yields the path, and then each folder that holds it."""
    yield path
    while (folder := paths.dirname(path)) != path:
        yield (path := folder)


def blocks(descriptor: int) -> Iterator[bytes]:
    while block := real.read(descriptor, BLOCK):
        yield block


def write_all(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[real.write(descriptor, rest) :]


def read(path: str, start: int = 0) -> bytes:
    """Returns the file's content from `start` on, or nothing if there is no such file."""
    with contextlib.suppress(FileNotFoundError), opened(path) as file:
        real.lseek(file, start, real.SEEK_SET)
        return b"".join(blocks(file))
    return b""


def write(path: str, content: bytes) -> None:
    """Replaces the file in one step, so that a reader sees the old content or the new."""
    draft = f"{path}.{real.urandom(6).hex()}"
    with opened(draft, real.O_WRONLY | real.O_CREAT) as file:
        write_all(file, content)
    real.replace(draft, path)


def append(path: str, line: bytes) -> None:
    """Adds a line in one write, so that the lines of several processes do not mix."""
    with opened(path, real.O_WRONLY | real.O_CREAT | real.O_APPEND) as file:
        real.write(file, line + b"\n")


def make_folder(path: str) -> None:
    with contextlib.suppress(FileExistsError):
        real.mkdir(path, 0o700)


def tree(path: str) -> Iterator[str]:
    """Yields the path and all below it, parents first. Links are not followed."""
    pending = [path]
    while pending:
        yield (path := pending.pop())
        if is_folder(path):
            pending += [paths.join(path, name) for name in real.listdir(path)]


def remove(path: str) -> None:
    """Removes whatever is at the path, even if it is read-only."""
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


def copy(source: str, target: str, skipped: Container[str] = ()) -> bool:
    """Makes the target equal to the source, even if that is missing. Returns whether it differed.

    A file is written in place, since a process may have it open. `skipped` names sources.
    """
    if source in skipped:
        return False
    found, there = status(source), status(target)
    kind = found and stat.S_IFMT(found.st_mode)
    differed = kind != (there and stat.S_IFMT(there.st_mode))
    if there and (differed or kind == stat.S_IFLNK):
        remove(target)
    if found is None:
        return differed
    if kind == stat.S_IFLNK:
        real.symlink(real.readlink(source), target)
        return differed
    if there and not differed:
        real.chmod(target, 0o700)
    if kind == stat.S_IFDIR:
        make_folder(target)
        for name in {*real.listdir(source), *real.listdir(target)}:
            differed |= copy(paths.join(source, name), paths.join(target, name), skipped)
    elif kind == stat.S_IFREG:
        differed |= _copy_content(source, target)
    elif differed:
        real.mknod(target, found.st_mode)
    take_attributes(found, target)
    return differed


def take_attributes(model: os.stat_result, target: str) -> None:
    real.utime(target, ns=(model.st_atime_ns, model.st_mtime_ns))
    real.chmod(target, stat.S_IMODE(model.st_mode))


def _copy_content(source: str, target: str) -> bool:
    with opened(source) as old, opened(target, real.O_RDWR | real.O_CREAT) as new:
        position, differed = 0, False
        for block in blocks(old):
            if real.read(new, len(block)) != block:
                real.lseek(new, position, real.SEEK_SET)
                write_all(new, block)
                differed = True
            position += len(block)
        if real.fstat(new).st_size != position:
            real.ftruncate(new, position)
            differed = True
    return differed


def move(source: str, target: str) -> None:
    """Moves a path. Within one file system it stays the same file for those who have it open."""
    try:
        real.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy(source, draft := f"{target}.{real.urandom(6).hex()}")
        real.rename(draft, target)
        remove(source)


def contents(path: str) -> dict[str, str]:
    """Returns a digest of everything at and below the path, by the rest of its name."""
    found = {}
    for each in tree(path):
        if about := status(each):
            digest = sha256(b"%o " % about.st_mode)
            with contextlib.suppress(OSError):
                if stat.S_ISLNK(about.st_mode):
                    digest.update(real.fsencode(real.readlink(each)))
                elif stat.S_ISREG(about.st_mode) and about.st_size > MOST_BYTES:
                    digest.update(b"%d %d" % (about.st_size, about.st_mtime_ns))
                elif stat.S_ISREG(about.st_mode):
                    with opened(each) as file:
                        for block in blocks(file):
                            digest.update(block)
            found[each[len(path) :]] = digest.hexdigest()
    return found


def stamp(path: str) -> object:
    """Returns a value that changes when the file does, without reading it."""
    found = status(path)
    return found and (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def now(folder: str) -> int:
    """Makes the folder, and returns the time by its file system, which no test can freeze."""
    real.makedirs(folder, exist_ok=True)
    real.utime(folder)
    return int(real.stat(folder).st_mtime_ns)


def check_size(path: str) -> None:
    """Raises CannotCopy if there is too much at that path."""
    found = list(itertools.islice(tree(path), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise CannotCopy(f"it holds more than {MOST_FILES:,} files")
    if sum(each.st_size for each in filter(None, map(status, found))) > MOST_BYTES:
        raise CannotCopy(f"it is larger than {MOST_BYTES // 10**6} MB")


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Keeps other threads and processes out. The file or folder has to exist."""
    with opened(path) as descriptor, system.lock(descriptor):
        yield
