"""The search for the fewest edits whose undoing makes a test pass.

It goes from coarse to fine: installed packages, files, and then ever smaller groups of edits.
"""

from __future__ import annotations

import enum
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..search.ddmin import ddmin, sweep
from ..search.view import Search, attempt
from ..versions.copy import Files
from ..versions.distributions import Package
from .diff import Diff
from .edit import Edit, Kind, in_order
from .moves import at_their_new_places

_MOST_TRIED_ALONE = 8  # groups; it helps where edits depend on each other, and none can go singly
# The kinds of edit that are left in place at first. A rerun shows whether that is right.
_UNLIKELY: tuple[set[Kind], ...] = (
    {Kind.DOCSTRING, Kind.DEFINITION, Kind.IMPORT, Kind.FILE},
    {Kind.DOCSTRING, Kind.IMPORT, Kind.FILE},
    set(),
)


class Stage(enum.IntEnum):
    PACKAGES = enum.auto()
    FILES = enum.auto()
    EDITS = enum.auto()  # old definitions and imports come back wherever an old line names them
    MOVED = enum.auto()
    EXPLICIT = enum.auto()  # nothing comes back unless it is chosen


@dataclass(frozen=True)
class Mix:
    """Today's code with some of its changes undone."""

    stage: Stage
    packages: tuple[Package, ...] = ()  # in their old versions, unless it has a diff of them
    diff: Diff | None = None
    chosen: tuple[Edit, ...] = ()

    @functools.cached_property
    def undone(self) -> frozenset[Edit]:
        supplies = self.stage in (Stage.EDITS, Stage.MOVED)
        return self.diff.completed(self.chosen, supplies=supplies) if self.diff else frozenset()

    @property
    def key(self) -> frozenset[Any]:
        return self.undone if self.diff else frozenset(self.packages)

    @property
    def size(self) -> int:
        return len(self.key)

    def simpler_than(self, other: Mix) -> bool:
        ranks = [(-m.stage, len(m.packages), len(m.chosen)) for m in (self, other)]
        return ranks[0] < ranks[1]

    def files(self) -> Files | None:
        """None if it is invalid."""
        if self.diff:
            return self.diff.files(self.undone)
        return {name: file for each in self.packages for name, file in each.old_files().items()}

    def of(self, edits: Iterable[Edit], stage: Stage | None = None) -> Mix:
        return Mix(stage or self.stage, self.packages, self.diff, tuple(edits))


TODAY = Mix(Stage.PACKAGES)


def drop_singly(search: Search[Mix]) -> None:
    """For a mix that is probably as small as it can be."""
    if (best := search.best).diff:
        ddmin(search, best.chosen, best.of, dense=True)
    else:
        ddmin(search, best.packages, lambda kept: Mix(best.stage, tuple(kept)), dense=True)


class Passes:
    """After a rollback or a pause, it goes on from the stage of the best mix."""

    def __init__(
        self,
        diff_of: Callable[[tuple[Package, ...]], Diff],
        is_used: Callable[[str], bool],
        check: Callable[[], None],
    ) -> None:
        """`is_used` says whether the test imports or opens a file. `check` raises to end it."""
        self._diff_of, self._is_used, self._check = diff_of, is_used, check

    def used_files(self, diff: Diff) -> list[str]:
        """The test may have looked for one that is gone."""
        return [n for n, (_, today) in diff.versions.items() if not today or self._is_used(n)]

    def run(self, search: Search[Mix]) -> None:
        if search.best.stage is Stage.PACKAGES:
            ddmin(search, search.best.packages, lambda kept: Mix(Stage.PACKAGES, tuple(kept)))
        if search.best.stage <= Stage.FILES:
            self._from_files_to_edits(search)
        if search.best.stage is Stage.EDITS:
            _narrow(search)
            self._follow_moves(search)
        if search.best.stage is Stage.MOVED:
            _narrow(search)
        if (best := search.best).stage >= Stage.EDITS:
            supplied = in_order(best.undone.difference(best.chosen))
            attempt(search, best.of([*best.chosen, *supplied], Stage.EXPLICIT))
            ddmin(search, search.best.chosen, search.best.of)

    def _from_files_to_edits(self, search: Search[Mix]) -> None:
        packages = search.best.packages
        diff = search.best.diff or self._diff_of(packages)
        files = Mix(Stage.FILES, packages, diff, tuple(map(diff.whole, diff.versions)))
        if self._into_edits(search, files, self.used_files(diff)):
            return
        if search.best.stage is Stage.PACKAGES and not attempt(search, files):
            return  # the cause is in compiled code, or in what is installed at all
        names = [edit.file for edit in ddmin(search, search.best.chosen, search.best.of)]
        if not self._into_edits(search, files, names):
            exact = (diff.between(name, diff.versions[name].old, exactly=True) for name in names)
            attempt(search, files.of((e for edits in exact for e in edits), Stage.EDITS))

    def _into_edits(self, search: Search[Mix], files: Mix, names: Collection[str]) -> bool:
        assert files.diff
        edits: list[Edit] = []
        for name in names:
            self._check()
            edits += files.diff.edits(name)
        mixes = (files.of((e for e in edits if e.kind not in k), Stage.EDITS) for k in _UNLIKELY)
        if search.first(mixes) is None:
            return False
        # Without a new definition, none of today's lines that use it could be tried.
        best = search.best
        lines = [edit for edit in best.chosen if edit.kind is Kind.LINES]
        others = [edit for edit in best.chosen if edit.kind is not Kind.LINES]
        sweep(search, others, lambda kept: best.of([*lines, *kept]))
        return True

    def _follow_moves(self, search: Search[Mix]) -> None:
        best = search.best
        assert best.diff
        names = self.used_files(best.diff)
        if edits := at_their_new_places(best.diff, best.chosen, best.undone, names):
            attempt(search, best.of(edits, Stage.MOVED))


def _narrow(search: Search[Mix]) -> None:
    """Top-down, until no group at any depth can go."""

    def of(groups: Iterable[Sequence[Edit]]) -> Mix:
        return search.best.of(edit for group in groups for edit in group)

    before = None
    while before != search.best.chosen:
        before, depth, tried = search.best.chosen, 0, 0
        while tried < len(search.best.chosen):
            if len(groups := _grouped(search.best.chosen, depth)) > tried:
                groups = sweep(search, groups, of)
                if 2 < len(groups) <= _MOST_TRIED_ALONE:
                    search.first(of([group]) for group in sorted(groups, key=len))
                tried = len(_grouped(search.best.chosen, depth))
            depth += 1


def _grouped(edits: Iterable[Edit], depth: int) -> list[list[Edit]]:
    groups = defaultdict(list)
    for edit in edits:
        groups[(edit.file, edit.groups[:depth]) if depth <= len(edit.groups) else edit].append(edit)
    return list(groups.values())
