"""Sending Python's file functions to private copies.

Two things can be in effect. `Substitutes` put a candidate's data files in the place of the real
ones. `Files` take every change to a path to the rerun's overlay. The listeners of audit events hear
of each call with the path that the test knows.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import importlib
import io
import os
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import parse_qs, unquote, urlsplit

from .. import events, system
from . import disk
from .disk import paths, real
from .overlay import Overlay, Use
from .patching import Way, replace_everywhere

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_PATH_TYPES = (str, bytes, os.PathLike)


class Files(Protocol):
    overlay: Overlay

    def claim(self, path: str, use: Use, *, is_needed: bool) -> list[str]:
        """Returns the paths that it has newly claimed. `is_needed` says that a copy moves there."""

    def note_listing(self, folder: str) -> None: ...

    def handed_over(self, value: Any) -> Any:
        """Returns what a native library is to get in the place of one of its arguments."""


class Substitutes(Protocol):
    def path_for(self, path: Any, *, is_read: bool = True) -> Any: ...

    def shows(self, path: Any) -> bool: ...


class _Thread(threading.local):
    is_announcing = False


_files: list[Files | None] = [None]
_substitutes: list[Substitutes | None] = [None]
_thread = _Thread()
_installed: list[bool] = []


@contextlib.contextmanager
def writing_to(files: Files | None) -> Iterator[None]:
    """Only the latest is in effect. With None, the real files are written."""
    install()
    _files.append(files)
    try:
        yield
    finally:
        del _files[len(_files) - 1 - _files[::-1].index(files)]


@contextlib.contextmanager
def reading_from(substitutes: Substitutes) -> Iterator[None]:
    install()
    _substitutes.append(substitutes)
    try:
        yield
    finally:
        _substitutes.remove(substitutes)


def files_in_effect() -> Files | None:
    return _files[-1]


def is_redirected() -> bool:
    """Whether the event that is being heard belongs to a call that goes to a copy."""
    return _thread.is_announcing


def install() -> None:
    """It looks through every module, so a fork server does it once for all its runners."""
    if not _installed:
        _installed.append(True)
        with events.unheard:
            replace_everywhere(_ways())


def hand_copies_to(owner: Any, name: str) -> None:
    """For a function of a library that opens its paths out of our sight."""
    function = vars(owner)[name]

    def swapped(value: Any) -> Any:
        if type(value) in (list, tuple) and any(_for_native_code(v) is not v for v in value):
            return type(value)(map(_for_native_code, value))
        return _for_native_code(value)

    @functools.wraps(function)
    def reader(*given: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return function(*map(swapped, given), **{k: swapped(v) for k, v in options.items()})

    if getattr(function, "__code__", None) is not getattr(reader, "__code__"):  # noqa: B009
        setattr(owner, name, reader)


def like(model: Any, path: str) -> Any:
    """Returns the path in the type that its caller has used."""
    if isinstance(model, Path):
        return Path(path)
    return real.fsencode(path) if isinstance(real.fspath(model), bytes) else path


def database_file(name: Any) -> tuple[str, bool] | None:
    """Returns the path behind SQLite's name for a database, and whether it is only read."""
    name, mode = real.fsdecode(name), ""
    if name.startswith("file:"):
        address = urlsplit(name)
        name, mode = unquote(address.path), parse_qs(address.query).get("mode", [""])[0]
        if paths.splitdrive(name[1:])[0]:  # as in file:///C:/data.db
            name = name.removeprefix("/")
    return None if name in ("", ":memory:") or mode == "memory" else (name, mode == "ro")


def _for_native_code(value: Any) -> Any:
    value = _substituted(value)
    return files.handed_over(value) if (files := _files[-1]) else value


def _substituted(path: Any, *, is_read: bool = True) -> Any:
    if substitutes := _substitutes[-1]:
        with events.unheard:
            return substitutes.path_for(path, is_read=is_read)
    return path


@contextlib.contextmanager
def _announcing() -> Iterator[None]:
    before, _thread.is_announcing = _thread.is_announcing, True
    try:
        yield
    finally:
        _thread.is_announcing = before


def _announce(event: str, *arguments: Any) -> None:
    with _announcing():
        events.announce(event, arguments)


def _resolved(path: Any, folder: int | None, *, follow: bool) -> tuple[str, bool] | None:
    """Returns what `Overlay.resolve` does, or None for what is no path, or with no overlay."""
    if not (files := _files[-1]) or not isinstance(path, _PATH_TYPES):
        return None
    if files.overlay.is_shared:
        with events.unheard:
            files.overlay.catch_up()
    if not (text := real.fsdecode(path)):
        return None
    with events.unheard:
        if not paths.isabs(text):
            start = real.getcwd() if folder is None else system.path_of_descriptor(folder)
            if start is None:
                return None
            text = paths.join(start, text)
        return files.overlay.resolve(text, follow=follow)


def _copy_to_read(path: Any, folder: int | None = None, *, follow: bool = True) -> str | None:
    """Returns where the rerun finds a path, or None if that is where it always is."""
    files = _files[-1]
    if not files or not (files.overlay.claims or files.overlay.is_shared):
        return None
    found = _resolved(path, folder, follow=follow)
    return files.overlay.locate(found[0]) if found and found[1] else None


