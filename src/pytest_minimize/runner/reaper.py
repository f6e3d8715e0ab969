"""Runs one command, and cleans up after it however pytest ends, even by SIGKILL.

    python reaper.py TEMP COMMAND...

It prints the command's exit code. Once its stdin closes, it kills the command's process group and
removes TEMP. With no command, it only removes TEMP. It runs as a script, so it imports only the
standard library.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

OUTPUT = "output.txt"
_AFTER_A_CRASH = "PYTEST_MINIMIZE_FOLDERS"
_MOST_DESCRIPTORS = 65_536


def in_own_group() -> dict[str, Any]:
    """Returns arguments for Popen that keep a Ctrl-C in the terminal from reaching the child."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"process_group": 0}


def kill_group(leader: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
        with contextlib.suppress(OSError):  # if that failed, we would wait for it for ever
            os.kill(leader, signal.SIGTERM)
        return
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def remove_tree(root: str | os.PathLike[str]) -> None:
    shutil.rmtree(root, ignore_errors=True)
    if os.path.exists(root):  # a test made something read-only
        for folder, folders, files in os.walk(root):
            for name in folders + files * (sys.platform == "win32"):
                if not os.path.islink(path := os.path.join(folder, name)):
                    with contextlib.suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(root, ignore_errors=True)


def outlast_signals() -> dict[int, Any]:
    """Lets whoever cleans up survive a signal to all processes. Returns the earlier handlers."""
    numbers = (getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP"))
    return {number: signal.signal(number, lambda *_: None) for number in numbers if number}


def temporary_folders() -> list[str]:
    """Returns the folders that Python is to remove at exit, which a crash would prevent."""
    import tempfile  # the script starts faster without

    pending = filter(None, (each.peek() for each in list(vars(weakref.finalize)["_registry"])))
    return [each.name for each, *_ in pending if type(each) is tempfile.TemporaryDirectory]


@contextlib.contextmanager
def removing(temp: os.PathLike[str]) -> Iterator[None]:
    """Removes the folder at the end. If this process dies, other plugins' folders go with it."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, temp],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {_AFTER_A_CRASH: os.pathsep.join(temporary_folders())},
        **in_own_group(),
    ) as reaper:
        try:
            yield
        finally:
            reaper.communicate(b".")  # a process that a test forked may hold the pipe open
            remove_tree(temp)


def main(temp: str, *command: str) -> None:
    outlast_signals()
    if not command:
        others = "" if os.read(0, 1) else os.environ[_AFTER_A_CRASH]
        for folder in filter(None, (temp, *others.split(os.pathsep))):
            remove_tree(folder)
        return
    try:
        with open(os.path.join(temp, OUTPUT), "wb") as output:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                close_fds=sys.platform == "win32",  # a template is handed its socket
                **in_own_group(),
            )
    except BaseException:
        remove_tree(temp)
        raise
    pid = child.pid

    def report_exit() -> None:
        code = child.wait()
        kill_group(pid)
        with contextlib.suppress(OSError):
            os.write(1, b"%d\n" % code)

    try:
        if sys.platform != "win32":
            os.closerange(3, _MOST_DESCRIPTORS)  # our copy would keep that socket open
        reporter = threading.Thread(target=report_exit)
        reporter.start()
        os.read(0, 1)
        if reporter.is_alive():
            kill_group(pid)
        reporter.join()
    finally:
        remove_tree(temp)


if __name__ == "__main__":
    main(*sys.argv[1:])
