"""Releases of packages: those that a project pins, and installing others in a private folder."""

from __future__ import annotations

import contextlib
import fnmatch
import importlib.metadata
import os
import shutil
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..values.encodings import decode
from .git import NoReference, run_program

_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "pylock.*.toml")
_REQUIREMENT_FILES = ("*requirements*.txt", "*constraints*.txt", "requirements*.lock")


def holds_pins(name: str) -> bool:
    """Returns whether a path from the root of the checkout is a lock or requirements file."""
    patterns = (*_LOCK_FILES, *_REQUIREMENT_FILES)
    return any(fnmatch.fnmatch(f"/{name}", f"*/{pattern}") for pattern in patterns)


def pinned_in(file: Path) -> dict[str, set[str]]:
    """Returns the versions of each package. A lock file can hold several, for several systems."""
    pins: dict[str, set[str]] = {}
    with contextlib.suppress(OSError, tomllib.TOMLDecodeError, AttributeError, TypeError):
        text = decoded.text if (decoded := decode(file.read_bytes())) else ""
        is_lock = any(fnmatch.fnmatch(file.name, pattern) for pattern in _LOCK_FILES)
        for name, version in _locked(text) if is_lock else _required(text):
            pins.setdefault(canonicalize_name(name), set()).add(version)
    return pins


def _locked(text: str) -> Iterator[tuple[str, str]]:
    lock = tomllib.loads(text)
    packages = lock.get("package") or lock.get("packages", ())
    return ((each["name"], each["version"]) for each in packages if {"name", "version"} <= {*each})


def _required(text: str) -> Iterator[tuple[str, str]]:
    for line in text.replace("\\\n", " ").replace("\\\r\n", " ").splitlines():
        with contextlib.suppress(InvalidRequirement):
            wanted = Requirement(line.partition("#")[0].partition(" --")[0].strip())
            exact = (each for each in wanted.specifier if each.operator in ("==", "==="))
            yield from ((wanted.name, each.version) for each in exact if "*" not in each.version)


def install(
    pins: list[str],
    folder: Path,
    start: Path,
    variables: Mapping[str, str],
    check: Callable[[], None],
) -> None:
    """Installs just those releases, with the indexes that apply in `start`. Raises NoReference."""
    if uv := shutil.which("uv", path=variables.get("PATH")):
        installer = [uv, "pip", "install", "--python", sys.executable]
    else:
        installer = [sys.executable, "-P", "-m", "pip", "install", "--disable-pip-version-check"]
    words = [*installer, "--quiet", "--no-deps", f"--target={folder}", "--", *pins]
    code, _, errors = run_program(words, start, {**variables, "NO_COLOR": "1"}, check)
    if code:
        complaint = " ".join(os.fsdecode(errors).split())[-400:]
        raise NoReference(f"{'uv' if uv else 'pip'} says: {complaint}")


def unmet_requirements(folder: Path) -> Iterator[str]:
    """Yields what the releases in that folder ask for, and find neither there nor here."""
    for release in importlib.metadata.distributions(path=[str(folder)]):
        for wanted in map(Requirement, release.requires or ()):
            if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
                path = [str(folder), *sys.path]
                releases = importlib.metadata.distributions(name=wanted.name, path=path)
                found = next(iter(releases), None)
                if not (found and wanted.specifier.contains(found.version, prereleases=True)):
                    yield f"{wanted.name}{wanted.specifier}"
