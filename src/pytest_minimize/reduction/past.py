"""What lies between the reference and today: commits of the project, or releases of packages."""

from __future__ import annotations

import abc
import contextlib
import filecmp
import functools
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ..change.diff import Diff, Versions
from ..change.passes import Mix, MixStage, used_files
from ..change.summary import Change, CommitTitle, Upgrade, essential_edits, hunks_of, with_edits
from ..remarks import Phrase, Remark
from ..reproduction.store import save_patch
from ..runner.invocation import command_line
from ..runner.task import FailedTest, Run
from ..versions import patch
from ..versions.distributions import Package, is_source
from ..versions.git import NoReference
from .ends import Ends
from .verify import saved_path

_MOST_BLAMED = 20  # hunks
_OUTSIDE_GIT = "--git-dir=none"


def past_of(run: Run, ends: Ends) -> Past:
    return (_Releases if run.launchers.references.is_python else _Commits)(run, ends)


class Past(abc.ABC):
    def __init__(self, run: Run, ends: Ends) -> None:
        self._run, self._ends = run, ends
        self._references = run.launchers.references
        self.diff = functools.cache(self._diff)
        files = {file for s in (ends.control, ends.there) for file in (*s.modules, *s.opened)}
        paths = (Path(file).parts for file in files)
        self._used = {"/".join(parts[start:]) for parts in paths for start in range(len(parts))}

    def is_used(self, name: str) -> bool:
        """Returns whether the test has imported or opened the file, on one side at least."""
        return name in self._used

    @abc.abstractmethod
    def start(self) -> Mix:
        """Returns the mix with everything undone."""

    @abc.abstractmethod
    def _diff(self, packages: tuple[Package, ...]) -> Diff: ...

    @abc.abstractmethod
    def described(self, mix: Mix) -> Change: ...

    @abc.abstractmethod
    def _command(self, mix: Mix, words: list[str], patch: Path) -> str | None:
        """Returns the command line that applies the patch, from where pytest was started."""

    def _with_edits(self, change: Change, mix: Mix, shown: Callable[[str], str]) -> Change:
        if not mix.diff:
            return change
        return with_edits(change, mix.diff, mix.undone, used_files(mix.diff, self.is_used), shown)

    def _git_apply(self, folder: Path, words: list[str], patch: Path) -> str:
        # In any other folder, git would skip the patch's files in silence.
        start = self._run.invocation.folder.resolve()
        move = [] if folder == start else ["-C", _way(start, folder)]
        return command_line(["git", *move, *words, _way(folder, patch.resolve())])

    def unexplained(self) -> Remark:
        """Returns why the test may fail even with the old packages."""
        version = self._references.interpreter.version
        other = "{}.{}".format(*version) if version != sys.version_info[:2] else None
        return Phrase.NOT_THE_PACKAGES(python=other)

    def saved(self, change: Change, mix: Mix, test: FailedTest) -> Change:
        """Returns the change with its patch, if that can be written and holds no secret."""
        if not (mix.diff and (files := mix.diff.changed_files(mix.undone))):
            return change
        today = {name: mix.diff.versions[name].today for name in files}
        with contextlib.suppress(NoReference, OSError):
            for context, content in patch.patches(today, files):
                # A binary patch is compressed, so it is the files that have to be searched.
                sides = (*today.values(), *files.values()) if b"\nGIT binary" in content else ()
                texts = (each.read_bytes() if isinstance(each, Path) else each for each in sides)
                searched = os.fsdecode(b"".join(filter(None, [content, *texts])))
                if not self._run.secrets.is_in(searched):
                    path = save_patch(saved_path(test), content)
                    words = ["apply", *["--unidiff-zero"] * (not context)]
                    undo = self._run.invocation.relative(path)
                    return replace(change, undo=undo, command=self._command(mix, words, path))
        return change


