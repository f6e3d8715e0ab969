"""What each of Python's file functions does while paths are redirected."""

from __future__ import annotations

import contextlib
import errno
import functools
import importlib
import io
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .. import events
from .attached import watching_attachments
from .disk import paths, real
from .overlay import Use
from .patching import Way
from .redirect import (
    PATH_TYPES,
    WRITING,
    announce,
    announcing,
    change,
    copy_to_read,
    database_file,
    files_in_effect,
    kind_of,
    like,
    quietly,
    resolved,
    substituted,
    substitutes_in_effect,
)


def _open(call: Any, /, file: Any, mode: Any = "r", *given: Any, **options: Any) -> Any:
    """Opens the copy under the real file's name, from which the code may find its neighbours."""
    __tracebackhide__ = True
    is_read = isinstance(mode, str) and not mode.strip("rbt")
    path = substituted(file)
    if is_read and path is file and not copy_to_read(file):
        return call(file, mode, *given, **options)
    if path is file and not files_in_effect():
        return call(file, mode, *given, **options)
    with announcing():
        if len(given) > 5 or options.get("opener") or not isinstance(file, PATH_TYPES):
            return call(path, mode, *given, **options)
        options["opener"] = lambda _, flags: _open_copy(real.open, path, flags, 0o666, None)
        return call(file, mode, *given, **options)


def _open_descriptor(
    call: Any, /, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
) -> Any:
    __tracebackhide__ = True
    found = resolved(path, dir_fd, follow=False) if dir_fd is not None else None
    announce("open", found[0] if found else path, None, flags)
    return _open_copy(call, path, flags, mode, dir_fd)


def _open_copy(call: Any, path: Any, flags: int, mode: int, folder: int | None) -> Any:
    __tracebackhide__ = True
    is_new = flags & os.O_CREAT and flags & os.O_EXCL
    follow = not (is_new or flags & getattr(os, "O_NOFOLLOW", 0))
    if not (flags & WRITING and (found := resolved(path, folder, follow=follow))):
        copy = copy_to_read(path, folder, follow=follow)
        return quietly(lambda: call(copy or path, flags, mode, dir_fd=folder), path)
    use: Use | None = Use.APPEND if flags & os.O_APPEND else Use.CHANGE
    use = Use.REPLACE if flags & os.O_TRUNC else use
    if (kind := kind_of(found[0])) and (is_new or kind != stat.S_IFREG):
        use = None  # it fails, or leads to a device or a pipe
    return change(lambda copy: call(copy, flags, mode), [(path, found[0], use)])


def _looking(*, follow: bool) -> Way:
    def look(call: Any, /, path: Any, *given: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        folder = options.get("dir_fd")
        other = path if folder is not None else substituted(path, is_read=False)
        copy = copy_to_read(other, folder, follow=options.get("follow_symlinks", follow))
        if copy is None:
            return call(other, *given, **options)
        return quietly(lambda: call(like(path, copy), *given, **options), path)

    return look


def _changing(event: str, use: Callable[[int | None], Use | None], *, follow: bool = False) -> Way:
    """Returns the way for a call that changes one path.

    `use` gets the kind of what is there, and returns None if the call is bound to fail.
    """

    def change_one(call: Any, /, path: Any, *given: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        folder, is_followed = options.get("dir_fd"), options.get("follow_symlinks", follow)
        if (found := resolved(path, folder, follow=is_followed)) is None:
            return call(path, *given, **options)
        announce(event, found[0], -1)
        if event == "os.rmdir" and kind_of(found[0]) == stat.S_IFDIR and _names_in(path, found[0]):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), real.fspath(path))
        options.pop("dir_fd", None)
        place = path, found[0], use(kind_of(found[0]))
        return change(lambda copy: call(copy, *given, **options), [place])

    return change_one


def _if_missing(kind: int | None) -> Use | None:
    return None if kind else Use.REPLACE


