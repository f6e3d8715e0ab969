"""File access that a test's patches and fake file systems do not reach."""

from __future__ import annotations

import contextlib
import os
import stat
import types
from collections.abc import Iterator
from typing import Any

# pyfakefs replaces the name `os`, and functions imported from it, in every module.
real: Any = types.SimpleNamespace(**vars(os))
paths: Any = types.SimpleNamespace(**vars(os.path))

BLOCK = 2**20
_BINARY = getattr(os, "O_BINARY", 0)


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
