"""The search for the fewest edits whose undoing makes a test pass.

It goes from coarse to fine: installed packages, files, and then ever smaller groups of edits.
"""

from __future__ import annotations

import enum
import functools
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..search.ddmin import ddmin, sweep
from ..search.oracle import Verdict
from ..search.view import Impatient, Search, Stalled, attempt
from ..versions.copy import Files
from ..versions.distributions import Package
from .diff import Diff
from .edit import Edit, Kind, in_order
from .moves import at_their_new_places
from .nearest import Course, in_the_traceback, nearest_first, within_reach
from .new_places import old_forms_in_new_places

_MOST_TRIED_ALONE = 8  # groups; it helps where edits depend on each other, and none can go singly
_MANY, _PATIENCE = 32, 6  # so many edits should halve every so many proposals
_MOST_GUESSES = 40  # at a mix that passes, where the old version does not
# These are left in place at first, and a rerun shows whether that is right.
_UNLIKELY = (Kind.IMPORT, Kind.FILE, Kind.DOCSTRING, Kind.ANNOTATION)
_MOST_OLD_FORMS = 3


class MixStage(enum.IntEnum):
    PACKAGES = enum.auto()
    FILES = enum.auto()
    EDITS = enum.auto()  # a definition or an import of either version is there if a line names it
    MOVED = enum.auto()
    EXPLICIT = enum.auto()  # nothing comes back unless it is chosen


@dataclass(frozen=True)
class Mix:
    """Today's code with some of its changes undone."""

    stage: MixStage
    packages: tuple[Package, ...] = ()  # in their old versions, unless it has a diff of them
    diff: Diff | None = None
    chosen: tuple[Edit, ...] = ()

    @functools.cached_property
    def undone(self) -> frozenset[Edit]:
        if self.diff is None:
            return frozenset()
        if self.stage not in (MixStage.EDITS, MixStage.MOVED):
            return self.diff.completed(self.chosen, supplies=False)
        return self.diff.without_those_in_use(self.diff.completed(self.chosen, supplies=True))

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
        """Returns the files that differ from today's, or None if the mix is invalid."""
        if self.diff:
            return self.diff.files(self.undone)
        return {name: file for each in self.packages for name, file in each.old_files().items()}

    def of(self, edits: Iterable[Edit], stage: MixStage | None = None) -> Mix:
        return Mix(stage or self.stage, self.packages, self.diff, tuple(edits))


TODAY = Mix(MixStage.PACKAGES)


def used_files(diff: Diff, is_used: Callable[[str], bool]) -> list[str]:
    """Returns the files that the test uses, and any that are gone: it may look for one."""
    return [name for name, (_, today) in diff.versions.items() if not today or is_used(name)]


