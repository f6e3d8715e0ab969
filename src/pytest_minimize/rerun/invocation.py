"""How this pytest was started, and so how to start another like it."""

from __future__ import annotations

import copy
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from ..options import BEFORE_CONFTESTS
from .arguments import Need, sort_arguments
from .guard.journal import Journal
from .quarters import COVERAGE_VARIABLES

STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")
_PACKAGES = re.compile(r"[/\\](?:site|dist)-packages(?:[/\\]|$)")


def started_as_module(config: pytest.Config) -> bool:
    """`python -m pytest` puts the current folder on the import path; `pytest` does not."""
    program = getattr(config, "workerinput", {}).get("mainargv", sys.argv)[:1]
    return not program or Path(program[0]).name not in ("pytest", "py.test", "pytest.exe")


def is_installed(path: str | Path) -> bool:
    return bool(_PACKAGES.search(str(path))) or is_standard(path)


def is_standard(path: str | Path) -> bool:
    return str(path).startswith(STANDARD_LIBRARY) and not _PACKAGES.search(str(path))


class Invocation:
    def __init__(
        self, config: pytest.Config, environment: dict[str, str], folder: Path | None = None
    ) -> None:
        self.config = config
        self.folder = folder or config.invocation_params.dir
        dropped = (*COVERAGE_VARIABLES, "PYTEST_CURRENT_TEST")
        self.environment = {k: v for k, v in environment.items() if k not in dropped}
        self.workerinput: dict[str, Any] | None = getattr(config, "workerinput", None)
        self.journal = Journal("", 0)  # until the minimizing opens one
        self.python = sys.executable
        self.moves: dict[str, str] = {}  # folders, and the copies that are used instead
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

    def arguments_for_another_file(self) -> list[str]:
        """Without the options that a conftest.py adds, or that would collect more."""
        own = (a for a in self._arguments if a.need in (Need.ALWAYS, Need.MAYBE) and a.option)
        early = self.config.stash.get(BEFORE_CONFTESTS, set())
        words = [word for a in own if a.option and a.option.dest in early for word in a.words]
        return [*words, "-c", str(self.config.inipath)] if self.config.inipath else words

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
        start = [self.python, *(() if self._as_module else ("-P",)), "-m", "pytest"]
        return [*start, *map(self.moved, arguments)]

    def moved(self, path: str | Path) -> str:
        """Also inside an argument or a variable."""
        if not self.moves:
            return str(path)
        folders = "|".join(map(re.escape, sorted(self.moves, key=len, reverse=True)))
        return re.sub(rf"(?:{folders})(?![\w.-])", lambda old: self.moves[old[0]], str(path))

    def with_import_path(self, folders: Sequence[str]) -> Invocation:
        other = copy.copy(self)
        path = [*map(self.moved, folders), self.environment.get("PYTHONPATH", "")]
        other.environment = self.environment | {"PYTHONPATH": os.pathsep.join(filter(None, path))}
        return other

    def project_import_path(self) -> list[str]:
        """What pytest and the conftest files have added to sys.path, or an editable install."""
        entries = (os.path.abspath(entry) for entry in sys.path)
        return [
            e
            for e in entries
            if Path(e).is_relative_to(self.config.rootpath) and not is_installed(e)
        ]