def _if_there(kind: int | None) -> Use | None:
    return Use.CHANGE if kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) else None


def _moving(event: str) -> Way:
    def move(call: Any, /, src: Any, dst: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        source = resolved(src, options.get("src_dir_fd"), follow=False)
        target = resolved(dst, options.get("dst_dir_fd"), follow=False)
        if not (source and target):
            return call(src, dst, **options)
        announce(event, source[0], target[0], -1, -1)
        rest = {name: each for name, each in options.items() if not name.endswith("dir_fd")}
        is_same_or_folder = source[0] == target[0] or kind_of(target[0]) == stat.S_IFDIR
        places = [
            (src, source[0], Use.CHANGE),
            (dst, target[0], Use.CHANGE if is_same_or_folder else Use.REPLACE),
        ]
        return change(lambda *copies: call(*copies, **rest), places)

    return move


def _symlink(call: Any, /, src: Any, dst: Any, *given: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    return _changing("os.mkdir", _if_missing)(functools.partial(call, src), dst, *given, **options)


def _copy_on_windows(call: Any, /, source: Any, target: Any, *given: Any) -> Any:
    write = _changing("os.truncate", lambda kind: Use.REPLACE, follow=True)
    return write(functools.partial(call, copy_to_read(source) or source), target, *given)


def _enter(call: Any, /, path: Any) -> Any:
    __tracebackhide__ = True
    if not (files := files_in_effect()) or (copy := copy_to_read(path)) is None:
        return call(path)
    announce("os.chdir", files.overlay.public(copy))
    return quietly(lambda: call(copy), path)


def _working_folder(call: Any, /) -> Any:
    folder = call()
    files = files_in_effect()
    return like(folder, files.overlay.public(real.fsdecode(folder))) if files else folder


def _names_in(given: Any, folder: str) -> list[str]:
    files = files_in_effect()
    assert files
    names: list[str] = quietly(lambda: files.overlay.names_in(folder), given)
    return names


def _listed(path: Any) -> str | None:
    """Returns the folder that is about to be listed, if the overlay has a say in its names."""
    files, is_open = files_in_effect(), isinstance(path, int)
    if files and not (files.overlay.claims or files.overlay.is_shared) and type(path) is str:
        if paths.isabs(path):  # following its links is slow, and can wait
            files.note_listing(path)
            return None
    name = "." if is_open or path is None else path
    found = resolved(name, path if is_open else None, follow=True)
    if not (found and files):
        return None
    files.note_listing(folder := found[0])
    claimed = (paths.dirname(each) == folder for each in list(files.overlay.claims))
    return folder if found[1] or any(claimed) else None


def _is_shown(path: Any, name: Any) -> bool:
    if not (substitutes := substitutes_in_effect()) or not isinstance(path, PATH_TYPES):
        return True
    with events.unheard:
        return substitutes.shows(paths.join(path, name))


def _list(call: Any, /, path: Any = None) -> Any:
    __tracebackhide__ = True
    if (folder := _listed(path)) is None:
        names = call(path)
    else:
        announce("os.listdir", path)
        names = _names_in(folder if isinstance(path, int | None) else path, folder)
        names = list(map(real.fsencode, names)) if isinstance(path, bytes) else names
    return [name for name in names if _is_shown(path, name)]


def _scan(call: Any, /, path: Any = None) -> Any:
    __tracebackhide__ = True
    if (folder := _listed(path)) is None:
        entries = call(path)
        if not substitutes_in_effect():
            return entries
        with entries:
            return _Entries([each for each in entries if _is_shown(path, each.name)])
    start = "" if isinstance(path, int) else "." if path is None else real.fspath(path)
    return _Entries([_Entry(start, folder, name) for name in _list(real.listdir, path)])


class _Entries(Iterator[Any], contextlib.AbstractContextManager[Any]):
    """Stands in for the iterator that os.scandir returns."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> Any:
        return next(self._entries)

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        pass


class _Entry:
    """Stands in for os.DirEntry, which cannot be made by hand."""

    def __init__(self, start: Any, folder: str, name: Any) -> None:
        self.name, self.path = name, paths.join(start, name)
        self._whole = paths.join(folder, real.fsdecode(name))

    def __fspath__(self) -> Any:
        return self.path

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.DirEntry

    def stat(self, *, follow_symlinks: bool = True) -> Any:
        call = real.stat if follow_symlinks else real.lstat
        return _looking(follow=follow_symlinks)(call, self._whole)

    def inode(self) -> Any:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_IFDIR, follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_IFREG, follow_symlinks)

    def is_symlink(self) -> bool:
        return self._is(stat.S_IFLNK, False)

    def is_junction(self) -> bool:
        return False

    def _is(self, kind: int, follow: bool) -> bool:
        with contextlib.suppress(OSError):
            return stat.S_IFMT(self.stat(follow_symlinks=follow).st_mode) == kind
        return False


def _connect(call: Any, /, *given: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    return watching_attachments(_open_database(call, *given, **options))


def _open_database(call: Any, /, database: Any, *given: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    if not isinstance(database, PATH_TYPES) or (file := database_file(database)) is None:
        return call(database, *given, **options)

    def connect(path: str) -> Any:
        name = real.fsdecode(database)
        address = f"{Path(path).absolute().as_uri()}?{name.partition('?')[2]}"
        return call(address if name.startswith("file:") else path, *given, **options)

    path = substituted(file[0])
    announce("sqlite3.connect", database if path is file[0] else path)
    if found := resolved(path, None, follow=True):
        is_file = kind_of(found[0]) in (None, stat.S_IFREG)
        use = Use.DATABASE if is_file and not file[1] else None
        return change(connect, [(path, found[0], use)])
    return quietly(lambda: connect(path))


def ways() -> dict[Any, Way]:
    """Returns what takes the place of each native function."""

    def removal(*kinds: bool) -> Callable[[int | None], Use | None]:
        return lambda kind: Use.REPLACE if kind and (kind == stat.S_IFDIR) in kinds else None

    table: dict[Any, dict[tuple[str, ...], Way]] = {
        io: {("open",): _open},
        os: {
            ("open",): _open_descriptor,
            ("stat", "access", "getxattr", "listxattr"): _looking(follow=True),
            ("lstat", "readlink"): _looking(follow=False),
            ("listdir",): _list,
            ("scandir",): _scan,
            ("chdir",): _enter,
            ("getcwd", "getcwdb"): _working_folder,
            ("mkdir", "mkfifo", "mknod"): _changing("os.mkdir", _if_missing),
            ("symlink",): _symlink,
            ("remove", "unlink"): _changing("os.remove", removal(False)),
            ("rmdir",): _changing("os.rmdir", removal(True)),
            ("rename", "replace"): _moving("os.rename"),
            ("link",): _moving("os.link"),
            ("truncate",): _changing("os.truncate", _if_there, follow=True),
            ("chmod", "chown", "utime", "chflags", "setxattr", "removexattr"): _changing(
                "os.chmod", _if_there, follow=True
            ),
            ("lchmod", "lchown", "lchflags"): _changing("os.chmod", _if_there),
        },
        # On Windows these are native. Elsewhere they call os.stat.
        os.path: {("exists", "lexists", "isfile", "isdir", "islink"): _looking(follow=True)},
    }
    with contextlib.suppress(ImportError):
        table[importlib.import_module("_sqlite3")] = {("connect",): _connect}
    with contextlib.suppress(ImportError):
        table[importlib.import_module("_winapi")] = {("CopyFile2",): _copy_on_windows}
    found = (
        (getattr(module, name, None), way)
        for module, members in table.items()
        for names, way in members.items()
        for name in names
    )
    return {function: way for function, way in found if type(function) is type(len)}
