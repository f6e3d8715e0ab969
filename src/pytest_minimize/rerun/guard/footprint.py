"""What the unchanged test does to the world outside its temporary folders."""

from __future__ import annotations

import os
import re
import stat
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from .audit import DESTRUCTIVE, FILE_VERBS, Verb

FileState: TypeAlias = tuple[int, int] | None
PRIVATE = "\0"  # what follows in an effect may be secret, and is never shown
_OWN_PROCESS = (Verb.SET, Verb.UNSET, Verb.ENTER)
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
    new_files_read: set[str] = field(default_factory=set)  # they changed during the real run
    # For unchanged tests in another order, which may see other variables and working folders.
    is_loose: bool = False

    def note(self, effect: Effect) -> None:
        self.effects.add(effect)
        if effect.verb in FILE_VERBS:
            # The real run has deleted it too, so if it is there, this run made it.
            gone = effect.verb in (Verb.DELETE, Verb.DELETE_TREE)
            self.files_before.setdefault(effect.target, None if gone else file_state(effect.target))

    def allows(self, effect: Effect) -> bool:
        if effect in self.effects:
            return True
        verb, target = effect
        if self.is_loose and verb in _OWN_PROCESS:
            return True
        if self.is_loose and verb is Verb.START:
            command = target.partition(PRIVATE)[0] + PRIVATE
            if any(known.target.startswith(command) for known in self.effects):
                return True
        if verb in FILE_VERBS and any(
            known.verb is Verb.DELETE_TREE and is_inside(target, known.target)
            for known in self.effects
        ):
            return True
        return any(p.verb is verb and re.fullmatch(p.target, target, re.S) for p in self.patterns)

    def learn(self, run: Footprint) -> None:
        """Add one more run of the unchanged test."""
        effects = {e for e in run.effects if not (self.is_loose and e.verb in _OWN_PROCESS)}
        absent = self.effects - effects
        for new in effects - self.effects if absent else ():
            if not self.allows(new):
                self.patterns.update(filter(None, (_pattern(old, new) for old in absent)))
        self.effects |= effects
        self.files_before = run.files_before | self.files_before
        self.new_files_read |= run.new_files_read

    def destroyed(self) -> list[str]:
        """The files and folders that the test deletes or overwrites."""
        verbs = DESTRUCTIVE | {Verb.OPEN_DATABASE}
        return sorted({target for verb, target in self.effects if verb in verbs})

    def made_or_lost(self) -> list[str]:
        before = self.files_before
        return [p for p in self.changed_files() if None in (before[p], file_state(p))]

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
