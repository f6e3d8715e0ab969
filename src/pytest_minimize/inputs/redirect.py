"""Sending what Python reads from a data file to a private copy. The original is never touched."""

from __future__ import annotations

import contextlib
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..guard import redirect
from ..guard.patching import functions_named
from ..observe.reads import Reader, place_in


class FileInPlace(NamedTuple):
    input: str
    path: Path | None  # None if the candidate has no such file


class Redirection:
    def __init__(
        self,
        root: Path,
        copies: Mapping[str, FileInPlace],
        nowhere: Path,
        on_use: Callable[[str, bool], None],
    ) -> None:
        """`copies` go by their place below `root`. `on_use` gets an input, and if it is read."""
        self._root, self._copies, self._nowhere, self._on_use = root, copies, nowhere, on_use
        self._names = {place.rpartition("/")[2] for place in copies}

    @contextlib.contextmanager
    def in_effect(self, readers: Iterable[Reader]) -> Iterator[None]:
        with redirect.reading_from(self):
            for owner, name in functions_named(readers):
                redirect.hand_copies_to(owner, name)
            yield

    def path_for(self, path: Any, *, is_read: bool = True) -> Any:
        if (copy := self._copy_of(path)) is None:
            return path
        self._on_use(copy.input, is_read)
        new = copy.path or self._nowhere / os.path.basename(os.fsdecode(path))
        return redirect.like(path, str(new))

    def shows(self, path: Any) -> bool:
        """Returns whether a listing of its folder has it."""
        if (copy := self._copy_of(path)) is not None:
            self._on_use(copy.input, True)
        return copy is None or copy.path is not None

    def _copy_of(self, path: Any) -> FileInPlace | None:
        if not issubclass(type(path), str | bytes | pathlib.PurePath | os.DirEntry):
            return None
        if os.path.basename(os.fsdecode(path)) not in self._names:
            return None
        with contextlib.suppress(OSError, ValueError):
            return self._copies.get(place_in(self._root, path) or "")
        return None
