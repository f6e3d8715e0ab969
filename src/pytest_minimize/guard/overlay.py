"""Private copies of the paths that a rerun changes. The user's own files are only read.

A path is *claimed* just before it is changed: it is copied, and from then on the copy stands in
for it and for all below it. A claimed path with no copy has been deleted. A runner and its children
share one folder:

    claims          a line for each path that was claimed or given up
    copies/PATH     the copy of /PATH
    held/KEY/PATH   that copy, as a fixture that lives on has left it
"""

from __future__ import annotations

import contextlib
import enum
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from json import dumps, loads

from .. import system
from . import disk
from .disk import MOST_BYTES, CannotCopy, paths, real

DATABASE_PARTS = ("-journal", "-wal", "-shm")  # SQLite makes these with no audit event
_MOST_LINKS = 40
_MOST_TRIES = 50  # to copy a database between two of another program's writes
NO_FILES = ("/proc/", "/sys/", "/dev/fd/")


class Use(enum.StrEnum):
    """What a path is claimed for."""

    CHANGE = enum.auto()
    REPLACE = enum.auto()  # its content is about to go, so that is not copied
    # Other programs may be adding to these, so no copy of one ever takes the real one's place.
    APPEND = enum.auto()
    DATABASE = enum.auto()
    LINK = enum.auto()  # a way out of a checkout's copy, which only Python can follow


