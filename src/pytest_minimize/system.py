"""The calls that differ between platforms. Each is looked up when it is needed.

A new pytest loads it with the guard, before pytest itself, hence: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438


def fork_is_safe() -> bool:
    """Returns False also on macOS, where system libraries may crash in a forked process."""
    return hasattr(os, "fork") and sys.platform != "darwin"


def alarm_signal() -> signal.Signals:
    """Returns a signal other than SIGALRM, which belongs to the tests and to pytest-timeout."""
    return getattr(signal, "SIGVTALRM", signal.SIGTERM)


def can_ring_others() -> bool:
    return hasattr(signal, "SIGVTALRM")


def ring(pid: int) -> None:
    if can_ring_others():
        with contextlib.suppress(OSError):
            os.kill(pid, alarm_signal())


def ring_main_thread() -> bool:
    """Sends a real signal if it can, which unlike a simulated one ends a sleep or a wait."""
    thread = threading.main_thread().ident
    if thread is None or not hasattr(signal, "pthread_kill"):
        return False
    signal.pthread_kill(thread, alarm_signal())
    return True


def ring_after_computing(seconds: float) -> None:
    """Sets a timer that rings even while C code holds the GIL, which a thread cannot do."""
    if hasattr(signal, "setitimer") and can_ring_others():
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)


def shorten_the_timer(seconds: float) -> None:
    """Brings a pending SIGALRM, such as pytest-timeout's, forward to at most these seconds."""
    if hasattr(signal, "setitimer") and signal.getitimer(signal.ITIMER_REAL)[0] > seconds:
        signal.setitimer(signal.ITIMER_REAL, seconds)


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def is_own_process(pid: int) -> bool:
    """Returns whether it is a child of this process, or a member of the group that this leads."""
    with contextlib.suppress(OSError, AttributeError):
        if os.getpgid(pid) == os.getpid():
            return True
    with contextlib.suppress(OSError, AttributeError):
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def own_pids() -> list[int]:
    """Returns this process's id, and that of its launcher in a virtual environment on Windows."""
    has_launcher = sys.platform == "win32" and sys.prefix != sys.base_prefix
    return [os.getpid(), os.getppid()] if has_launcher else [os.getpid()]


def resident_bytes(pid: int) -> int:
    """Returns the memory that a process holds, or 0 where that cannot be measured."""
    import psutil  # another Python, which may lack it, loads this module too

    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


# coverage can replace os._exit with a function that first writes a data file.
exit_at_once: Callable[[int], NoReturn] = sys.modules[os.name]._exit


def open_descriptors() -> list[int]:
    try:
        return [int(name) for name in os.listdir("/dev/fd")]
    except OSError:
        return [1, 2]


def path_of_descriptor(descriptor: int) -> str | None:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/self/fd/{descriptor}")
    with contextlib.suppress(OSError, ImportError, AttributeError):
        import fcntl

        found = fcntl.fcntl(descriptor, getattr(fcntl, "F_GETPATH"), bytes(1024))  # noqa: B009
        return os.fsdecode(found.rstrip(b"\0"))
    return None


def call_linux(number: int, *words: int | bytes) -> int:
    """Makes a system call that Python has no function for. A failure gives a negative number."""
    import ctypes

    given = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *words))
    return int(ctypes.CDLL(None).syscall(*given))


@contextlib.contextmanager
def borrowed(pid: int, descriptor: int) -> Iterator[list[int]]:
    """Yields a copy of a child's descriptor, or none unless this is a Linux that allows it."""
    copy = -1
    if sys.platform == "linux" and (process := call_linux(_PIDFD_OPEN, pid, 0)) >= 0:
        copy = call_linux(_PIDFD_GETFD, process, descriptor, 0)
        os.close(process)
    try:
        yield [copy] if copy >= 0 else []
    finally:
        if copy >= 0:
            os.close(copy)


def disable_core_dumps() -> None:
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def describe_exit(code: int | None) -> str:
    if code is None:
        return "its process vanished"
    if code >= 0:
        return f"its process exited with code {code}"
    with contextlib.suppress(ValueError):
        return f"its process died of {signal.Signals(-code).name}"
    return f"its process died of signal {-code}"


def flags_of(descriptor: int) -> int:
    """Returns the flags that it was opened with. Raises OSError where they cannot be asked."""
    if sys.platform == "win32":
        raise OSError("not on Windows")
    import fcntl

    return fcntl.fcntl(descriptor, fcntl.F_GETFL)


def signal_on_input(descriptor: int) -> None:
    """Has SIGIO sent to this process as soon as there is something to read."""
    import fcntl

    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, flags_of(descriptor) | os.O_ASYNC)


def try_to_lock(descriptor: int) -> bool:
    """Returns whether it got the lock, which lasts until the file is closed or its process dies."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def lock(descriptor: int) -> Iterator[None]:
    """Waits for the lock, and gives it up even if a fork has taken the descriptor along."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
        yield  # closing the descriptor ends it
        return
    import fcntl

    fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