class MixPasses:
    """The passes over mixes. After a rollback, they go on from the stage of the best mix."""

    def __init__(
        self,
        diff_of: Callable[[tuple[Package, ...]], Diff],
        is_used: Callable[[str], bool],
        course: Callable[[tuple[str, ...]], Course],
        check: Callable[[], None],
        found: Callable[[tuple[Package, ...]], None] = lambda packages: None,
    ) -> None:
        """`is_used` says whether the test imports or opens a file. `check` raises to end it.

        `course` reruns today's code, and says where the test goes in those files. `found` is told
        of the packages that matter, before their lines are searched.
        """
        self._diff_of, self._is_used, self._check, self._found = diff_of, is_used, check, found
        self._course = functools.cache(lambda diff: course(tuple(self.used_files(diff))))

    def used_files(self, diff: Diff) -> list[str]:
        return used_files(diff, self._is_used)

    def one_that_passes(self, diff: Diff, ask: Callable[[Mix], Verdict | None]) -> Mix | None:
        """Looks for a mix that passes, when the test needs some of today's edits.

        A group whose undoing leaves the failure as it is has no part in it. Any other is halved.
        """
        waiting = deque([[e for e in self._reached(diff, self.used_files(diff)) if not e.defines]])
        for _ in range(_MOST_GUESSES):
            if not (waiting and (edits := waiting.popleft())):
                break
            self._check()
            mix = Mix(MixStage.EDITS, (), diff, tuple(edits))
            if (verdict := ask(mix)) is Verdict.REPRODUCES:
                return mix
            if verdict is not Verdict.DOES_NOT and len(edits) > 1:
                waiting += _halves(edits)
        return None

    def run(self, search: Search[Mix]) -> None:
        if search.best.stage is MixStage.PACKAGES:
            ddmin(search, search.best.packages, lambda kept: Mix(MixStage.PACKAGES, tuple(kept)))
            self._found(search.best.packages)
        if search.best.stage <= MixStage.FILES:
            self._from_files_to_edits(search)
        if search.best.stage is MixStage.EDITS:
            self._narrow_from_both_ends(search)
            self._follow_moves(search)
        if search.best.stage is MixStage.MOVED:
            _narrow(search)
        if search.best.stage >= MixStage.EDITS:
            self._look_inside_new_code(search)
        if (best := search.best).stage >= MixStage.EDITS:
            supplied = in_order(best.undone.difference(best.chosen))
            chosen = [edit for edit in best.chosen if edit in best.undone]
            attempt(search, best.of([*chosen, *supplied], MixStage.EXPLICIT))
            ddmin(search, search.best.chosen, search.best.of)

    def _from_files_to_edits(self, search: Search[Mix]) -> None:
        packages = search.best.packages
        diff = search.best.diff or self._diff_of(packages)
        files = Mix(MixStage.FILES, packages, diff, tuple(map(diff.whole, diff.versions)))
        if self._into_edits(search, files, self.used_files(diff)):
            return
        if search.best.stage is MixStage.PACKAGES and not attempt(search, files):
            return  # the cause is in compiled code, or in what is installed at all
        names = [edit.file for edit in ddmin(search, search.best.chosen, search.best.of)]
        if not self._into_edits(search, files, names):
            exact: list[Edit] = []
            for name in names:
                self._check()
                exact += diff.between(name, diff.versions[name].old, exactly=True)
            attempt(search, files.of(exact, MixStage.EDITS))

    def _into_edits(self, search: Search[Mix], files: Mix, names: Collection[str]) -> bool:
        assert files.diff
        edits: list[Edit] = []
        for name in names:
            self._check()
            edits += files.diff.edits(name)
        likely = [edit for edit in edits if edit.kind not in _UNLIKELY]
        guesses = []
        if len(likely) > 1:
            reached = self._reached(files.diff, names)
            guesses = [in_the_traceback(files.diff, reached, self._course(files.diff)), reached]
        mixes = (files.of(each, MixStage.EDITS) for each in (*guesses, likely, edits) if each)
        if not attempt(search, *mixes):
            return False
        others = [edit for edit in search.best.chosen if edit.kind in _UNLIKELY]
        sweep(search, others, lambda kept: files.of([*likely, *kept], MixStage.EDITS))
        return True

    def _reached(self, diff: Diff, names: Collection[str]) -> list[Edit]:
        edits = (edit for name in names for edit in within_reach(diff, name, self._course(diff)))
        return [edit for edit in edits if edit.kind not in _UNLIKELY]

    def _narrow_from_both_ends(self, search: Search[Mix]) -> None:
        # Where edits depend on each other, no half of them works. One definition may, alone.
        start, patience = search.best, _PATIENCE

        def groups() -> Iterator[list[Edit]]:
            assert start.diff
            yield from nearest_first(start.diff, self._course(start.diff))

        def size(mix: Mix) -> int | None:
            return len(mix.chosen) if len(mix.chosen) > _MANY else None

        nearest = groups()
        while True:
            try:
                _narrow(Impatient(search, size, patience))
                return
            except Stalled:
                search.first(map(start.of, itertools.islice(nearest, patience)))
                patience *= 2

    def _follow_moves(self, search: Search[Mix]) -> None:
        best = search.best
        assert best.diff
        names = self.used_files(best.diff)
        if edits := at_their_new_places(best.diff, best.chosen, best.undone, names):
            attempt(search, best.of(edits, MixStage.MOVED))

    def _look_inside_new_code(self, search: Search[Mix]) -> None:
        best = search.best
        assert best.diff
        names = self.used_files(best.diff)
        edits = old_forms_in_new_places(best.diff, in_order(best.undone), names)
        search.first(best.of([edit], MixStage.EXPLICIT) for edit in edits[:_MOST_OLD_FORMS])


def _narrow(search: Search[Mix]) -> None:
    """Drops groups of edits from the top down, until none at any depth can go."""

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


def _halves(edits: list[Edit]) -> list[list[Edit]]:
    """Splits the edits between the widest groups that there are several of."""
    groups = next(g for depth in itertools.count() if len(g := _grouped(edits, depth)) > 1)
    middle = len(groups) // 2
    return [list(itertools.chain(*half)) for half in (groups[:middle], groups[middle:])]


def _grouped(edits: Iterable[Edit], depth: int) -> list[list[Edit]]:
    groups = defaultdict(list)
    for edit in edits:
        groups[(edit.file, edit.groups[:depth]) if depth <= len(edit.groups) else edit].append(edit)
    return list(groups.values())
