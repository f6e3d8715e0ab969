"""What a rerun may do: that which the unchanged test does outside its temporary folders."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from pickle import dumps, loads
from typing import NamedTuple

from . import disk
from .audit import DESTRUCTIVE, FILE_VERBS, Action, Verb, refuse
from .disk import is_inside
from .journal import Journal
from .servers import Servers

PRIVATE = "\0"  # what follows in an effect may be secret, and is never shown
OWN_PROCESS = (Verb.SET, Verb.UNSET, Verb.ENTER)
LOOPBACK = r"localhost|127\.[\d.]+|::1?|0\.0\.0\.0|"
_TOKEN = re.compile(r"(\w+)")
_lstat = os.lstat


class Effect(NamedTuple):
    verb: Verb
    target: str


@dataclass
class Footprint:
    effects: set[Effect] = field(default_factory=set)
    # For names that are new in every run: ports, process ids, time stamps, random suffixes.
    patterns: set[Effect] = field(default_factory=set)
    files: dict[str, None] = field(default_factory=dict)  # in the order that it touches them
    changed: set[str] = field(default_factory=set)  # it does not leave these as it found them
    overwritten: set[str] = field(default_factory=set)  # those of them that were there before
    remade: set[str] = field(default_factory=set)  # it makes these anew, whatever they hold
    new_files_read: set[str] = field(default_factory=set)  # they changed during the real run
    unwatched: set[str] = field(default_factory=set)  # programs that it starts with no guard
    given_data: set[str] = field(default_factory=set)  # those of them that can read what it writes
    found: set[str] = field(default_factory=set)  # those that it changes, and that others made
    rewritten: set[str] = field(default_factory=set)  # real paths that its programs change further
    servers: set[str] = field(default_factory=set)  # that it tried to reach, and are off limits
    engines: set[str] = field(default_factory=set)  # of containers, from which it got no server
    down: set[str] = field(default_factory=set)  # addresses at which it found nothing listening
    has_got_through: bool = False  # to a server that is off limits, before it could be stopped
    is_for_other_code: bool = False  # any child may start that gets the guard
    holds_input: bool = False  # a program may get only the input that it got before
    # For unchanged tests in another order, which may see other variables and working folders.
    is_loose: bool = False

    def note(self, effect: Effect) -> None:
        self.effects.add(effect)
        if effect.verb in FILE_VERBS:
            self.files[effect.target] = None

    def allows(self, effect: Effect) -> bool:
        if effect in self.effects:
            return True
        verb, target = effect
        if verb is Verb.FEED and not self.holds_input:
            return True
        if self.is_loose and verb in OWN_PROCESS:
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
        """Adds one more run of the unchanged test."""
        effects = {e for e in run.effects if not (self.is_loose and e.verb in OWN_PROCESS)}
        absent = self.effects - effects
        for new in effects - self.effects if absent else ():
            if not self.allows(new):
                self.patterns.update(filter(None, (_pattern(old, new) for old in absent)))
        self.effects |= effects
        self.files |= run.files
        self.changed |= run.changed
        self.overwritten |= run.overwritten
        self.found |= run.found
        self.rewritten |= run.rewritten
        self.down |= run.down
        self.unwatched |= run.unwatched
        self.given_data |= run.given_data
        self.new_files_read |= run.new_files_read

    def destroyed(self) -> list[str]:
        """Returns the files and folders that the test deletes or overwrites."""
        verbs = DESTRUCTIVE | {Verb.OPEN_DATABASE}
        return sorted({target for verb, target in self.effects if verb in verbs})


def for_other_code(today: Footprint) -> Footprint:
    """Returns what an older version may do, given what today's does in the same place.

    It may change any file, since it gets copies. A program that the guard cannot see into gets
    only today's command line and input. Beyond loopback it reaches only the same hosts.
    """
    effects, patterns = set(today.effects), set(today.patterns)
    patterns |= {Effect(verb, ".*") for verb in (*FILE_VERBS, *OWN_PROCESS, Verb.LISTEN)}
    patterns.add(Effect(Verb.CONNECT, rf"\[?(?:{LOOPBACK})\]?:\d+|[/@].*"))
    return Footprint(effects, patterns, is_for_other_code=True)


def _pattern(old: Effect, new: Effect) -> Effect | None:
    """Returns a pattern for both, if they differ only in words that look generated."""
    ours, theirs = _TOKEN.split(old.target), _TOKEN.split(new.target)
    if old.verb is not new.verb or len(ours) != len(theirs) or ours[::2] != theirs[::2]:
        return None
    pieces, pairs = [], list(zip(ours, theirs, strict=True))
    # A part of a UUID is all digits only by chance.
    has_letters = any(one != other and not (one + other).isdigit() for one, other in pairs)
    for one, other in pairs:
        if one == other:
            pieces.append(re.escape(one))
        elif one.isdigit() and other.isdigit():
            digit = "[0-9a-f]" if has_letters else r"\d"
            pieces.append(f"{digit}{{{min(len(one), len(other))},}}")
        elif len(one) == len(other):
            differs_at = next(n for n in range(len(one)) if one[n] != other[n])
            stem = one[:differs_at].rpartition("_")[0]
            pieces.append(rf"{re.escape(stem)}\w{{{len(one) - len(stem)}}}")
        else:
            return None
    return Effect(new.verb, "".join(pieces))


class Native(NamedTuple):
    """The paths that a test hands to native code, which cannot be sent to a copy in another way."""

    paths: frozenset[str] = frozenset()
    functions: frozenset[tuple[str, str]] = frozenset()  # that get them, by module and dotted name


class Protection(NamedTuple):
    """What all the guards of one run go by."""

    journal: Journal
    servers: Servers | None  # None if every one may be reached
    is_strict: bool = True  # what cannot be copied must not be changed
    native: Native = Native()
    databases: str = ""  # the folder that lists the test databases which reruns have made
    may_reuse_databases: bool = True  # those that the user keeps with --reuse-db
    copied_from: str = ""  # the real project, if the tests run in a copy of it


class Rules(NamedTuple):
    protection: Protection
    folder: str  # the guard's own
    files: str  # the folder of its overlay
    scratch: tuple[str, ...]  # folders that are nobody else's; the first is its temporary root
    allowed: Footprint | None = None  # None allows anything
    # A file that is only added to gets a copy only inside these folders; None means everywhere.
    logs_in: tuple[str, ...] | None = None
    own_ports: frozenset[object] = frozenset()
    copies_new_files: bool = True
    is_as_in_a_plain_run: bool = False  # for the session of a new pytest on today's code

    @classmethod
    def inside(cls, temp: Path, protection: Protection, name: str = "guard") -> Rules:
        """Returns the rules of a guard that keeps all that it has in this temporary folder."""
        return cls(protection, str(temp / f".{name}"), str(temp / ".files"), (str(temp),))

    @property
    def name(self) -> str:
        """The name of its runner in the journal."""
        return self.scratch[0]

    def is_scratch(self, path: str) -> bool:
        return any(disk.is_inside(path, folder) for folder in self.scratch)

    def copies_log(self, path: str) -> bool:
        return self.logs_in is None or any(disk.is_inside(path, each) for each in self.logs_in)

    def may_rewrite(self, path: str) -> bool:
        """Returns whether a change to that real path counts as the work of a rerun's programs."""
        if disk.status(path) is None or self.allowed is None:
            return True
        return path in self.allowed.rewritten or bool(self.protection.journal.only_in)


