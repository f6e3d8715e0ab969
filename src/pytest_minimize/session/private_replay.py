"""Keeping the printed command away from the user's files and servers."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from .. import events
from ..guard import redirect, repair
from ..guard.guard import Guard
from ..guard.overlay import DATABASE_PARTS, Use
from ..guard.rules import Rules
from ..guard.servers import Servers
from ..options import disposable_setting, run_settings
from ..paths import make_temp
from ..remarks import listed, printable
from ..reproduction.file import Reproduction
from ..runner.launchers import protection_for
from ..runner.reaper import removing

_LIFT = "with --minimize-unguarded it changes the real one"


class PrivateReplay:
    """A plugin. It watches only the tests and their fixtures, so other plugins' reports stay."""

    def __init__(self, config: pytest.Config, reproduction: Reproduction) -> None:
        # Made before the first conftest loads, since that may open a database.
        self._config, self._temp = config, make_temp()
        self._removal = contextlib.ExitStack()
        self._removal.enter_context(removing(self._temp))  # the test may crash this process
        servers = Servers.of_this_machine(time.time_ns())
        settings = run_settings(config, config.known_args_namespace)
        protection = protection_for(config, settings, servers)
        # What a polluter leaves would go on breaking its victim, so even its new files are copies.
        rules = Rules.inside(self._temp, protection._replace(native=reproduction.native))
        self._guard = Guard(rules._replace(logs_in=(), copies_new_files=reproduction.is_order))
        self.overlay = self._guard.files.overlay
        self._servers: set[str] = set()
        self._while_importing = contextlib.ExitStack()
        self._while_importing.enter_context(redirect.writing_to(self))
        config.add_cleanup(self._close)

    def claim(self, path: str, use: Use, *, is_needed: bool) -> list[str]:
        return self._guard.files.claim(path, use) if use is Use.DATABASE else []

    def note_listing(self, folder: str) -> None:
        pass

    def handed_over(self, value: Any) -> Any:
        return value

    def begin(self, scratch: Sequence[Path]) -> None:
        """Gets ready for the tests, once they are collected."""
        self._while_importing.close()
        files = self._guard.files
        folders = (*files.rules.scratch, *map(os.path.realpath, scratch))
        files.rules = files.rules._replace(scratch=folders)
        if files.rules.copies_new_files:
            self._while_importing.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
            tempfile.tempdir = str(self._temp)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, object, object]:
        try:
            with self._guard.watching(None):
                return (yield)
        finally:
            self._servers |= self._guard.seen.servers

    pytest_runtest_call = pytest_runtest_teardown = pytest_runtest_setup

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        with events.unheard:
            self._guard.files.after_rerun()
        start = self._config.invocation_params.dir.resolve()
        part = f"(?:{'|'.join(DATABASE_PARTS)})$"
        changed = sorted({re.sub(part, "", path) for path in self._guard.seen.changed})
        lines = []
        if names := [path.removeprefix(f"{start}{os.sep}") for path in changed]:
            lines.append(f"the test changed only a copy of {listed(names)}; {_LIFT}")
        if servers := sorted(self._servers):
            setting = disposable_setting(self._config, servers)
            lines.append(f"if nothing on {listed(servers)} matters, {setting}")
        for line in lines:
            terminalreporter.write_line(printable(f"minimize: {line}"))

    def _close(self) -> None:
        self._while_importing.close()
        with events.unheard, contextlib.suppress(OSError):
            self._guard.files.remove_what_others_made()
        repair.close(self._guard.files.rules.protection.journal)
        self._removal.close()
