"""The data files of the project that a test, its fixtures or the code under test read."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import posixpath
import shutil
import tempfile
import types
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from ..observe.reads import Read, Reader, Reads, handed_to_native_code, is_data
from ..remarks import Phrase
from ..steps.code import FileUse
from ..values import disk
from ..values.capture import capture
from ..values.contents import file_parts
from ..values.inputs import resolved
from ..values.kinds.files import FILES
from ..values.shape import LeftWhole, Parts
from ..values.tree import Node, node_at, nodes
from .candidate import Candidate, Source, Survey
from .redirect import FileInPlace, Redirection
from .source import Context, InputSource

_MOST_APART = 8  # more files from one folder are one input


class _Written(NamedTuple):
    tree: Node
    folder: Path
    state: object


class Files(InputSource):
    """The name of such an input is its place below pytest's root, after `./`."""

    source = Source.FILE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._root = Path(os.path.realpath(context.item.config.rootpath))
        self._reads: Reads | None = None
        self._written: dict[str, _Written] = {}
        self.used: set[str] = set()  # by the last rerun
        self._ever_read: set[str] = set()
        self._lasting = defaultdict[str, set[str]](set)  # the higher-scoped fixtures that read each
        self._versions = itertools.count(1)

    def before_survey(self, survey: Survey) -> None:
        live, sources = self.context.live, self.context.sources
        self._reads = Reads(self._root, sources.is_test_code, lambda: live.being_set_up)

    @contextlib.contextmanager
    def applied(self, candidate: Candidate, item: pytest.Item) -> Iterator[None]:
        if self._reads and not candidate.plan.functions and not candidate.files:
            with self._reads.recording():
                yield
            return
        trees = {name: tree_of(candidate, name) for name in candidate.files}
        for name in self._written.keys() | trees.keys():
            self._renew(name, trees.get(name))
        self.used = {name for name in trees if self.context.live.any_set_up(self._lasting[name])}
        if not trees:
            yield
            return
        folders = {name: written.folder for name, written in self._written.items()}
        copies = {
            place: FileInPlace(name, disk.below(folders[name], place) if is_kept else None)
            for name, tree in trees.items()
            for place, is_kept in _places(tree)
        }
        readers = {Reader(*each) for tree in trees.values() for each in tree.details["readers"]}
        nowhere = next(iter(folders.values())) / ".absent"
        with Redirection(self._root, copies, nowhere, self._note_use).in_effect(readers):
            yield

    def survey_call(self, frame: types.FrameType, event: str, returned: object) -> bool:
        """Returns False if it need not hear of that function and its caller again in this line."""
        return self._reads is not None and self._reads.hear_call(frame, event, returned)

    def after_survey(self, survey: Survey) -> None:
        reads, self._reads = self._reads, None
        assert reads
        reads.note_unseen_writes()
        survey.handed = handed_to_native_code(reads.handed)
        files = {place: read for place, read in reads.files.items() if _feeds(place, reads, survey)}
        keep = {posixpath.normpath(name) for name in self.context.settings.keep}
        for place, members in _grouped(files, reads.listed).items():
            name = f"./{place}".replace("#", "%23").removesuffix(".")
            own = [files[member] for member in members]
            self._lasting[name].update(*(read.lasting for read in own))
            survey.facts.file_uses[name] = use = FileUse(
                lines={line for read in own for line in read.lines},
                is_opened=any(read.is_opened for read in own),
                is_read_last=all(read.after == reads.project_calls > 0 for read in own),
                is_placed_by_the_test=self._is_placed_by_the_test(members[0], reads),
            )
            try:
                if keep & {place, *members}:
                    survey.left_whole[name] = Phrase.KEPT_AS_ASKED()
                else:
                    parts = self._parts(place, {member: files[member] for member in members}, reads)
                    survey.add(capture({name: parts}).inputs, self.source)
            except (LeftWhole, OSError) as limit:
                survey.left_whole |= {name: str(limit)} if use.is_opened or own[0].readers else {}
            with contextlib.suppress(OSError):
                survey.sizes[name] = sum((self._root / each).stat().st_size for each in members)

    def discard_copies(self) -> None:
        while self._written:
            shutil.rmtree(self._written.popitem()[1].folder, ignore_errors=True)

    def _note_use(self, name: str, is_read: bool) -> None:
        """A cache that has read the copy once may only look whether it has changed."""
        if is_read:
            self._ever_read.add(name)
        if name in self._ever_read:
            self.used.add(name)
            self._lasting[name].update(self.context.live.being_set_up)

    def _renew(self, name: str, tree: Node | None) -> None:
        """A copy stays while it is right, and so do the higher-scoped fixtures that read it."""
        old = self._written.get(name)
        if old and old.tree == tree and old.state == _state(old.folder):
            return
        self.context.live.drop_named(self._lasting[name])
        self._ever_read.discard(name)
        if old:
            shutil.rmtree(self._written.pop(name).folder, ignore_errors=True)
        if tree:
            folder = Path(tempfile.mkdtemp(prefix="minimize-data-"))
            self._written[name] = _Written(tree, folder, None)
            disk.write(tree, folder)
            version = next(self._versions)
            for path in folder.rglob("*"):  # a cache may go by the time of the last change
                os.utime(path, (changed := path.stat().st_mtime + version, changed))
            self._written[name] = _Written(tree, folder, _state(folder))

    def _is_placed_by_the_test(self, place: str, reads: Reads) -> bool:
        around = {place, *(folder.as_posix() for folder in Path(place).parents[:-1])}
        is_among_tests = self.context.sources.is_among_the_tests(str(self._root / place))
        is_named = not around.isdisjoint(reads.named_by_the_test)
        return is_among_tests or is_named or not reads.files[place].is_absolute

    def _parts(self, place: str, files: dict[str, Read], reads: Reads) -> Parts:
        contents = {}
        for member, read in files.items():
            if isinstance(read.content, LeftWhole):
                raise read.content
            contents[member] = read.content
        readers = {tuple(r) for read in files.values() if not read.is_opened for r in read.readers}
        details = {"as_text": False, "readers": tuple(sorted(readers))}
        if place in files:
            digest = _digest([contents[place]])
            return file_parts("file", place, contents[place], digest=digest, **details)
        # The failure may have come before the others in a listed folder were read.
        suffixes = {posixpath.splitext(member)[1] for member in files}
        folders = (self._root / each for each in reads.listed if _is_within(each, place))
        beside = (path for folder in folders for path in folder.iterdir())
        others = [path for path in beside if path.suffix in suffixes and is_data(path, self._root)]
        disk.check_sizes([path.stat().st_size for path in others])
        for path in others:
            if (member := path.relative_to(self._root).as_posix()) not in {*reads.written, *files}:
                contents[member] = path.read_bytes()
        inside = {posixpath.relpath(m, place): contents[m] for m in sorted(contents)}
        details |= {"name": place, "empty": (), "members": tuple(inside)}
        entries = list(itertools.starmap(disk.entry_parts, inside.items()))
        return Parts("folder", entries, details | {"digest": _digest(list(inside.values()))})