def _quietly(call: Callable[[], Any], *names: Any) -> Any:
    """Makes the call, and lets an error name the paths that the test gave."""
    __tracebackhide__ = True
    try:
        with events.unheard:
            return call()
    except OSError as error:
        for field, name in zip(("filename", "filename2"), names, strict=False):
            if getattr(error, field) is not None:
                setattr(error, field, real.fspath(name))
        raise


def _change(call: Callable[..., Any], places: Sequence[tuple[Any, str, Use | None]]) -> Any:
    """Makes a call on copies. Each place has its path as given and as resolved, and its use."""
    __tracebackhide__ = True
    files, new = _files[-1], list[str]()
    assert files
    overlay = files.overlay
    try:
        with events.unheard:
            for number, (_, path, use) in enumerate(places):
                is_needed = bool(number and overlay.claim_of(places[0][1]))
                new += files.claim(path, use, is_needed=is_needed) if use else ()
        located = (overlay.locate(path) for _, path, _ in places)
        return _quietly(lambda: call(*located), *(given for given, _, _ in places))
    except BaseException:
        with events.unheard:
            for path in new:
                overlay.give_up(path)
        raise


def _kind_of(path: str) -> int | None:
    assert _files[-1]
    found = disk.status(_files[-1].overlay.locate(path))
    return found and stat.S_IFMT(found.st_mode)


def _open(call: Any, /, file: Any, mode: Any = "r", *given: Any, **options: Any) -> Any:
    """The file keeps its name, from which the code may find its neighbours."""
    __tracebackhide__ = True
    is_read = isinstance(mode, str) and not mode.strip("rbt")
    path = _substituted(file)
    if is_read and path is file and not _copy_to_read(file):
        return call(file, mode, *given, **options)
    if path is file and not _files[-1]:
        return call(file, mode, *given, **options)
    with _announcing():
        if len(given) > 5 or options.get("opener") or not isinstance(file, _PATH_TYPES):
            return call(path, mode, *given, **options)
        options["opener"] = lambda _, flags: _open_copy(real.open, path, flags, 0o666, None)
        return call(file, mode, *given, **options)


def _open_descriptor(
    call: Any, /, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
) -> Any:
    __tracebackhide__ = True
    found = _resolved(path, dir_fd, follow=False) if dir_fd is not None else None
    _announce("open", found[0] if found else path, None, flags)
    return _open_copy(call, path, flags, mode, dir_fd)


def _open_copy(call: Any, path: Any, flags: int, mode: int, folder: int | None) -> Any:
    __tracebackhide__ = True
    is_new = flags & os.O_CREAT and flags & os.O_EXCL
    follow = not (is_new or flags & getattr(os, "O_NOFOLLOW", 0))
    if not (flags & WRITING and (found := _resolved(path, folder, follow=follow))):
        copy = _copy_to_read(path, folder, follow=follow)
        return _quietly(lambda: call(copy or path, flags, mode, dir_fd=folder), path)
    use: Use | None = Use.APPEND if flags & os.O_APPEND else Use.CHANGE
    use = Use.REPLACE if flags & os.O_TRUNC else use
    if (kind := _kind_of(found[0])) and (is_new or kind != stat.S_IFREG):
        use = None  # it fails, or leads to a device or a pipe
    return _change(lambda copy: call(copy, flags, mode), [(path, found[0], use)])


def _looking(*, follow: bool) -> Way:
    def look(call: Any, /, path: Any, *given: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        folder = options.get("dir_fd")
        other = path if folder is not None else _substituted(path, is_read=False)
        copy = _copy_to_read(other, folder, follow=options.get("follow_symlinks", follow))
        if copy is None:
            return call(other, *given, **options)
        return _quietly(lambda: call(like(path, copy), *given, **options), path)

    return look


def _changing(event: str, use: Callable[[int | None], Use | None], *, follow: bool = False) -> Way:
    """`use` gets the kind of what is at the path. It returns None if the call is bound to fail."""

    def change(call: Any, /, path: Any, *given: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        folder, is_followed = options.get("dir_fd"), options.get("follow_symlinks", follow)
        if (found := _resolved(path, folder, follow=is_followed)) is None:
            return call(path, *given, **options)
        _announce(event, found[0], -1)
        if event == "os.rmdir" and _kind_of(found[0]) == stat.S_IFDIR and _names_in(path, found[0]):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), real.fspath(path))
        options.pop("dir_fd", None)
        place = path, found[0], use(_kind_of(found[0]))
        return _change(lambda copy: call(copy, *given, **options), [place])

    return change


def _if_missing(kind: int | None) -> Use | None:
    return None if kind else Use.REPLACE


def _if_there(kind: int | None) -> Use | None:
    return Use.CHANGE if kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) else None


