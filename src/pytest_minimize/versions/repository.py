"""The git checkout around pytest's root: its files, its commits, and how each differs from today.

The user's checkout, index, stash and refs are only read.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..paths import is_installed
from .git import Git, NoReference

_SUBMODULE = "160000"
_LFS_POINTER = re.compile(rb"version https://git-lfs.+?oid sha256:((\w\w)(\w\w)\w+)", re.DOTALL)
_MOST_COMMITS = 300
_TARGET_VARIABLES = (
    *("GITHUB_BASE_REF", "CI_MERGE_REQUEST_DIFF_BASE_SHA"),
    *("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_DEFAULT_BRANCH"),
)


class Commit(NamedTuple):
    id: str
    name: str  # as the user would type it


class Blob(NamedTuple):
    mode: str
    id: str


class Difference(NamedTuple):
    """How one file differs from today's."""

    then: Blob | None  # None if it did not exist
    is_gone: bool = False


class Repository:
    def __init__(
        self, folder: Path, environment: Mapping[str, str], temp: Path, check: Callable[[], None]
    ) -> None:
        """Raises NoReference unless the folder is in a checkout."""
        up = Git(folder, environment, check)("rev-parse", "--show-cdup")
        self.root = (folder / up).resolve()
        self.git = Git(self.root, environment, check)
        self.differences = functools.cache(self._differences)
        self._folder, self._environment, self._temp = folder.resolve(), environment, temp
        self._fetched: dict[tuple[str, Blob], Path] = {}
        self._numbers = itertools.count()

    @functools.cached_property
    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    @property
    def is_partial(self) -> bool:
        return bool(self.git.or_nothing("config", "--get-regexp", r"^remote\..*\.promisor$"))

    @functools.cached_property
    def tracked(self) -> list[str]:
        return self.git.fields("ls-files", "--cached")

    @functools.cached_property
    def untracked(self) -> list[str]:
        return self.git.fields("ls-files", "--others", "--exclude-standard")

    def ignored(self) -> list[str]:
        """Returns what git ignores. The names of folders end in a slash."""
        options = ("--others", "--ignored", "--exclude-standard", "--directory")
        return self.git.fields("ls-files", *options)

    def named(self, name: str) -> Commit | None:
        # A checkout in CI often has `origin/main` and no `main`.
        for each in (name, f"origin/{name}"):
            if found := self._resolved(each):
                return Commit(found, each)
        return None

    def head(self) -> Commit:
        if not (found := self._resolved("HEAD")):
            raise NoReference("this checkout has no commit")
        inside = f"{self._folder.relative_to(self.root).as_posix()}/".removeprefix("./")
        if not any(name.startswith(inside) for name in self.tracked):
            raise NoReference("git tracks no file of this project")
        return Commit(found, "HEAD")

    def merge_base(self) -> Commit | None:
        """Returns the merge base with the branch that this work is meant for."""
        given = filter(None, map(self._environment.get, _TARGET_VARIABLES))
        default = self.git.or_nothing("symbolic-ref", "--short", "refs/remotes/origin/HEAD")
        names = [*(form for name in given for form in (f"origin/{name}", name)), default]
        for name in filter(None, [*names, "main", "master"]):
            if tip := self.named(name):
                base = self.git.or_nothing("merge-base", "HEAD", tip.id)
                is_named = base == tip.id and tip.name != tip.id
                return (tip if is_named else self.by_id(base)) if base else None
        return None

    def by_id(self, commit: str) -> Commit:
        return Commit(commit, self.git("rev-parse", "--short", commit))

    def parents_of_changes(self, matters: Callable[[str, Difference], bool]) -> Iterator[str]:
        """Yields each commit before one that changed a file which matters, by first parents."""
        return (
            parent
            for parent, changes in self._history
            if any(itertools.starmap(matters, changes.items()))
        )

    def contents(self, blobs: Mapping[str, Blob]) -> dict[str, Path]:
        """Returns the blobs as files, as a checkout would write them, line ends included."""
        if wanted := [pair for pair in blobs.items() if pair not in self._fetched]:
            folder = self._temp / f"old-{next(self._numbers)}"
            entries = "".join(f"{blob.mode} {blob.id}\t{name}\0" for name, blob in wanted)
            index = folder.with_suffix(".index")
            self.git("update-index", "-z", "--index-info", given=entries, index=index)
            self.git("checkout-index", "--all", f"--prefix={folder.as_posix()}/", index=index)
            for name, blob in wanted:
                self._fetched[name, blob] = self._with_its_content(folder / name)
        return {name: self._fetched[name, blob] for name, blob in blobs.items()}

    def _with_its_content(self, file: Path) -> Path:
        """Fills an LFS pointer from the local store, since Git LFS itself could download it."""
        is_small = file.is_file() and not file.is_symlink() and file.stat().st_size < 1024
        if is_small and (pointer := _LFS_POINTER.match(file.read_bytes())):
            store = self.git.or_nothing("config", "lfs.storage") or "lfs"
            objects = self.root / self.git("rev-parse", "--git-common-dir") / store / "objects"
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(objects.joinpath(*map(os.fsdecode, pointer.group(2, 3, 1))), file)
        return file

    def _resolved(self, name: str) -> str:
        words = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return self.git.or_nothing(*words)

    @functools.cached_property
    def _index(self) -> Path:
        """A copy of git's index that knows which files have only been touched."""
        index = self._temp / "index"
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(self.root / self.git("rev-parse", "--git-path", "index"), index)
        self.git("update-index", "-q", "--unmerged", "--refresh", index=index)
        return index

    def _differences(self, commit: str) -> dict[str, Difference]:
        options = ("--raw", "--ignore-submodules")
        raw = self.git.fields("diff-index", *options, commit, index=self._index)
        found = {name: Difference(None) for name in self.untracked if not name.endswith("/")}
        for name, (then, is_gone) in _parsed(raw).items():
            found[name] = Difference(then, is_gone and name not in found)
        return {name: each for name, each in found.items() if not is_left_out(name)}

    @functools.cached_property
    def _history(self) -> list[tuple[str, dict[str, Difference]]]:
        commits = self.git("rev-list", "--first-parent", f"-n{_MOST_COMMITS}", "HEAD").split()
        pairs = dict(itertools.pairwise(commits))
        given = "".join(f"{commit} {parent}\n" for commit, parent in pairs.items())
        fields = iter(self.git("diff-tree", "--stdin", "-r", "-z", given=given).split("\0"))
        history: list[tuple[str, dict[str, Difference]]] = []
        for field in filter(None, fields):
            if field in pairs:
                history.append((pairs[field], {}))
            else:
                history[-1][1].update(_parsed([field, next(fields)]))
        return history


def is_left_out(name: str) -> bool:
    """Returns whether no copy of the checkout gets this file."""
    return "__pycache__" in name or is_installed(f"/{name}")


def _parsed(raw: list[str]) -> dict[str, Difference]:
    found = {}
    for details, name in zip(raw[::2], raw[1::2], strict=True):
        then, now, blob, *_ = details.removeprefix(":").split()
        if _SUBMODULE not in (then, now):
            found[name] = Difference(Blob(then, blob) if int(then) else None, not int(now))
    return found
