"""What becomes of the files that a rerun changes: which get a private copy, and which cannot."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NoReturn

from .. import events
from . import disk
from .disk import CannotCopy, paths, real
from .overlay import NO_FILES, Overlay, Use
from .programs import WORD
from .redirect import like
from .rules import Footprint, Native, Rules

_LONGEST_PATH = 4096


class PrivateFiles:
    def __init__(self, rules: Rules, give_up: Callable[[str], NoReturn]) -> None:
        """`give_up` is told of a path that cannot be kept safe, and why."""
        self.rules = rules
        self.overlay = Overlay(rules.files)
        self.seen = Footprint()
        self.has_shown_its_own = False  # the real files hold changes that no fixture has made
        self.has_started_a_program = False
        self._give_up = give_up
        self._began = disk.now(rules.folder)
        self._listed: set[str] = set()
        self._made: set[str] = set()  # new paths that got no copy
        self._old: set[str] = set()  # they were there before this process began
        self._shown: dict[str, dict[str, str]] = {}  # what was put at each real path

    def claim(self, path: str, use: Use, *, is_needed: bool = False) -> list[str]:
        rules, folder = self.rules, paths.dirname(path)
        if self.overlay.claim_of(path) or rules.is_scratch(path) or disk.is_for_bytecode(path):
            return []
        found = disk.status(path)
        if use is Use.APPEND and not rules.copies_log(path):
            return []
        if not (is_needed or rules.copies_new_files):
            self._made.update([] if found else [path])
            if not self._made.isdisjoint(disk.above(path)):
                return []
        # If the real call is bound to fail, it has to fail for the rerun too.
        is_written = found and not paths.islink(path) and real.access(path, os.W_OK)
        if path.startswith(NO_FILES) or not (is_written or real.access(folder, os.W_OK)):
            return []
        if not disk.is_folder(folder):
            return []
        if found and not self._is_new(path):
            self._old.add(path)
            self.seen.found.add(path)
        try:
            return self.overlay.claim(path, use)
        except CannotCopy as error:
            if rules.protection.is_strict:
                self._give_up(str(error))
            return []

    def note_listing(self, folder: str) -> None:
        self._listed.add(folder)

    def handed_over(self, value: Any) -> Any:
        if not issubclass(type(value), str | os.PathLike):
            return value
        with events.unheard:
            text = real.fsdecode(value)
            if not 0 < len(text) < _LONGEST_PATH or "\0" in text:
                return value
            path = self.overlay.resolve(paths.join(real.getcwd(), text), follow=True)[0]
            if path in self.rules.protection.native.paths:
                if self.overlay.is_outdated(path):  # other native code has written the real one
                    self.overlay.give_up_all(path)
                self.claim(path, Use.CHANGE)
            return like(value, self.overlay.copy_of(path)) if self.overlay.claim_of(path) else value

    def with_own_logs(self, word: Any, folder: str) -> Any:
        """Returns a word of a command line, with the copy of each log or database that it names."""

        def own(name: re.Match[str]) -> str:
            path = self.overlay.resolve(paths.join(folder, name[0]), follow=True)[0]
            is_own = self.overlay.claims.get(path) in (Use.APPEND, Use.DATABASE)
            return self.overlay.copy_of(path) if is_own else name[0]

        if not self.overlay.claims or not isinstance(word, str | os.PathLike):
            return word
        return like(word, WORD.sub(own, real.fsdecode(word)))

    def show(self, claimed: Iterable[str], *, is_lasting: bool) -> None:
        """Puts these copies at their real paths, for code that cannot be sent to them."""
        overlay, rules = self.overlay, self.rules
        in_use = overlay.open_files()
        for path in list(claimed):
            if overlay.claims[path] in (Use.APPEND, Use.DATABASE, Use.LINK):
                continue
            copy, differences = overlay.copy_of(path), overlay.differences([path])
            self.has_shown_its_own |= bool(differences) and not is_lasting
            self._note(differences)
            if not overlay.is_as_copied(path):
                if (version := disk.contents(copy)) != disk.contents(path):
                    self._replace(path, copy, is_shared=rules.may_rewrite(path))
                    self._shown[path] = version
            if disk.is_inside(folder := overlay.public(real.getcwd()), path):
                real.chdir(folder)
            overlay.forget_held(path)
            overlay.give_up_all(path, [file for file in in_use if disk.is_inside(file, path)])

    def before_change_in_place(self, path: str) -> None:
        """Saves a path for a call that has got past the wrappers, as through a kept reference."""
        if claimed := self.overlay.claim_of(path):
            self.show([claimed], is_lasting=False)
        if self.rules.copies_new_files or disk.status(path):
            self.has_shown_its_own = True
            self._replace(path, None, is_shared=True)

    def after_rerun(self) -> None:
        """Notes what the rerun has changed."""
        self.overlay.catch_up()
        self.remove_what_others_made()
        self.seen.rewritten |= {p for p, was in self._shown.items() if disk.contents(p) != was}
        self._note(self.overlay.differences(self.overlay.outermost()))

    def native_among(self, handed: Mapping[str, Collection[tuple[str, str]]]) -> Native:
        """Returns the paths that were handed to native code, and that the rerun has changed."""
        changed = {folder for path in self.seen.files for folder in disk.above(path)}
        root, found = self.rules.protection.journal.root, dict[str, Collection[tuple[str, str]]]()
        for given, functions in handed.items():
            path = self.overlay.resolve(given, follow=True)[0]
            is_written = paths.isfile(path) and self._is_new(path)
            if (path in changed or is_written) and not disk.is_inside(root, path):
                found |= {} if self.rules.is_scratch(path) else {path: functions}
        return Native(frozenset(found), frozenset().union(*found.values()))

    def contents(self, changed: Iterable[str]) -> dict[str, bytes | None]:
        """Returns what the rerun has left at these paths, with None for anything but a file."""
        located = ((path, self.overlay.locate(path)) for path in changed)
        return {p: disk.read(copy) if paths.isfile(copy) else None for p, copy in located}

    def lay_out(self, contents: Mapping[str, bytes | None]) -> None:
        """Gives the copies these contents, as if a rerun had left them."""
        for path, content in sorted(contents.items()):
            self.claim(path, Use.CHANGE)
            if (copy := self.overlay.locate(path)) != path:
                with contextlib.suppress(OSError):
                    if content is None:
                        disk.remove(copy)
                    else:
                        with disk.opened(copy, real.O_WRONLY | real.O_CREAT | real.O_TRUNC) as file:
                            disk.write_all(file, content)

    def remove_what_others_made(self) -> None:
        """Removes each real file that native code or a program made, and the test has deleted.

        One that it only found in a listing is more likely somebody else's.
        """
        overlay, old = self.overlay, self._old | (self.rules.allowed or self.seen).found
        listed = functools.cache(lambda: {overlay.resolve(p, follow=True)[0] for p in self._listed})
        for path in overlay.outermost():
            if disk.status(overlay.copy_of(path)) or not disk.status(path):
                continue
            is_named = self.has_started_a_program or paths.dirname(path) not in listed()
            is_shown = any(disk.is_inside(path, p) or disk.is_inside(p, path) for p in self._shown)
            is_kept = is_shown or path in old or overlay.claims[path] is Use.DATABASE
            if is_named and not is_kept and all(map(self._is_new, disk.tree(path))):
                disk.remove(path)
                overlay.give_up_all(path)

    def _replace(self, path: str, version: str | None, *, is_shared: bool) -> None:
        protection = self.rules.protection
        try:
            protection.journal.replace(path, version, self.rules.name, is_shared=is_shared)
        except CannotCopy as error:
            if protection.is_strict:
                self._give_up(str(error))

    def _note(self, differences: dict[str, bool]) -> None:
        self.seen.changed.update(differences)
        self.seen.overwritten.update(path for path, was_there in differences.items() if was_there)

    def _is_new(self, path: str) -> bool:
        found = disk.status(path)
        return found is None or min(found.st_mtime_ns, found.st_ctime_ns) >= self._began
