"""The installed packages in which another environment differs from this one."""

from __future__ import annotations

import functools
import importlib.metadata
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from .copy import Files

_COMPILED = {".so", ".pyd", ".dll", ".dylib"}
_MISSING = 'raise ModuleNotFoundError("No module named {0!r}", name={0!r})\n'
_by_module = functools.cache(importlib.metadata.packages_distributions)


@dataclass(frozen=True, eq=False)
class Package:
    """A distribution. It is None on the side where it is not installed."""

    name: str
    old: Distribution | None
    new: Distribution | None

    @functools.cached_property
    def sides(self) -> tuple[dict[str, Path], dict[str, Path]]:
        """The old files and the new ones, by their names in site-packages."""
        return dict(_files(self.old)), dict(_files(self.new))

    @property
    def modules(self) -> set[str]:
        """The names of its top-level modules, on either side."""
        return {name.partition("/")[0].partition(".")[0] for side in self.sides for name in side}

    def old_files(self) -> Files:
        """Returns files that make it look as it did, if they come first on the import path."""
        old, new = self.sides
        if self.old:
            return old
        paths = (PurePosixPath(name) for name in new)
        tops = (p for p in paths if len(p.parts) == 1 + (p.name == "__init__.py"))
        modules = {p.parts[0].partition(".")[0] for p in tops if p.suffix in (".py", *_COMPILED)}
        return {f"{name}.py": _MISSING.format(name).encode() for name in modules}


def differing(old_path: Sequence[str], new_path: Sequence[str]) -> list[Package]:
    """Returns the packages that differ between two import paths."""
    old, new = _installed(old_path), _installed(new_path)
    names = sorted({*old, *new} - {"pytest-minimize"})
    packages = (Package(name, old.get(name), new.get(name)) for name in names)
    changed = (each for each in packages if _release(each.old) != _release(each.new))
    return [each for each in changed if each.old or not is_from_a_folder(each.new)]


def installed(names: Iterable[str]) -> list[Package]:
    """Returns the named packages that this Python has, as the new side."""
    found = _installed(sys.path)
    return [Package(n, None, found[n]) for n in map(canonicalize_name, names) if n in found]


def is_from_a_folder(distribution: Distribution | None) -> bool:
    """Returns whether it was installed from a folder, as the project itself is."""
    return '"dir_info"' in ((distribution and distribution.read_text("direct_url.json")) or "")


def package_of(module: str | None) -> str | None:
    """Returns the name of the distribution that holds a top-level module."""
    return next(iter(_by_module().get(module, ())), None) if module else None


def pins(modules: Iterable[str], *packages: str) -> list[str] | None:
    """Returns the requirements for those, or None if one of the modules is on no index."""
    names = {package_of(module) for module in {*modules} - sys.stdlib_module_names}
    if None in names:
        return None
    found = [importlib.metadata.distribution(n) for n in (*packages, *sorted(filter(None, names)))]
    if any(each.read_text("direct_url.json") for each in found):
        return None
    return list(dict.fromkeys(f"{each.name}=={each.version}" for each in found))


def script_header(requirements: list[str]) -> str:
    """Returns PEP 723 metadata, with which `uv run` or `pipx run` installs them."""
    return f"# /// script\n# dependencies = {json.dumps(requirements)}\n# ///\n"


def is_source(name: str) -> bool:
    """Returns whether a file is neither compiled code nor a record of the installer's."""
    path = PurePosixPath(name)
    return _COMPILED.isdisjoint(path.suffixes) and not path.parts[0].endswith("-info")


def _installed(path: Sequence[str]) -> dict[str, Distribution]:
    found = reversed(list(importlib.metadata.distributions(path=list(path))))
    named = (((each.metadata.get_all("Name") or [""])[0], each) for each in found)
    return {canonicalize_name(name): each for name, each in named if name}


def _release(distribution: Distribution | None) -> object:
    return distribution and (distribution.version, distribution.read_text("direct_url.json"))


def _files(distribution: Distribution | None) -> Iterator[tuple[str, Path]]:
    for file in (distribution.files if distribution else None) or ():
        is_inside = not file.is_absolute() and {"..", "__pycache__"}.isdisjoint(file.parts)
        if is_inside and (path := Path(file.locate())).is_file():
            yield file.as_posix(), path.resolve()  # an installer may link to its cache
