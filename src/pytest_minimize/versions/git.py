"""Calling git. It only ever reads, and never reaches the network."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

_TICK = 0.1
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",  # a partial clone would fetch what it lacks
    "GIT_ALLOW_PROTOCOL": "none",  # and so would one with a git before 2.45
    "GIT_LFS_SKIP_SMUDGE": "1",
    "GIT_LITERAL_PATHSPECS": "1",
}
_SETTINGS = ("core.splitIndex=false", "core.fsmonitor=false", f"core.hooksPath={os.devnull}")


class NoReference(Exception):
    """The message names the cause, in one line."""


class Git:
    def __init__(
        self, folder: Path, environment: Mapping[str, str], check: Callable[[], None]
    ) -> None:
        """`check` is called while git works, and raises to end it."""
        # git sets these for a hook, and they hold only in the folder in which that was started.
        dropped = () if "GIT_WORK_TREE" in environment else ("GIT_DIR", "GIT_INDEX_FILE")
        self._environment = {k: v for k, v in environment.items() if k not in dropped}
        self._folder, self._check = folder, check

    def __call__(self, *words: str, given: str = "", index: Path | None = None) -> str:
        variables = {**self._environment, **_VARIABLES}
        variables |= {"GIT_INDEX_FILE": str(index)} if index else {}
        command = ["git", *(word for each in _SETTINGS for word in ("-c", each)), *words]
        code, output, errors = run_program(command, self._folder, variables, self._check, given)
        if code:
            complaint = os.fsdecode(errors).strip().partition("\n")[0]
            raise NoReference(f"git says: {complaint.removeprefix('fatal: ')}")
        return os.fsdecode(output).removesuffix("\n")

    def or_nothing(self, *words: str) -> str:
        with contextlib.suppress(NoReference):
            return self(*words)
        return ""

    def fields(self, command: str, *words: str, index: Path | None = None) -> list[str]:
        return list(filter(None, self(command, "-z", *words, index=index).split("\0")))


def run_program(
    words: list[str],
    folder: Path,
    variables: Mapping[str, str],
    check: Callable[[], None],
    given: str = "",
) -> tuple[int, bytes, bytes]:
    """Returns its exit code, its output and its errors."""
    with tempfile.TemporaryFile() as stdin:
        stdin.write(os.fsencode(given))
        stdin.seek(0)
        try:
            pipes: Any = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen(words, cwd=folder, env=variables, stdin=stdin, **pipes)
        except OSError:
            raise NoReference(f"{words[0]} is not installed") from None
    with process:
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=_TICK)
                    return process.returncode, output, errors
                check()
        except BaseException:
            process.kill()
            raise
