"""Having Linux keep a process from changing files, which holds for native code and children too."""

from __future__ import annotations

import contextlib
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from ..paths import TEMP_PREFIX
from ..system import call_linux

# From linux/landlock.h and linux/prctl.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 38
_WRITE, _REMOVE, _MAKE, _MOVE, _TRUNCATE = 0x2, 0x30, 0x1180, 0x2000, 0x4000
_CHANGES = _WRITE | _REMOVE | _MAKE | _MOVE | _TRUNCATE


def keep_out_of_the_users_folders(temp: Path, root: Path) -> None:
    """Confines this thread, and all that it starts, for good. Before Linux 6.2 it does nothing.

    `temp` is one of our temporary folders, and `root` is the real project.
    """
    if sys.platform != "linux":
        return
    import ctypes

    if (ruleset := call_linux(_CREATE_RULESET, struct.pack("Q", _CHANGES), 8, 0)) < 0:
        return
    for folder in _free_folders(temp, root):
        with contextlib.suppress(OSError):
            handle = os.open(folder, os.O_PATH)
            call_linux(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", _CHANGES, handle), 0)
            os.close(handle)
    ctypes.CDLL(None).prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    call_linux(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _free_folders(temp: Path, root: Path) -> Iterator[Path | str]:
    """Yields the folders that hold nobody's work: devices, caches and temporary files."""
    yield from ("/dev", os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if root.resolve().is_relative_to(temp.parent):
        yield from temp.parent.glob(f"{TEMP_PREFIX}*")
    else:
        yield temp.parent