def write_rules(rules: Rules) -> None:
    disk.make_folder(rules.folder)
    disk.write(disk.paths.join(rules.folder, "rules"), dumps(rules, 5))


def read_rules(folder: str) -> Rules:
    rules: Rules = loads(disk.read(disk.paths.join(folder, "rules")))
    return rules


class ReplayGuard:
    def __init__(self, temps: Iterable[Path], advice: str = "") -> None:
        self.refusal = ""
        self._temps = temps
        self._advice = advice
        self.allowed: Collection[str] = ()
        self._existed: dict[str, bool] = {}
        with tempfile.TemporaryFile() as probe:  # the file system's clock, which no test freezes
            self._began = os.fstat(probe.fileno()).st_ctime_ns

    def check(self, action: Action) -> None:
        verb, path, _ = action
        if verb not in FILE_VERBS:
            return
        if path not in self._existed:
            self._existed[path] = self._is_old(path)
        exempt = (*self.allowed, *map(os.path.realpath, self._temps))
        is_exempt = any(is_inside(path, folder) for folder in exempt)
        if verb in DESTRUCTIVE and self._existed[path] and not is_exempt:
            self.refusal = (
                f"pytest-minimize did not let the test {verb} {path}, "
                f"which the original test left alone.{self._advice}"
            )
            refuse(self.refusal)

    def _is_old(self, path: str) -> bool:
        try:
            if _lstat(path).st_ctime_ns < self._began:
                return True
        except OSError:
            return False
        # A folder looks new as soon as something is put in it.
        inside = (os.path.join(f, name) for f, _, names in os.walk(path) for name in names)
        return any(self._existed.get(file, self._is_old(file)) for file in inside)
