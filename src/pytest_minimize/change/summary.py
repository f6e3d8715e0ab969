"""A reduced change as plain data, for reports."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

from .alignment import line_edits
from .diff import Diff
from .edit import Edit, in_order
from .moves import new_definitions

_MOST_FILES = 20  # whole ones; comparing the lines of more could take minutes


@dataclass(frozen=True)
class Hunk:
    file: str
    line: int  # in today's file: the first added one, or where the removed ones stood
    removed: list[str]
    added: list[str]
    within: str = ""  # the function or class


@dataclass(frozen=True)
class CommitTitle:
    """A commit that made some of the edits."""

    id: str
    subject: str


@dataclass(frozen=True)
class Upgrade:
    """An installed package. A version is None where it is not installed."""

    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Change:
    since: str
    hunks: list[Hunk] = field(default_factory=list)
    edits: int = 0  # in the files that the test uses
    undone: int = 0  # of those
    restores: list[str] = field(default_factory=list)  # what the old lines need, and today lacks
    calls: list[str] = field(default_factory=list)  # new functions that the added lines use
    commits: list[CommitTitle] = field(default_factory=list)
    upgrades: list[Upgrade] = field(default_factory=list)
    differing_packages: int = 0
    undo: str | None = None  # the patch
    command: str | None = None  # applies the patch, from where pytest was started
    breaks: list[str] = field(default_factory=list)  # tests that passed, and fail with it undone
    is_minimal: bool = True
    is_confirmed: bool = True  # else the time ran out first, or later reruns disagreed
    mends_reproduction: bool | None = None  # None unless it was tried

    @property
    def identity(self) -> str:
        """A key that is equal for all the failures that it explains, on whichever machine."""
        return ascii((self.hunks, self.upgrades))


def with_edits(
    change: Change,
    diff: Diff,
    undone: Collection[Edit],
    used: Collection[str],
    shown: Callable[[str], str],
) -> Change:
    """Returns the change with its hunks and counts. `shown` gives a file's printed name."""
    essential = essential_edits(diff, undone)
    added = "".join(line for edit in essential for line in diff.new_lines(edit))
    # A method of some other object may have the same name by chance.
    named = set(re.findall(r"(?<![\w.])(?:\w+\.)?(\w+)", added))
    calls = [
        f"{each.statement.name} ({shown(each.file)}:{each.statement.start + 1})"
        for each in new_definitions(diff, used)
        if each.statement.name in named
        and not any(e.file == each.file and e.start <= each.statement.start < e.end for e in undone)
        and diff.whole(each.file) not in undone
    ]
    supplied = in_order(set(undone).difference(essential))
    restores = (
        n for e in supplied for n in ([shown(e.file)] if e.old is None else sorted(e.restores))
    )
    undone_count = sum(
        len(diff.edits(edit.file)) or 1 if edit.old is None and edit.file in used else 1
        for edit in essential
    )
    return replace(
        change,
        hunks=[replace(hunk, file=shown(hunk.file)) for hunk in hunks_of(diff, essential)],
        edits=max(sum(len(diff.edits(name)) for name in used), undone_count),
        undone=undone_count,
        restores=list(dict.fromkeys(filter(None, restores))),
        calls=calls,
    )


def essential_edits(diff: Diff, undone: Collection[Edit]) -> list[Edit]:
    """Leaves out the old definitions, imports and files that only the other edits need."""
    own = [edit for edit in undone if not edit.restores or edit.end > edit.start]
    supplied = diff.completed(own, supplies=True).difference(own)
    return in_order(set(undone) - supplied)


def hunks_of(diff: Diff, edits: list[Edit]) -> Iterator[Hunk]:
    """Yields one hunk for each run of edits that touch each other."""
    is_long = sum(edit.old is None for edit in edits) > _MOST_FILES
    for _, group in itertools.groupby(edits, lambda edit: edit.file):
        runs: list[list[Edit]] = []
        for edit in itertools.chain.from_iterable(_in_lines(diff, each, is_long) for each in group):
            if runs and runs[-1][-1].end == edit.start:
                runs[-1].append(edit)
            else:
                runs.append([edit])
        for run in runs:
            removed, added = (
                [line.rstrip("\r\n") for edit in run for line in side(edit)]
                for side in (diff.old_lines, diff.new_lines)
            )
            yield Hunk(run[0].file, run[0].start + 1, removed, added, run[0].within)


def _in_lines(diff: Diff, edit: Edit, is_long: bool) -> list[Edit]:
    """Splits the edit of a whole file into the lines that differ, if they can be shown."""
    if is_long and edit.old is None:
        return [Edit(edit.file, old=())]
    old, new = diff.old_lines(edit), diff.new_lines(edit)
    if edit.old is None and old and new:
        return list(line_edits(edit.file, old, new)) or [Edit(edit.file, old=())]
    return [edit]
