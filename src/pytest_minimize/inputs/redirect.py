"""Sending what Python reads from a data file to a private copy. The original is never touched."""

from __future__ import annotations

import contextlib
import functools
import glob
import inspect
import io
import os
import pathlib
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..observe.reads import Reader, database_path, place_in

_thread = threading.local()
_active: list[Redirection] = []


class Copy(NamedTuple):
    input: str
    path: Path | None  # None if the candidate has no such file


class Redirection:
    def __init__(
        self,
        root: Path,
        copies: Mapping[str, Copy],
        nowhere: Path,
        on_use: Callable[[str, bool], None],
    ) -> None:
        """`copies` go by their place below `root`. `on_use` gets an input, and if it is read."""
        self._root, self._copies, self._nowhere, self._on_use = root, copies, nowhere, on_use
        self._names = {place.rpartition("/")[2] for place in copies}

    @contextlib.contextmanager
    def in_effect(self, readers: Iterable[Reader]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for owner, name, function in _holders(len(sys.modules)):
                if vars(owner).get(name) is function:
                    stack.enter_context(_replaced(owner, name, _Redirected(getattr(owner, name))))
            for owner, name in _resolved(readers):
                stack.enter_context(_replaced(owner, name, _handing_copies(vars(owner)[name])))
            _active.append(self)
            stack.callback(_active.remove, self)
            yield

    def path_for(self, path: Any, *, is_read: bool = True) -> Any:
        if (copy := self._copy_of(path)) is None:
            return path
        self._on_use(copy.input, is_read)
        new = copy.path or self._nowhere / os.path.basename(os.fsdecode(path))
        if isinstance(path, Path):
            return new
        return os.fsencode(new) if isinstance(path, bytes) else str(new)

    def shows(self, path: Any) -> bool:
        """In a listing of its folder."""
        if (copy := self._copy_of(path)) is not None:
            self._on_use(copy.input, True)
        return copy is None or copy.path is not None

    def _copy_of(self, path: Any) -> Copy | None:
        if not issubclass(type(path), str | bytes | pathlib.PurePath | os.DirEntry):
            return None
        name = os.path.basename(os.fsdecode(path))
        if name not in self._names or getattr(_thread, "is_looking", False):
            return None
        _thread.is_looking = True
        try:
            return self._copies.get(place_in(self._root, path) or "")
        except (OSError, ValueError):
            return None
        finally:
            _thread.is_looking = False


def _open(redirection: Redirection, call: Any, file: Any, *given: Any, **options: Any) -> Any:
    copy, mode = redirection.path_for(file), given[0] if given else options.get("mode", "r")
    if copy is file or set(str(mode)) - set("rbt") or len(given) > 5 or "opener" in options:
        return call(copy, *given, **options)
    # The file keeps its name, from which the code may find its neighbours.
    return call(file, *given, **options, opener=lambda _, flags: os.open(copy, flags))


def _look_at(redirection: Redirection, call: Any, path: Any, *given: Any, **options: Any) -> Any:
    is_relative = options.get("dir_fd") is not None
    return call(
        path if is_relative else redirection.path_for(path, is_read=False), *given, **options
    )


def _connect(
    redirection: Redirection, call: Any, database: Any, *given: Any, **options: Any
) -> Any:
    path = database_path(database)
    if (copy := redirection.path_for(path)) is not path and path is not database:
        copy = f"{Path(copy).as_uri()}?{database.partition('?')[2]}"
    return call(database if copy is path else copy, *given, **options)


def _list(redirection: Redirection, call: Any, path: Any = ".") -> Any:
    names = call(path)
    if path is None or isinstance(path, int):
        return names
    return [name for name in names if redirection.shows(os.path.join(path, name))]


class _Entries:
    """What os.scandir gives."""

    def __init__(self, redirection: Redirection, call: Any, path: Any = ".") -> None:
        entries = call(path)
        self.close = entries.close
        self._shown = entries if isinstance(path, int) else filter(redirection.shows, entries)

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> Any:
        return next(self._shown)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_WAYS: dict[Any, Callable[..., Any]] = {
    io.open: _open,
    os.listdir: _list,
    os.scandir: _Entries,
    **dict.fromkeys((os.stat, os.lstat, os.access, os.path.exists, os.path.isfile), _look_at),
}


class _Redirected:
    """Like a native function, it does not bind as a method. It may outlive its redirection."""

    def __init__(self, function: Any) -> None:
        functools.update_wrapper(self, function)
        self._function = function

    def __call__(self, *given: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if not _active or not given or _is_ours(sys._getframe(1).f_globals):
            return self._function(*given, **options)
        return _WAYS[self._function](_active[-1], self._function, *given, **options)

    def __eq__(self, other: object) -> bool:  # as os.supports_dir_fd is asked
        return bool(self._function == other)

    def __hash__(self) -> int:
        return hash(self._function)


def _is_ours(namespace: Mapping[str, Any]) -> bool:
    return str(namespace.get("__name__")).startswith("pytest_minimize.guard")


@functools.lru_cache(1)
def _holders(modules: int) -> list[tuple[Any, str, Any]]:
    """Wherever one of these functions has been imported to, while there are so many modules."""
    if sqlite := sys.modules.get("_sqlite3"):
        _WAYS[sqlite.connect] = _connect
    wanted = set(map(id, _WAYS))
    owners = [each for each in list(sys.modules.values()) if type(each) is type(sys)]
    owners = [each for each in owners if not each.__name__.startswith("pytest_minimize")]
    found: list[tuple[Any, str, Any]] = [
        (owner, name, value)
        for owner in owners
        for name, value in list(vars(owner).items())
        if id(value) in wanted and owner.__name__ not in ("posix", "nt", "_io")
    ]
    for kind in (each for each in vars(glob).values() if isinstance(each, type)):
        static = (pair for pair in vars(kind).items() if isinstance(pair[1], staticmethod))
        found += ((kind, name, each) for name, each in static if id(each.__func__) in wanted)
    return found


def _resolved(readers: Iterable[Reader]) -> Collection[tuple[Any, str]]:
    found = {}
    for module, dotted in readers:
        *classes, name = dotted.split(".")
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            owner = functools.reduce(getattr, classes, sys.modules[module])
            if inspect.isfunction(vars(owner)[name]) or (
                callable(vars(owner)[name]) and not classes
            ):
                found[owner, name] = True
    return found


def _handing_copies(function: Any) -> Any:
    def swapped(value: Any) -> Any:
        if type(value) in (list, tuple) and any(_active[-1].path_for(v) is not v for v in value):
            return type(value)(map(_active[-1].path_for, value))
        return _active[-1].path_for(value)

    @functools.wraps(function)
    def reader(*given: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if not _active:
            return function(*given, **options)
        return function(*map(swapped, given), **{k: swapped(v) for k, v in options.items()})

    return reader


@contextlib.contextmanager
def _replaced(owner: Any, name: str, new: Any) -> Iterator[None]:
    own = vars(owner)[name]
    setattr(owner, name, new)
    try:
        yield
    finally:
        if vars(owner).get(name) is new:  # or a patch of the test's has come on top
            setattr(owner, name, own)
