"""A version of the code that a runner can run today's test on, outside the user's checkout."""

from __future__ import annotations

import contextlib
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..paths import is_installed
from ..versions.copy import Copy, Files
from ..versions.git import NoReference
from .invocation import Invocation


class Surroundings(NamedTuple):
    """The settings that are the same for all the versions that one test is compared on."""

    is_apart: bool = True  # it passes for an xdist worker, and may be forked from a paused pytest
    hash_seed: int | None = None


@dataclass(frozen=True, eq=False)
class Checkout:
    base: Invocation
    copy: Copy | None = None
    files: Files = field(default_factory=dict)  # that differ from today's
    name: str = ""  # of a reference, as the user would type it
    commit: str | None = None
    is_mix: bool = False  # of two versions, so that nobody wrote it
    surroundings: Surroundings = Surroundings()  # noqa: RUF009

    @functools.cached_property
    def invocation(self) -> Invocation:
        invocation = self.base.with_hash_seed(self.surroundings.hash_seed)
        return invocation.beside_this_run(as_worker=self.surroundings.is_apart)

    @property
    def is_today(self) -> bool:
        """Whether it has the code and the packages that the real run had."""
        return self.copy is not None and not self.files

    def has_the_files_of(self, other: Checkout) -> bool:
        def contents(files: Files) -> dict[str, bytes | None]:
            return {n: f.read_bytes() if isinstance(f, Path) else f for n, f in files.items()}

        is_near = self.copy is other.copy and self.files.keys() == other.files.keys()
        with contextlib.suppress(OSError):  # a link may lead nowhere
            return is_near and contents(self.files) == contents(other.files)
        return False

    def lay_out(self) -> None:
        """Puts this version's files into the copy. No process of another version may be alive."""
        if self.copy:
            self.copy.show(self.files)

    def check_imports(self, files: tuple[str, ...]) -> None:
        ours, moves = Path(__file__).parents[1], self.base.moves
        others = (f for f in files if not (is_installed(f) or f.startswith(f"{ours}{os.sep}")))
        for file in map(Path, others) if moves else ():
            is_today = file.resolve().is_relative_to(next(iter(moves)))
            if is_today and not any(map(file.is_relative_to, moves.values())):
                raise NoReference(f"it still imports {self.base.relative(file)} from today")
