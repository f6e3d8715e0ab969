"""A place in which a second runner can run today's test."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ..rerun.invocation import Invocation, is_installed


class NoReference(Exception):
    """The message names the cause, in one line."""


@dataclass(frozen=True)
class Place:
    invocation: Invocation
    checkout: Path | None = None  # which must not be imported from

    def check_imports(self, files: tuple[str, ...]) -> None:
        ours = Path(__file__).parents[1]
        for file in map(Path, files):
            is_today = self.checkout and file.resolve().is_relative_to(self.checkout.resolve())
            moved = any(map(file.is_relative_to, self.invocation.moves.values()))
            if is_today and not (moved or is_installed(file) or file.is_relative_to(ours)):
                raise NoReference(f"it still imports {self.invocation.relative(file)} from today")
