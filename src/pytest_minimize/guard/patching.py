"""Replacing functions: one attribute for a while, or in every module for a process's life."""

from __future__ import annotations

import contextlib
import functools
import glob
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .. import events

Way = Callable[..., Any]  # it gets the real function, and then that function's arguments


class Wrapper:
    """Stands in for a native function. Like that, it does not bind as a method."""

    def __init__(self, function: Any, way: Way) -> None:
        functools.update_wrapper(self, function)
        self.function, self._way = function, way

    def __call__(self, /, *given: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if events.unheard.thread.depth:
            return self.function(*given, **options)
        return self._way(self.function, *given, **options)

    def __eq__(self, other: object) -> bool:  # as os.supports_dir_fd is asked
        return bool(self.function == other)

    def __hash__(self) -> int:
        return hash(self.function)

    def __repr__(self) -> str:
        return repr(self.function)

    def __reduce__(self) -> str:
        return str(self.function.__name__)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # pyfakefs and mock go by the kind of a function
        return type(self.function)


def wrapped_by(frame: types.FrameType) -> Any:
    """Returns the native function that this frame stands in for, or else None."""
    if frame.f_code is Wrapper.__call__.__code__:
        if type(function := frame.f_locals["self"].function) is types.BuiltinFunctionType:
            return function
    return None


@contextlib.contextmanager
def swapped(owner: object, name: str, value: object) -> Iterator[None]:
    """Gives an attribute that value meanwhile."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def replace_everywhere(ways: Mapping[Any, Way]) -> None:
    wrappers = {id(function): Wrapper(function, way) for function, way in ways.items()}
    for owner in _owners():
        for name, value in list(vars(owner).items()):
            is_static = type(value) is staticmethod
            if wrapper := wrappers.get(id(value.__func__ if is_static else value)):
                setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)
    closer = getattr(sys.modules.get("tempfile"), "_TemporaryFileCloser", object)
    for method in vars(closer).values():
        if defaults := getattr(method, "__defaults__", None):
            method.__defaults__ = tuple(wrappers.get(id(each), each) for each in defaults)


def _owners() -> Iterator[Any]:
    """Yields all modules, and the objects in which the standard library keeps such a function."""
    yield from (each for each in list(sys.modules.values()) if type(each) is types.ModuleType)
    yield from (each for each in vars(glob).values() if isinstance(each, type))
    handlers = getattr(sys.modules.get("logging"), "_handlerList", ())
    yield from filter(None, (reference() for reference in handlers))


def functions_named(names: Iterable[tuple[str, str]]) -> Iterator[tuple[Any, str]]:
    """Yields the owner and the name of each function that has been imported, by module and name."""
    for module, dotted in names:
        *classes, name = dotted.split(".")
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            owner = functools.reduce(getattr, classes, sys.modules[module])
            function = vars(owner)[name]
            if type(function) is types.FunctionType or (callable(function) and not classes):
                yield owner, name