def tree_of(candidate: Candidate, name: str) -> Node:
    tree = resolved(candidate.inputs, name)
    assert isinstance(tree, Node)
    return tree


def has_changed(tree: Node, root: Path) -> bool:
    """Returns whether the original has changed since it was shrunk. That may be the fix."""
    try:
        contents = [disk.below(root, place).read_bytes() for place, _ in _places(tree)]
    except FileNotFoundError:
        return False  # as on another machine, where the copy can stand in
    return bool(_digest(contents) != tree.details["digest"])


def _digest(contents: Sequence[bytes]) -> str:
    """Ignores the kind of line ends, which git may change."""
    return hashlib.sha256(b"\0".join(contents).replace(b"\r\n", b"\n")).hexdigest()[:16]


def _places(tree: Node) -> Iterator[tuple[str, bool]]:
    """Yields the place of each of the original's files, and whether it is still there."""
    if tree.kind == "file":
        yield tree.details["name"], True
        return
    kept = {node_at(tree, (n,)).details["name"] for n in range(len(tree.children))}
    for member in tree.details["members"]:
        yield posixpath.normpath(f"{tree.details['name']}/{member}"), member in kept


def _state(folder: Path) -> object:
    found = ((path, path.stat()) for path in folder.rglob("*"))
    return {path: (status.st_size, status.st_mtime_ns) for path, status in found}


def _feeds(place: str, reads: Reads, survey: Survey) -> bool:
    """Returns whether the file is read, and is no other input already, by path or by value."""
    read, facts = reads.files[place], survey.facts
    if place in reads.written or not (read.is_opened or read.readers) or read.content == b"":
        return False
    copied = (node for node in nodes(survey.original.inputs) if node.kind in FILES)
    if any(f"/{place}".endswith(f"/{node.details['name']}") for node in copied):
        return False
    makers = (f.function for f in facts.fixtures if f.name in facts.data and f.function)
    return not any(
        file == maker.file and maker.at(line, None) is not None
        for maker in (facts.functions[key] for key in makers)
        for file, line in read.lines
    )


def _is_within(place: str, folder: str) -> bool:
    return folder in (".", place) or place.startswith(f"{folder}/")


def _grouped(files: Collection[str], listed: Collection[str]) -> dict[str, list[str]]:
    """A file goes with the outermost folder from which listings led down to it."""
    counts = Counter(map(posixpath.dirname, files))
    groups = defaultdict(list)
    for place in files:
        top = place
        while top != "." and (folder := posixpath.dirname(top) or ".") in listed:
            top = folder
        if top == place and counts[posixpath.dirname(place)] > _MOST_APART:
            top = posixpath.dirname(place) or "."
        groups[top].append(place)
    return groups