class Overlay:
    """The claims and copies in one folder. Paths are absolute, resolved, and the test's own."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.claims: dict[str, Use] = {}
        self.is_shared = False  # a child process may claim paths too
        self._copies: str = paths.join(folder, "copies")
        self._list: str = paths.join(folder, "claims")
        self._read_up_to = 0
        self._copied: dict[str, object] = {}  # the stamp that the real one had
        self._clean: dict[str, object] = {}  # the stamps of a copy that no rerun has changed
        self._held: dict[object, dict[str, str]] = {}  # in the order of their set-up
        self._may_ignore_case = disk.ignores_case(paths.dirname(folder))
        self.catch_up()

    def catch_up(self) -> None:
        """Learns what other processes have claimed. This runs for every file that is looked at."""
        if not real.access(self._list, real.F_OK):
            return
        lines = disk.read(self._list, self._read_up_to).rpartition(b"\n")[0]
        self._read_up_to += len(lines) + bool(lines)
        for path, use in map(loads, lines.splitlines()):
            if use:
                self.claims[path] = Use(use)
            else:
                self.claims.pop(path, None)

    def claim_of(self, path: str) -> str | None:
        """Returns the claimed path that this one is, or lies in."""
        claims = self.claims
        return next(filter(claims.__contains__, disk.above(path)), None) if claims else None

    def copy_of(self, path: str) -> str:
        return _below(self._copies, path)

    def locate(self, path: str) -> str:
        """Returns the place at which the rerun finds that path."""
        return self.copy_of(path) if self.claim_of(path) else path

    def public(self, path: str) -> str:
        """Returns the path that a copy stands in for, and any other path as it is."""
        if not path.startswith(self._copies + real.sep):
            return path
        rest = path[len(self._copies) :]
        return f"{rest[1]}:{rest[2:]}" if sys.platform == "win32" else rest

    def resolve(self, path: str, *, follow: bool) -> tuple[str, bool]:
        """Returns the path with its links followed, and whether the way there met a copy."""
        if sys.platform == "win32":
            folder, name = paths.split(paths.abspath(path))
            path = paths.realpath(path) if follow else paths.join(paths.realpath(folder), name)
            return self.public(path), bool(self.claim_of(self.public(path)))
        pending, done, links = self.public(path).split("/")[::-1], "", 0
        claim, has_met_one = "", path.startswith(self._copies)
        while pending:
            if (name := pending.pop()) == "..":
                done = done.rpartition("/")[0]
            elif name and name != ".":
                here = f"{done}/{name}"
                if not (claim and here.startswith(claim)):
                    here = self._as_claimed(here) if self._may_ignore_case else here
                    claim = f"{here}/" if here in self.claims else ""
                    has_met_one |= bool(claim)
                target = None
                if (pending or follow) and links < _MOST_LINKS and not here.startswith(NO_FILES):
                    target = _target_of(self._copies + here if claim else here)
                if target is None:
                    done = here
                else:
                    pending += self.public(target).split("/")[::-1]
                    done, links = "" if target.startswith("/") else done, links + 1
        return done or "/", has_met_one

    def _as_claimed(self, path: str) -> str:
        """Returns the spelling under which the path is claimed, if its folder ignores case."""
        folded = path.casefold()
        other = next((each for each in list(self.claims) if each.casefold() == folded), path)
        return other if other != path and disk.ignores_case(paths.dirname(other)) else path

    def names_in(self, folder: str) -> list[str]:
        """Lists a folder as the rerun sees it. Raises OSError."""
        names: list[str] = real.listdir(self.locate(folder))
        own = {paths.basename(p): p for p in list(self.claims) if paths.dirname(p) == folder}
        listed = dict.fromkeys((*names, *own))
        return [n for n in listed if n not in own or disk.status(self.copy_of(own[n]))]

    def claim(self, path: str, use: Use) -> list[str]:
        """Returns the paths that this has newly claimed. Raises CannotCopy."""
        if self.claim_of(path):
            return []
        parts = [path, *(path + part for part in DATABASE_PARTS if use is Use.DATABASE)]
        try:
            with self._locked():
                if self.claim_of(path):
                    return []
                parts = [part for part in parts if part not in self.claims]
                real.makedirs(paths.dirname(self.copy_of(path)), exist_ok=True)
                before = list(map(disk.stamp, parts))
                self._copy(parts, use)
                for part, stamp in zip(parts, before, strict=True):
                    is_plain = use is not Use.REPLACE and not disk.is_folder(self.copy_of(part))
                    self._copied[part] = stamp
                    self._clean[part] = self._stamps_of(part) if is_plain else None
                    self._note(part, use)
        except (OSError, CannotCopy) as error:
            cause = getattr(error, "strerror", None) or error
            raise CannotCopy(f"{path}, of which no private copy can be made: {cause}") from None
        return parts

    def add_link(self, path: str, target: str) -> None:
        self.claim(path, Use.LINK)
        with contextlib.suppress(OSError):  # Windows may not allow it
            real.symlink(target, self.copy_of(path), disk.is_folder(target))

    def give_up(self, path: str) -> None:
        """Takes back one claim, as if it had never been made."""
        self._note(path, None)
        if disk.status(self.copy_of(path)) and not (self.claim_of(path) or self._claims_in(path)):
            disk.remove(self.copy_of(path))

    def give_up_all(self, path: str, kept: Collection[str] = ()) -> None:
        """Lets the rerun see the real path again, and all in it but the `kept` files."""
        uses = {file: self.claims.get(file, Use.CHANGE) for file in kept}
        for inner in self._claims_in(path):
            self._note(inner, None)
        for file, use in uses.items():
            self._note(file, use)
        if path not in uses:
            self.give_up(path)

    def take_over(self, other: Overlay) -> None:
        """Starts from what the process that this one was forked from had made of its files."""
        other.catch_up()
        with self._locked() if other.claims else contextlib.nullcontext():
            disk.copy(other._copies, self._copies)
            for path, use in other.claims.items():
                self._note(path, use)

    def hold(self, key: object) -> None:
        """Makes the present state the one that `reset` returns to, until `release` gets the key."""
        self.catch_up()
        home, held = paths.join(self.folder, "held", real.urandom(6).hex()), {}
        for path in [each for each in self.outermost() if self.differences([each])]:
            real.makedirs(paths.dirname(saved := _below(home, path)), exist_ok=True)
            disk.copy(self.copy_of(path), saved)
            held[path] = saved
            self._clean.pop(path, None)
        self._held[key] = held

    def release(self, key: object) -> None:
        for path, saved in self._held.pop(key, {}).items():
            self._clean.pop(self.claim_of(path) or path, None)
            with contextlib.suppress(OSError):
                disk.remove(saved)

    def forget_held(self, path: str) -> None:
        """Forgets the held versions of a path whose real file now holds what its copy did."""
        for held in self._held.values():
            for inner in [each for each in held if disk.is_inside(each, path)]:
                del held[inner]

    def outermost(self) -> list[str]:
        """Returns the claimed paths that lie in no other."""
        return [path for path in self.claims if not self.claim_of(paths.dirname(path))]

    def is_untouched(self, path: str) -> bool:
        """Returns whether a claimed path's copy is known to be as `reset` would leave it."""
        return bool(self._clean.get(path)) and self._clean[path] == self._stamps_of(path)

    def is_as_copied(self, path: str) -> bool:
        return self.is_untouched(path) and not self._held_in(path)

    def is_outdated(self, path: str) -> bool:
        """Returns whether only the real file has changed since it was copied."""
        return self.is_as_copied(path) and self._has_moved_on(path)

    def differences(self, claimed: Iterable[str]) -> dict[str, bool]:
        """Returns each path that `reset` would change, and whether anything was there before."""
        found: dict[str, bool] = {}
        for path in claimed:
            if self.is_untouched(path) or (self._has_moved_on(path) and not self._held_in(path)):
                continue
            if not (now := disk.contents(self.copy_of(path))) and not self._held_in(path):
                found |= {each: True for each in disk.tree(path) if disk.status(each)}
                continue
            before = disk.contents(path)
            for inner, saved in self._held_in(path).items():
                rest = inner[len(path) :]
                before = {
                    n: was for n, was in before.items() if not disk.is_inside(path + n, inner)
                }
                before |= {rest + name: each for name, each in disk.contents(saved).items()}
            names = (name for name in {*now, *before} if now.get(name) != before.get(name))
            found |= {path + name: name in before for name in names}
        return found

    def reset(self) -> bool:
        """Undoes what a rerun did. Returns False if a file that is still open would not survive."""
        self.catch_up()
        in_use = self.open_files() if self.claims else set()
        for path in self.outermost():
            users = [file for file in in_use if disk.is_inside(file, path)]
            is_kept = users or self._held_in(path)
            if self.is_untouched(path) and (is_kept or not self._has_moved_on(path)):
                continue
            if is_kept:
                if self.differences([path]) or self._has_moved_on(path):
                    if any(map(self._has_a_log, users)) or not self._renew(path):
                        return False
                self._note_clean(path)
            else:
                self.give_up_all(path)
        return True

    def open_files(self) -> set[str]:
        """Returns the paths whose copies this process has open."""
        found = filter(None, map(system.path_of_descriptor, system.open_descriptors()))
        return {self.public(each) for each in found if each.startswith(self._copies)}

    def _renew(self, path: str) -> bool:
        """Puts a copy back as it was, and leaves its open files the same files."""
        use, held = self.claims[path], self._held_in(path)
        if use is Use.DATABASE and self._has_moved_on(path):
            return False  # a connection could mistake it for the version that it has cached
        if path not in held:
            stamp = disk.stamp(path)
            if not disk.status(path) and paths.isfile(self.copy_of(path)):
                return False  # whoever has it open would go on with a file that has no name
            self._fill(path, use, held)
            self._copied[path] = stamp
        for inner, saved in held.items():
            real.makedirs(paths.dirname(self.copy_of(inner)), exist_ok=True)
            disk.copy(saved, self.copy_of(inner))
        return True

    def _claims_in(self, path: str) -> list[str]:
        """Returns the claims below a path, which were made before it was claimed as a whole."""
        if not (disk.is_folder(path) or disk.is_folder(self.copy_of(path))):
            return []
        return [each for each in self.claims if each != path and disk.is_inside(each, path)]

    def _stamps_of(self, path: str) -> list[object]:
        return list(map(disk.stamp, disk.tree(self.copy_of(path))))

    def _note_clean(self, path: str) -> None:
        """Notes a copy's stamps, unless they could miss a change in this tick of the clock."""
        found, now = map(disk.status, disk.tree(self.copy_of(path))), disk.now(self.folder)
        is_settled = all(each is None or each.st_mtime_ns < now for each in found)
        self._clean[path] = self._stamps_of(path) if is_settled else None

    def _held_in(self, path: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for held in self._held.values():
            for each in (each for each in held if disk.is_inside(each, path)):
                found = {k: v for k, v in found.items() if not disk.is_inside(k, each)}
                found[each] = held[each]
        return found

    def _has_moved_on(self, path: str) -> bool:
        """Returns whether someone has changed the real file since it was copied."""
        return path in self._copied and self._copied[path] != disk.stamp(path)

    def _has_a_log(self, path: str) -> bool:
        """Returns whether a database has a transaction or a write-ahead log outside its file."""
        return any(disk.status(self.copy_of(path + part)) for part in DATABASE_PARTS)

    def _copy(self, parts: list[str], use: Use) -> None:
        if use is not Use.DATABASE:
            self._fill(parts[0], use, self.claims, is_replaced=use is Use.REPLACE)
            return
        # Another program may be writing. The copy is sound once a further pass finds no difference.
        for _ in range(_MOST_TRIES):
            passes = [self._fill(each, use, ()) for each in parts if not each.endswith("-shm")]
            if not any(passes):
                return
        raise CannotCopy("another program keeps changing it")

    def _fill(
        self, path: str, use: Use, skipped: Collection[str], *, is_replaced: bool = False
    ) -> bool:
        """Copies the real path. Returns whether the copy differed."""
        found, copy = disk.status(path), self.copy_of(path)
        is_long_log = found and use is Use.APPEND and found.st_size > MOST_BYTES
        if found and (is_long_log or is_replaced) and not stat.S_ISLNK(found.st_mode):
            if stat.S_ISDIR(found.st_mode):
                if disk.status(copy):
                    disk.remove(copy)
                disk.make_folder(copy)
            else:
                with disk.opened(copy, real.O_WRONLY | real.O_CREAT) as file:
                    real.ftruncate(file, found.st_size if is_long_log else 0)
            disk.take_attributes(found, copy)
            return True
        disk.check_size(path)
        try:
            return disk.copy(path, copy, skipped)
        except FileNotFoundError:  # it went while it was copied
            disk.copy(path, copy, skipped)
            return True

    def _note(self, path: str, use: Use | None) -> None:
        if use is None:
            self._copied.pop(path, None)
            self._clean.pop(path, None)
        disk.append(self._list, dumps([path, use]).encode())
        self.catch_up()
        if self.claims.get(path) is not use:
            raise OSError("a rerun has removed the list of copies")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        real.makedirs(self._copies, exist_ok=True)
        disk.append(lock := paths.join(self.folder, "lock"), b"")
        with disk.locked(lock):
            self.catch_up()
            yield


def _below(folder: str, path: str) -> str:
    return folder + (real.sep + path.replace(":", "", 1) if sys.platform == "win32" else path)


def _target_of(path: str) -> str | None:
    try:
        return str(real.readlink(path))
    except (OSError, ValueError):
        return None
