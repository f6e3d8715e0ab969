"""Sending Python's file functions to private copies.

Two things can be in effect. `Substitutes` put a candidate's data files in the place of the real
ones. `Files` take every change to a path to the rerun's overlay. The listeners of audit events hear
of each call with the path that the test knows.
"""

from __future__ import annotations

import contextlib
import functools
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
from .patching import replace_everywhere

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
PATH_TYPES = (str, bytes, os.PathLike)


class Claims(Protocol):
    overlay: Overlay

    def claim(self, path: str, use: Use, *, is_needed: bool) -> list[str]:
        """Returns the paths that it has newly claimed. `is_needed` says that a copy moves there."""

    def note_listing(self, folder: str) -> None: ...

    def handed_over(self, value: Any) -> Any:
        """Returns what a native library is to get in the place of one of its arguments."""


class Substitutes(Protocol):
    def path_for(self, path: Any, *, is_read: bool = True) -> Any: ...

    def shows(self, path: Any) -> bool: ...


class _Announcing(threading.local):
    is_announcing = False


_files: list[Claims | None] = [None]
_substitutes: list[Substitutes | None] = [None]
_thread = _Announcing()
_installed: list[bool] = []


@contextlib.contextmanager
def writing_to(files: Claims | None) -> Iterator[None]:
    """Sends changes to these files meanwhile, or with None to the real ones. The latest wins."""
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


def files_in_effect() -> Claims | None:
    return _files[-1]


def substitutes_in_effect() -> Substitutes | None:
    return _substitutes[-1]


def is_redirected() -> bool:
    """Returns whether the event that is being heard belongs to a call that goes to a copy."""
    return _thread.is_announcing


def install() -> None:
    """Wraps the file functions in every module. A template does this slow work for its forks."""
    if not _installed:
        from .file_calls import ways

        _installed.append(True)
        with events.unheard:
            replace_everywhere(ways())


def hand_copies_to(owner: Any, name: str) -> None:
    """Wraps a library's function that opens paths out of our sight, so that it gets the copies."""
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
    value = substituted(value)
    return files.handed_over(value) if (files := _files[-1]) else value


def substituted(path: Any, *, is_read: bool = True) -> Any:
    if substitutes := _substitutes[-1]:
        with events.unheard:
            return substitutes.path_for(path, is_read=is_read)
    return path


@contextlib.contextmanager
def announcing() -> Iterator[None]:
    before, _thread.is_announcing = _thread.is_announcing, True
    try:
        yield
    finally:
        _thread.is_announcing = before


def announce(event: str, *arguments: Any) -> None:
    with announcing():
        events.announce(event, arguments)


def resolved(path: Any, folder: int | None, *, follow: bool) -> tuple[str, bool] | None:
    """Returns what `Overlay.resolve` does, or None for what is no path, or with no overlay."""
    if not (files := _files[-1]) or not isinstance(path, PATH_TYPES):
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


def copy_to_read(path: Any, folder: int | None = None, *, follow: bool = True) -> str | None:
    """Returns where the rerun finds a path, or None if that is where it always is."""
    files = _files[-1]
    if files and files.overlay.is_shared:
        with events.unheard:
            files.overlay.catch_up()
    if not (files and files.overlay.claims):
        return None
    found = resolved(path, folder, follow=follow)
    return files.overlay.locate(found[0]) if found and found[1] else None


def quietly(call: Callable[[], Any], *names: Any) -> Any:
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


def change(call: Callable[..., Any], places: Sequence[tuple[Any, str, Use | None]]) -> Any:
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
        return quietly(lambda: call(*located), *(given for given, _, _ in places))
    except BaseException:
        with events.unheard:
            for path in new:
                overlay.give_up(path)
        raise


def kind_of(path: str) -> int | None:
    assert _files[-1]
    found = disk.status(_files[-1].overlay.locate(path))
    return found and stat.S_IFMT(found.st_mode)