class _Commits(Past):
    def start(self) -> Mix:
        diff = self.diff(())
        return Mix(MixStage.FILES, (), diff, tuple(map(diff.whole, sorted(self._ends.older.files))))

    def _diff(self, packages: tuple[Package, ...]) -> Diff:
        def versions(name: str, old: Path | bytes | None) -> Versions:
            assert not isinstance(old, bytes)
            today = self._references.revisions.root / name
            return Versions(old, today if today.is_symlink() or today.is_file() else None)

        # The reference has kept some new files, and old code may have moved into one.
        kept = self._references.revisions.extras(self._ends.older.commit or "")
        if self._ends.control.footprint.unwatched:  # such a program gets only today's scripts
            kept = {name for name in kept if name.endswith(".py") or self.is_used(name)}
        files = sorted({**dict.fromkeys(kept), **self._ends.older.files}.items())
        return Diff({name: versions(name, old) for name, old in files}, {})

    def described(self, mix: Mix) -> Change:
        assert mix.diff
        root = self._run.invocation.config.rootpath.resolve()

        def shown(name: str) -> str:
            return Path(os.path.relpath(self._references.revisions.root / name, root)).as_posix()

        change = self._with_edits(Change(self._ends.older.name), mix, shown)
        git = self._references.revisions.repository.git
        commits = dict.fromkeys(filter(None, self._commits(mix.diff, mix)))
        return replace(change, commits=[CommitTitle(*patch.described(git, c)) for c in commits])

    def _command(self, mix: Mix, words: list[str], patch: Path) -> str:
        repository = self._references.revisions.repository
        try:
            repository.git(*words, "--check", str(patch.resolve()))
        except NoReference:  # git would first put the files through a filter
            words = [_OUTSIDE_GIT, *words]
        return self._git_apply(repository.root, words, patch)

    def _commits(self, diff: Diff, mix: Mix) -> Iterator[str]:
        git, since = self._references.revisions.repository.git, self._ends.older.commit or ""
        for hunk in list(hunks_of(diff, essential_edits(diff, mix.undone)))[:_MOST_BLAMED]:
            if hunk.added:
                lines = range(hunk.line, hunk.line + len(hunk.added))
                yield from patch.commits_adding(git, since, hunk.file, lines)
            else:
                text = max((line.strip() for line in hunk.removed), key=len, default="")
                yield patch.commit_removing(git, since, hunk.file, text)


class _Releases(Past):
    def start(self) -> Mix:
        def is_used(package: Package) -> bool:
            names = (name for side in package.sides for name in side)
            return any(self.is_used(name) for name in names if "-info/" not in name)

        return Mix(MixStage.PACKAGES, tuple(filter(is_used, self._references.packages)))

    def _diff(self, packages: tuple[Package, ...]) -> Diff:
        old, new = ({n: f for p in packages for n, f in p.sides[side].items()} for side in (0, 1))
        pairs = {name: Versions(old.get(name), new.get(name)) for name in sorted({*old, *new})}
        versions = {
            name: Versions(was, now)
            for name, (was, now) in pairs.items()
            if is_source(name) and not (was and now and filecmp.cmp(was, now, shallow=False))
        }
        return Diff(versions, new)

    def described(self, mix: Mix) -> Change:
        upgrades = [
            Upgrade(p.name, *(side.version if side else None for side in (p.old, p.new)))
            for p in mix.packages
        ]
        differing = len(self._references.packages)
        change = Change(self._ends.older.name, upgrades=upgrades, differing_packages=differing)
        return self._with_edits(change, mix, str)

    def _command(self, mix: Mix, words: list[str], patch: Path) -> str | None:
        for package in mix.packages:
            for name, file in package.sides[1].items():
                # A repository around the environment must not be taken for the patch's root.
                folder = file.parents[name.count("/")].resolve()
                return self._git_apply(folder, [_OUTSIDE_GIT, *words], patch)
        return None


def _way(start: Path, end: Path) -> str:
    """Returns a relative path, unless the two have no folder in common."""
    is_near = start.parts[:2] == end.parts[:2]
    way = Path(os.path.relpath(end, start)) if is_near else end
    return f"./{way.as_posix()}" if str(way).startswith("-") else way.as_posix()