def _moving(event: str) -> Way:
    def move(call: Any, /, src: Any, dst: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        source = _resolved(src, options.get("src_dir_fd"), follow=False)
        target = _resolved(dst, options.get("dst_dir_fd"), follow=False)
        if not (source and target):
            return call(src, dst, **options)
        _announce(event, source[0], target[0], -1, -1)
        rest = {name: each for name, each in options.items() if not name.endswith("dir_fd")}
        is_same_or_folder = source[0] == target[0] or _kind_of(target[0]) == stat.S_IFDIR
        places = [
            (src, source[0], Use.CHANGE),
            (dst, target[0], Use.CHANGE if is_same_or_folder else Use.REPLACE),
        ]
        return _change(lambda *copies: call(*copies, **rest), places)

    return move


def _symlink(call: Any, /, src: Any, dst: Any, *given: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    return _changing("os.mkdir", _if_missing)(functools.partial(call, src), dst, *given, **options)


def _copy_on_windows(call: Any, /, source: Any, target: Any, *given: Any) -> Any:
    change = _changing("os.truncate", lambda kind: Use.REPLACE, follow=True)
    return change(functools.partial(call, _copy_to_read(source) or source), target, *given)


def _enter(call: Any, /, path: Any) -> Any:
    __tracebackhide__ = True
    if not (files := _files[-1]) or (copy := _copy_to_read(path)) is None:
        return call(path)
    _announce("os.chdir", files.overlay.public(copy))
    return _quietly(lambda: call(copy), path)


def _working_folder(call: Any, /) -> Any:
    folder = call()
    files = _files[-1]
    return like(folder, files.overlay.public(real.fsdecode(folder))) if files else folder


def _names_in(given: Any, folder: str) -> list[str]:
    files = _files[-1]
    assert files
    names: list[str] = _quietly(lambda: files.overlay.names_in(folder), given)
    return names


def _listed(path: Any) -> str | None:
    """Returns the folder that is about to be listed, if the overlay has a say in its names."""
    is_open = isinstance(path, int)
    found = _resolved(
        "." if is_open or path is None else path, path if is_open else None, follow=True
    )
    if not (found and (files := _files[-1])):
        return None
    files.note_listing(folder := found[0])
    claimed = (paths.dirname(each) == folder for each in list(files.overlay.claims))
    return folder if found[1] or any(claimed) else None


def _is_shown(path: Any, name: Any) -> bool:
    if not (substitutes := _substitutes[-1]) or not isinstance(path, _PATH_TYPES):
        return True
    with events.unheard:
        return substitutes.shows(paths.join(path, name))


def _list(call: Any, /, path: Any = None) -> Any:
    __tracebackhide__ = True
    if (folder := _listed(path)) is None:
        names = call(path)
    else:
        _announce("os.listdir", path)
        names = _names_in(folder if isinstance(path, int | None) else path, folder)
        names = list(map(real.fsencode, names)) if isinstance(path, bytes) else names
    return [name for name in names if _is_shown(path, name)]


def _scan(call: Any, /, path: Any = None) -> Any:
    __tracebackhide__ = True
    if (folder := _listed(path)) is None:
        entries = call(path)
        if not _substitutes[-1]:
            return entries
        with entries:
            return _Entries([each for each in entries if _is_shown(path, each.name)])
    start = "" if isinstance(path, int) else "." if path is None else real.fspath(path)
    return _Entries([_Entry(start, folder, name) for name in _list(real.listdir, path)])


class _Entries(contextlib.AbstractContextManager[Any]):
    """What os.scandir gives."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> _Entries:
        return self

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
        return _looking(follow=follow_symlinks)(
            real.lstat if not follow_symlinks else real.stat, self._whole
        )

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


def _connect(call: Any, /, database: Any, *given: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    if not isinstance(database, _PATH_TYPES) or (file := database_file(database)) is None:
        return call(database, *given, **options)

    def connect(path: str) -> Any:
        name = real.fsdecode(database)
        address = f"{Path(path).absolute().as_uri()}?{name.partition('?')[2]}"
        return call(address if name.startswith("file:") else path, *given, **options)

    path = _substituted(file[0])
    _announce("sqlite3.connect", database if path is file[0] else path)
    if found := _resolved(path, None, follow=True):
        is_file = _kind_of(found[0]) in (None, stat.S_IFREG)
        return _change(
            connect, [(path, found[0], Use.DATABASE if is_file and not file[1] else None)]
        )
    return _quietly(lambda: connect(path))


def _ways() -> dict[Any, Way]:
    def removal(*kinds: bool) -> Callable[[int | None], Use | None]:
        return lambda kind: Use.REPLACE if kind and (kind == stat.S_IFDIR) in kinds else None

    ways: dict[Any, dict[tuple[str, ...], Way]] = {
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
        ways[importlib.import_module("_sqlite3")] = {("connect",): _connect}
    with contextlib.suppress(ImportError):
        ways[importlib.import_module("_winapi")] = {("CopyFile2",): _copy_on_windows}
    found = (
        (getattr(module, name, None), way)
        for module, members in ways.items()
        for names, way in members.items()
        for name in names
    )
    return {function: way for function, way in found if type(function) is type(len)}
