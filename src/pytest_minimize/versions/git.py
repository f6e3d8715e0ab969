"""Calling git. It only ever reads, and never reaches the network."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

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
        self._folder, self._environment, self._check = folder, environment, check

    def __call__(self, *words: str, given: str = "", index: Path | None = None) -> str:
        variables = {**self._environment, **_VARIABLES}
        variables |= {"GIT_INDEX_FILE": str(index)} if index else {}
        with tempfile.TemporaryFile() as stdin:
            stdin.write(os.fsencode(given))
            stdin.seek(0)
            try:
                process = subprocess.Popen(
                    ["git", *(word for each in _SETTINGS for word in ("-c", each)), *words],
                    cwd=self._folder,
                    env=variables,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                )
            except OSError:
                raise NoReference("git is not installed") from None
        output, errors = self._wait_for(process)
        if process.returncode:
            complaint = os.fsdecode(errors).strip().partition("\n")[0]
            raise NoReference(f"git says: {complaint.removeprefix('fatal: ')}")
        return os.fsdecode(output).removesuffix("\n")

    def or_nothing(self, *words: str) -> str:
        with contextlib.suppress(NoReference):
            return self(*words)
        return ""

    def fields(self, command: str, *words: str, index: Path | None = None) -> list[str]:
        return list(filter(None, self(command, "-z", *words, index=index).split("\0")))

    def _wait_for(self, process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
        with process:
            try:
                while True:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        return process.communicate(timeout=_TICK)
                    self._check()
            except BaseException:
                process.kill()
                raise
