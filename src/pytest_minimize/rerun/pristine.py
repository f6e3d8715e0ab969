"""The search runs where the tests ran, so a patch that one of them leaked would reach it too."""

from __future__ import annotations

import contextlib
import os
import pathlib
import socket
import subprocess
import sys
from collections.abc import Iterator

_MODULES = (
    *("builtins", "io", "json", "os", "os.path", "pickle", "select", "shutil", "signal"),
    *("socket", "subprocess", "tempfile", "threading", "time"),
)


class Pristine:
    """The parts of the standard library that we rely on, as they are now."""

    def __init__(self) -> None:
        modules = filter(None, map(sys.modules.get, _MODULES))
        self._members = [
            (owner, name, member)
            for owner in (*modules, pathlib.Path, socket.socket, subprocess.Popen)
            for name, member in vars(owner).items()
            if callable(member)
        ]
        self._folder = os.getcwd()

    @property
    def is_patched(self) -> bool:
        return any(vars(owner).get(name, old) is not old for owner, name, old in self._members)

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for owner, name, member in self._members:
                if (left := vars(owner).get(name, member)) is not member:
                    setattr(owner, name, member)
                    stack.callback(setattr, owner, name, left)
            with contextlib.suppress(OSError):  # pytest goes back there too, when it finishes
                os.chdir(self._folder)
            yield
