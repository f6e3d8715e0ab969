"""The connections of database drivers, which native code makes with no audit event.

Every driver declares its DB-API level, and has a function `connect`. A connection is judged when
that or the constructor of its class returns, before any statement can be sent.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

from .. import events
from .patching import replace_everywhere
from .servers import connections

CONNECTED = "pytest_minimize.connected"  # an event, with the server
_MAKING = ("create_test_db", "destroy_test_db", "clone_test_db")
_NAMES = ("dbname", "database", "db")

_thread = threading.local()
_wrapped: set[str] = set()
_connection_classes: set[type] = set()
_test_databases: set[str] = set()


def install() -> None:
    """Wraps the drivers that are imported now, and each later one as its import ends."""
    if not _wrapped:
        _wrapped.add(__name__)
        lock = vars(importlib._bootstrap)["_ModuleLockManager"]
        end_import = lock.__exit__

        def after_import(self: Any, *given: Any) -> Any:
            _wrap(self._name)
            _wrap_subclasses()
            return end_import(self, *given)

        lock.__exit__ = after_import
        for name in list(sys.modules):
            _wrap(name)
        _wrap_subclasses()


def frames_of_django() -> list[types.FrameType]:
    """Returns the running frames of Django's database backends."""
    frames = traceback.walk_stack(sys._getframe()) if "django.db" in sys.modules else ()
    return [
        f for f, _ in frames if str(f.f_globals.get("__name__")).startswith("django.db.backends")
    ]


def is_to_a_test_database() -> bool:
    """Returns whether the connection that is being made is to one of Django's test databases."""
    inside = frames_of_django()
    for frame in (f for f in inside if f.f_code.co_name in _MAKING):
        made = frame.f_locals.get("test_database_name")
        if not any(each.f_code.co_name == "connect" for each in inside):
            return False  # a migration has reached some other server
        if frame.f_code.co_name == "create_test_db" and made not in _test_databases:
            if made == frame.f_locals["self"].connection.settings_dict["NAME"]:
                return False  # the settings give the real database as the one for tests
            _test_databases.add(str(made))
        return True
    return getattr(_thread, "database", None) in _test_databases


def _wrap(name: str) -> None:
    module = sys.modules.get(name)
    members = vars(module) if type(module) is types.ModuleType else {}
    if "apilevel" not in members or name in _wrapped or "sqlite" in name:
        return
    if getattr(members.get("__spec__"), "_initializing", False):
        return
    _wrapped.add(name)
    with events.unheard:
        connect = members.get("connect")
        if inspect.isroutine(connect) and not hasattr(connect, "function"):
            replace_everywhere({connect: _connect})
        for kind in {each for each in members.values() if isinstance(each, type)}:
            if isinstance(method := vars(kind).get("connect"), classmethod):
                setattr(kind, "connect", classmethod(_judging(method.__func__)))  # noqa: B010
        inside = (m for n, m in list(sys.modules.items()) if n.partition(".")[0] == name)
        values = (each for m in inside for each in list(getattr(m, "__dict__", {}).values()))
        for kind in (each for each in values if type(each) is type):
            if type(vars(kind).get("commit")) is types.MethodDescriptorType:
                _connection_classes.add(kind)


def _wrap_subclasses() -> None:
    """Wraps the constructors below each native class of connections, which itself is fixed."""
    for known in list(_connection_classes):
        for kind in set[Any](known.__subclasses__()) - _connection_classes:
            _connection_classes.add(kind)
            with contextlib.suppress(TypeError):
                kind.__init__ = _judging(kind.__init__)


def _judging(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    async def connect_later(*given: Any, **options: Any) -> Any:
        with _connecting(options):
            return await function(*given, **options)

    @functools.wraps(function)
    def connect(*given: Any, **options: Any) -> Any:
        return _connect(function, *given, **options)

    return connect_later if inspect.iscoroutinefunction(function) else connect


def _connect(call: Any, /, *given: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    connection = None
    try:
        with _connecting(options):
            connection = call(*given, **options)
    except BaseException:
        with contextlib.suppress(Exception):
            connection and connection.close()
        raise
    return connection


@contextlib.contextmanager
def _connecting(options: dict[str, Any]) -> Iterator[None]:
    __tracebackhide__ = True
    before, outer = connections().items(), getattr(_thread, "database", None)
    _thread.database = next((options[name] for name in _NAMES if name in options), outer)
    try:
        yield
        for _, server in connections().items() - before:
            events.announce(CONNECTED, (server,))
    finally:
        _thread.database = outer
