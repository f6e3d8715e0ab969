"""Paths to data files and folders. What shrinks is a private copy; the original is only read."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from .builder import built
from .contents import content_of, file_parts
from .shape import MOST_CHARACTERS, LeftWhole, Parts, Unbuildable
from .tree import Node, child_nodes

MOST_FILES = 5_000
_LONGEST_PATH = 1_000
_PROGRAM_STARTS = (b"\x7fELF", b"#!", b"MZ", b"\xcf\xfa\xed\xfe")


@dataclass(frozen=True)
class DataFiles:
    """Splits files. Folders, and paths given as text, count as data only under `homes`."""

    test_file: Path
    homes: Sequence[Path]

    def __call__(self, value: Any) -> Parts | None:
        is_text = type(value) is str
        if not (looks_like_a_path(value) if is_text else issubclass(type(value), Path)):
            return None
        try:
            path = Path(value).resolve()
            is_home = any(path.is_relative_to(home) and path != home for home in self.homes)
            if self.test_file.is_relative_to(path) or (is_text and not is_home):
                return None
            if path.is_file() and not is_program(path):
                return file_parts("file", Path(value).name, read(path), as_text=is_text)
            if path.is_dir() and is_home and not any(h.is_relative_to(path) for h in self.homes):
                return _folder(path, is_text)
        except (OSError, ValueError):
            pass
        return None


def looks_like_a_path(text: str) -> bool:
    return len(text) < _LONGEST_PATH and "\n" not in text and bool(re.search(r"[./\\]\w", text))


def is_program(path: Path) -> bool:
    with path.open("rb") as file:
        return os.access(path, os.X_OK) and file.read(4).startswith(_PROGRAM_STARTS)


def read(path: Path) -> bytes:
    """Returns the file's bytes. Raises LeftWhole if they are too many, or not all of its data."""
    check_sizes([path.stat().st_size])
    if (log := path.with_name(f"{path.name}-wal")).exists() and log.stat().st_size:
        raise LeftWhole("a part of that database is still in its write-ahead log")
    return path.read_bytes()


def check_sizes(sizes: Sequence[int]) -> None:
    if len(sizes) > MOST_FILES:
        raise LeftWhole(f"it holds more than {MOST_FILES:,} files")
    if sum(sizes) > MOST_CHARACTERS:
        raise LeftWhole(f"it is larger than {MOST_CHARACTERS:,} bytes")


def entry_parts(name: str, content: bytes) -> Parts:
    """Takes a folder's file apart. One that cannot be unpacked can still go as a whole."""
    try:
        return file_parts("entry", name, content)
    except LeftWhole:
        return Parts("sealed entry", [content], {"name": name})


def _folder(root: Path, is_text: bool) -> Parts | None:
    files_found, empty, sizes = {}, [], list[int]()
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for path in (Path(folder, name) for name in (*folders, *sorted(files))):
            name = path.relative_to(root).as_posix()
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                return None  # a copy could lead back to the original
            if path.is_file():
                files_found[name] = path
                sizes.append(path.stat().st_size)
            elif not any(path.iterdir()):
                empty.append(name)
        check_sizes(sizes)
    entries = [entry_parts(name, path.read_bytes()) for name, path in files_found.items()]
    details = {"name": root.name, "as_text": is_text, "empty": tuple(empty)}
    return Parts("folder", entries, details) if entries else None


def below(folder: Path, name: str) -> Path:
    """Returns that path in the folder, if it is one. Anyone may have written a replay file."""
    forms = PurePosixPath(name), PureWindowsPath(name)
    if not name or any(form.anchor or ".." in form.parts for form in forms):
        raise Unbuildable(f"{name!r} is not the name of a file")
    return folder / name


def write(node: Node, folder: Path) -> Path:
    path = below(folder, node.details["name"])
    if node.kind == "folder":
        path.mkdir(parents=True, exist_ok=True)
        for name in node.details["empty"]:
            below(path, name).mkdir(parents=True)
        for entry in child_nodes(node):
            write(entry, path)
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content_of(node, built))
    return path
