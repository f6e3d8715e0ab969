"""How this pytest was started, and so how to start another like it."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from .arguments import Need, sort_arguments
from .quarters import COVERAGE_VARIABLES


def started_as_module(config: pytest.Config) -> bool:
    """`python -m pytest` puts the current folder on the import path; `pytest` does not."""
    program = getattr(config, "workerinput", {}).get("mainargv", sys.argv)[:1]
    return not program or Path(program[0]).name not in ("pytest", "py.test", "pytest.exe")


class Invocation:
    def __init__(self, config: pytest.Config, environment: dict[str, str]) -> None:
        self.config = config
        self.folder = config.invocation_params.dir
        dropped = (*COVERAGE_VARIABLES, "PYTEST_CURRENT_TEST")
        self.environment = {k: v for k, v in environment.items() if k not in dropped}
        self._as_module = started_as_module(config)
        given = sort_arguments(config, config.invocation_params.args)
        self._arguments = [a for a in given if not a.option or a.option.dest != "randomly_seed"]

    @property
    def has_optional_arguments(self) -> bool:
        return any(argument.need is Need.MAYBE for argument in self._arguments)

    def arguments(self, test_file: Path, *, optional: bool) -> list[str]:
        needs = (Need.ALWAYS, Need.MAYBE) if optional else (Need.ALWAYS,)
        words = [word for a in self._arguments if a.need in needs for word in a.words]
        seed = self.config.getoption("randomly_seed", None)
        if isinstance(seed, int):  # pytest-randomly seeds every test from it
            words.append(f"--randomly-seed={seed}")
        if not self.folder.is_relative_to(self.config.rootpath):
            words.insert(0, self.relative(test_file))  # pytest finds its configuration from here
        return words

    def relative(self, path: Path) -> str:
        try:
            relative = Path(os.path.relpath(path, self.folder))
        except ValueError:  # on another drive
            return str(path)
        nearby = path.is_relative_to(self.folder) or path.is_relative_to(self.config.rootpath)
        return (relative if nearby else path).as_posix()

    def to_type(self, arguments: Sequence[str]) -> str:
        words = [*(("python", "-m") if self._as_module else ()), "pytest", *arguments]
        return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)

    def to_run(self, arguments: Sequence[str]) -> list[str]:
        return [sys.executable, *(() if self._as_module else ("-P",)), "-m", "pytest", *arguments]
