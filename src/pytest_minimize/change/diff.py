"""All that differs between an old version of some files and today's, and any mix of the two."""

from __future__ import annotations

import functools
import io
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..values.encodings import BOM, decode
from ..versions.copy import Files
from .alignment import line_edits
from .edit import Edit, Kind, in_order, words_of
from .python import SourceComparison
from .statements import Statement, is_valid, parse

_LARGEST_TEXT = 2_000_000  # bytes; a larger file is one edit


class Versions(NamedTuple):
    """The two versions of one file. Each is None where it does not exist."""

    old: Path | None
    today: Path | None


class Text(NamedTuple):
    lines: list[str]
    encoding: str
    bom: str

    @property
    def line_end(self) -> str:
        return "\r\n" if self.lines and self.lines[0].endswith("\r\n") else "\n"

    def encoded(self, lines: list[str]) -> bytes:
        ended = (line if line.endswith("\n") else line + self.line_end for line in lines[:-1])
        return "".join([self.bom, *ended, *lines[-1:]]).encode(self.encoding)


class Diff:
    def __init__(self, versions: Mapping[str, Versions], beside: Files) -> None:
        """`beside` are the files that every mix has to bring along."""
        self.versions, self._beside = versions, beside
        self.text = functools.cache(_text)
        self.statements = functools.cache(self._statements)
        self._edits: dict[str, list[Edit]] = {}
        self._restoring: defaultdict[str, list[Edit]] = defaultdict(list)  # by name
        self._old_words = functools.cache(functools.partial(_words, self.old_lines))
        self._new_words = functools.cache(functools.partial(_words, self.new_lines))
        self._mixed = functools.lru_cache(2 * len(versions))(self._mix)
        for name, (_, today) in versions.items():
            if today is None:
                self.edits(name)

    def whole(self, name: str) -> Edit:
        (old, today), path = self.versions[name], PurePosixPath(name)
        if old and today:
            return Edit(name)
        stem = path.parent.name if path.stem == "__init__" else path.stem
        edit, module = Edit(name, kind=Kind.FILE), frozenset(words_of(stem)[-1:])
        return replace(edit, restores=module) if old else replace(edit, defines=module)

    def edits(self, name: str) -> list[Edit]:
        if name not in self._edits:
            self._edits[name] = edits = self.between(name, self.versions[name].old)
            for edit in edits:
                for restored in edit.restores:
                    self._restoring[restored].append(edit)
        return self._edits[name]

    def between(self, name: str, old_file: Path | None, *, exactly: bool = False) -> list[Edit]:
        """Returns the edits since the old file. With `exactly`, layout and comments count."""
        old, today = self.text(old_file), self.text(self.versions[name].today)
        if not (old and today):
            return [self.whole(name)]
        if exactly:
            return list(line_edits(name, old.lines, today.lines))
        lines = with_line_end(old.lines, today.line_end)
        if name.endswith(".py") and (before := parse(lines)) is not None:
            if (now := parse(today.lines)) is not None:
                return list(SourceComparison(name, lines, today.lines).of_modules(before, now))
        keys = lines, with_line_end(today.lines, today.line_end)
        return list(line_edits(name, lines, today.lines, keys))

    def completed(self, edits: Iterable[Edit], *, supplies: bool) -> frozenset[Edit]:
        """Adds what the edits need, and with `supplies` what their old lines name and is gone."""
        found, pending = set[Edit](), list(edits)
        while pending:
            if (edit := pending.pop()) not in found:
                found.add(edit)
                pending += edit.needs
                pending += self._named_by(edit) if supplies else ()
        return frozenset(found)

    def without_those_in_use(self, undone: frozenset[Edit]) -> frozenset[Edit]:
        """Returns the edits, less the new definitions that a remaining changed line names."""
        defining = defaultdict(list)
        for edit in undone:
            for name in edit.defines:
                defining[name].append(edit)
        known = (edit for edits in self._edits.values() for edit in edits)
        pending, kept = [e for e in known if e not in undone] if defining else [], set[Edit]()
        while pending:
            edit = pending.pop()
            for name in defining.keys() & self._new_words(edit):
                used = {each for each in defining[name] if _reaches(edit, each)} - kept
                kept |= used
                pending += used
        return undone - kept - {edit for edit in undone if not kept.isdisjoint(edit.needs)}

    def changed_files(self, undone: Collection[Edit]) -> Files | None:
        """Returns the mixed files, or None if one would not parse or could not be encoded."""
        files: dict[str, Path | bytes | None] = {}
        for name, group in itertools.groupby(in_order(undone), lambda edit: edit.file):
            edits = tuple(group)
            if any(edit.old is None for edit in edits):
                files[name] = self.versions[name].old
            elif (content := self._mixed(edits)) is None:
                return None
            else:
                files[name] = content
        return files

    def files(self, undone: Collection[Edit]) -> Files | None:
        changed = self.changed_files(undone)
        return None if changed is None else {**self._beside, **changed}

    def old_lines(self, edit: Edit) -> list[str]:
        if edit.old is not None:
            return list(edit.old)
        return text.lines if (text := self.text(self.versions[edit.file].old)) else []

    def new_lines(self, edit: Edit) -> list[str]:
        lines = text.lines if (text := self.text(self.versions[edit.file].today)) else []
        return lines if edit.old is None else lines[edit.start : edit.end]

    def _statements(self, name: str) -> list[Statement]:
        """Returns the outermost ones of today's file."""
        text = name.endswith(".py") and self.text(self.versions[name].today)
        return (parse(text.lines) or []) if text else []

    def _named_by(self, edit: Edit) -> Iterator[Edit]:
        for name in self._old_words(edit) & self._restoring.keys():
            yield from (each for each in self._restoring[name] if _reaches(edit, each))

    def _mix(self, edits: tuple[Edit, ...]) -> bytes | None:
        name, position, lines = edits[0].file, 0, list[str]()
        text = self.text(self.versions[name].today)
        assert text
        for edit in edits:
            if edit.start >= position:  # or else it lies within a definition that has gone
                lines += (*text.lines[position : edit.start], *(edit.old or ()))
                position = edit.end
        try:
            content = text.encoded(lines + text.lines[position:])
        except UnicodeError:
            return None
        return content if not name.endswith(".py") or is_valid(content) else None


def _words(lines_of: Callable[[Edit], list[str]], edit: Edit) -> frozenset[str]:
    return frozenset(() if edit.kind is Kind.DOCSTRING else words_of(lines_of(edit)))


def _reaches(edit: Edit, definition: Edit) -> bool:
    # An import in another file is of use only to an import.
    is_importing = edit.kind in (Kind.IMPORT, Kind.FILE)
    return definition.kind is not Kind.IMPORT or definition.file == edit.file or is_importing


def with_line_end(lines: Iterable[str], end: str) -> list[str]:
    return [line.removesuffix("\n").removesuffix("\r") + end for line in lines]


def _text(path: Path | None) -> Text | None:
    if path is None or path.is_symlink() or os.path.getsize(path) > _LARGEST_TEXT:
        return None
    if (decoded := decode(path.read_bytes())) is None:
        return None
    lines = io.StringIO(decoded.text, newline="\n").readlines()
    return Text(lines, decoded.encoding, BOM if decoded.has_bom else "")
