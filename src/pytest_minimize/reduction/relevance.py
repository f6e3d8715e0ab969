"""Which differences from an older commit can have a part in the failures."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from ..change.diff import Diff, Versions
from ..change.nearest import Course, within_reach
from ..guard.audit import Verb
from ..runner.checkout import Checkout
from ..runner.revisions import Revisions
from ..runner.scenario import Observation
from ..runner.task import Run
from ..versions.repository import Difference


class Relevance:
    def __init__(self, run: Run, ran: Callable[[tuple[str, ...]], Course]) -> None:
        """`ran` reruns today's code, and says which functions of those files the tests enter."""
        self.starts_programs = False  # that have no guard
        self._run, self._ran = run, ran
        self._used: set[Path] = set()
        self._course: Course | None = None
        self._is_reached: dict[object, bool] = {}

    def note_data_files(self, names: Collection[str]) -> bool:
        """Returns whether any is new to it, as one is that only native code reads."""
        root = self._run.invocation.config.rootpath.resolve()
        new = {Path(os.path.normpath(root / name)) for name in names} - self._used
        self._used |= new
        return bool(new)

    def note_uses(self, today: Checkout, observations: Iterable[Observation]) -> None:
        assert today.copy
        folder, root = today.copy.folder, self._revisions.root
        by_process = {id(seen.opened): seen for seen in observations}.values()
        for file in {file for seen in by_process for file in (*seen.modules, *seen.opened)}:
            if file.startswith(str(folder)):
                paths = Path(file), Path(file).resolve()
                inside = (path for path in paths if folder in path.parents and not path.is_dir())
                self._used.update(root / path.relative_to(folder) for path in inside)

    def matters(self, name: str, difference: Difference) -> bool:
        # The test may have looked for a file that is gone, and a child may read anything.
        path = self._revisions.root / name
        is_used = not self._used.isdisjoint([path, *path.parents])
        is_link = bool(difference.then) and path.is_symlink()
        is_todays = self._revisions.is_test(name, difference) or self.may_be_a_script(name)
        return not is_todays and (is_used or is_link or difference.is_gone or self._has_children)

    def may_be_a_script(self, name: str) -> bool:
        # A program that has no guard must not be given an older one to run.
        is_used = self._revisions.root / name in self._used
        return self.starts_programs and not name.endswith(".py") and not is_used

    def differences(self, commit: str) -> dict[str, Difference]:
        found = self._revisions.differences(commit).items()
        return {name: each for name, each in found if self.matters(name, each)}

    def differs_in_what_ran(self, commit: str) -> bool:
        """Returns whether the commit differs outside the functions that the tests never enter."""
        return any(itertools.starmap(self._differs, self.differences(commit).items()))

    def _differs(self, name: str, difference: Difference) -> bool:
        revisions, blob = self._revisions, difference.then
        if self._has_children or difference.is_gone or not (name.endswith(".py") and blob):
            return True
        if self._course is None:
            inside = (path for path in self._used if revisions.root in path.parents)
            self._course = self._ran((*(p.relative_to(revisions.root).as_posix() for p in inside),))
        if (name, blob) not in self._is_reached:
            old = revisions.repository.contents({name: blob})[name]
            diff = Diff({name: Versions(old, revisions.root / name)}, {})
            self._is_reached[name, blob] = bool(within_reach(diff, name, self._course))
        return self._is_reached[name, blob]

    @property
    def _has_children(self) -> bool:
        return any(effect.verb is Verb.START for effect in self._run.copies.footprint.effects)

    @property
    def _revisions(self) -> Revisions:
        return self._run.launchers.references.revisions
