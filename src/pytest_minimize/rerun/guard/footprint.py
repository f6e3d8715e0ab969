"""What the unchanged test does to the world outside its temporary folders."""

from __future__ import annotations

import os
import re
import stat
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from .audit import DESTRUCTIVE, FILE_VERBS, Verb

FileState: TypeAlias = tuple[int, int] | None
_TOKEN = re.compile(r"(\w+)")
_lstat = os.lstat


class Effect(NamedTuple):
    verb: Verb
    target: str


def file_state(path: str) -> FileState:
    try:
        status = _lstat(path)
    except (OSError, ValueError):
        return None
    return (0, 0) if stat.S_ISDIR(status.st_mode) else (status.st_mtime_ns, status.st_size)


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


@dataclass
class Footprint:
    effects: set[Effect] = field(default_factory=set)
    # For names that are new in every run: ports, process ids, time stamps, random suffixes.
    patterns: set[Effect] = field(default_factory=set)
    files_before: dict[str, FileState] = field(default_factory=dict)

    def allows(self, effect: Effect) -> bool:
        if effect in self.effects:
            return True
        verb, target = effect
        if verb in FILE_VERBS and any(
            known.verb is Verb.DELETE_TREE and is_inside(target, known.target)
            for known in self.effects
        ):
            return True
        return any(p.verb is verb and re.fullmatch(p.target, target, re.S) for p in self.patterns)

    def learn(self, run: Footprint) -> None:
        """Add one more run of the unchanged test."""
        for new in run.effects - self.effects:
            if not self.allows(new):
                patterns = (_pattern(old, new) for old in self.effects - run.effects)
                self.patterns.update(filter(None, patterns))
        self.effects |= run.effects
        self.files_before = run.files_before | self.files_before

    def destroyed(self) -> list[str]:
        """The files and folders that the test deletes or overwrites."""
        verbs = DESTRUCTIVE | {Verb.OPEN_DATABASE}
        return sorted({target for verb, target in self.effects if verb in verbs})

    def changed_files(self) -> list[str]:
        return sorted(
            path for path, state in self.files_before.items() if file_state(path) != state
        )


def _pattern(old: Effect, new: Effect) -> Effect | None:
    """A pattern for both, if they differ only in words that look generated."""
    ours, theirs = _TOKEN.split(old.target), _TOKEN.split(new.target)
    if old.verb is not new.verb or len(ours) != len(theirs) or ours[::2] != theirs[::2]:
        return None
    pieces = []
    for one, other in zip(ours, theirs, strict=True):
        if one == other:
            pieces.append(re.escape(one))
        elif one.isdigit() and other.isdigit():
            pieces.append(rf"\d{{{min(len(one), len(other))},}}")
        elif len(one) == len(other):
            differs_at = next(n for n in range(len(one)) if one[n] != other[n])
            stem = one[:differs_at].rpartition("_")[0]
            pieces.append(rf"{re.escape(stem)}\w{{{len(one) - len(stem)}}}")
        else:
            return None
    return Effect(new.verb, "".join(pieces))
