"""A git revision as the reference: its code, with today's tests, in a temporary folder.

The user's checkout, index and stash are only read.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ..rerun.invocation import Invocation, is_installed
from .overlay import Overlay
from .place import NoReference, Place

_LINK = "120000"  # git's mode for a symbolic link


class _Git:
    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self._folder, self._environment = folder, environment

    def __call__(self, *words: str, **variables: str) -> str:
        try:
            done = subprocess.run(
                ["git", *words],
                cwd=self._folder,
                env=self._environment | {"GIT_OPTIONAL_LOCKS": "0", **variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError:
            raise NoReference("git is not installed") from None
        if done.returncode:
            complaint = os.fsdecode(done.stderr).strip().partition("\n")[0]
            raise NoReference(f"git says: {complaint.removeprefix('fatal: ')}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def files(self, *options: str, **variables: str) -> list[str]:
        return [name for name in self("ls-files", "-z", *options, **variables).split("\0") if name]


def old_revision(given: str, invocation: Invocation, temp: Path, tests: Collection[Path]) -> Place:
    root = invocation.config.rootpath
    up = _Git(root, invocation.environment)("rev-parse", "--show-cdup")
    checkout = (root / up).resolve()
    git, export = _Git(checkout, invocation.environment), temp / (checkout.name or "checkout")
    commit = _commit(git, given)
    index = {"GIT_INDEX_FILE": str(temp / "index")}
    git("-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", commit, **index)
    git("checkout-index", "--all", f"--prefix={export}{os.sep}", **index)
    export.mkdir(exist_ok=True)
    staged = (entry.partition("\t") for entry in git.files("--stage", **index))
    Overlay(checkout, export, {test.resolve() for test in tests}).lay(
        git.files("--cached", "--others", "--exclude-standard"),
        set(git.files("--others", "--ignored", "--exclude-standard", "--directory")),
        [name for details, _, name in staged if details.startswith(_LINK)],
    )

    there = invocation.with_import_path([])
    there.moves = _moves(
        checkout, export, [root, there.folder, *{t.parent for t in tests}, *sys.path]
    )
    there.environment = {
        name: value if name in ("PATH", "VIRTUAL_ENV") else there.moved(value)
        for name, value in there.environment.items()
    }
    Path(there.moved(there.folder)).mkdir(parents=True, exist_ok=True)
    return Place(there.with_import_path(list(dict.fromkeys(_roots(checkout, export)))), checkout)


def _commit(git: _Git, given: str) -> str:
    try:
        return git("rev-parse", "--verify", "--quiet", f"{given}^{{commit}}")
    except NoReference:
        if git("rev-parse", "--is-shallow-repository") == "true":
            raise NoReference("this clone is shallow and lacks it; fetch it first") from None
        raise NoReference("it is neither a revision here nor an executable file") from None


def _moves(checkout: Path, export: Path, paths: Iterable[str | Path]) -> dict[str, str]:
    """The checkout has a further name for each link that leads into it."""
    moves = {str(checkout): str(export)}
    for path in (Path(os.path.abspath(each)) for each in paths):
        for folder in () if path.is_relative_to(checkout) else (*reversed(path.parents), path):
            if (real := folder.resolve()).is_relative_to(checkout):
                moves[str(folder)] = str(export / real.relative_to(checkout))
                break
    return moves


def _roots(checkout: Path, export: Path) -> Iterator[str]:
    """The folders from which the project's packages are imported, however they are installed."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.startswith("pytest_minimize") or name == "__main__":
            continue
        path = Path(file)
        if not is_installed(path):
            depth = name.count(".") + (path.stem == "__init__")
            for home in (folder.resolve() for folder in path.parents[depth : depth + 1]):
                if home.is_relative_to(checkout):
                    yield str(home)
        elif "." not in name and "site-packages" in path.parts:  # an installed copy of the project
            homes = (
                home for home in ("src", ".") if (export / home / name / "__init__.py").exists()
            )
            yield from (str(checkout / home) for home in homes)
