"""A run's journal, and putting back what a killed run left in one."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

from ..options import JOURNALS
from . import disk
from .journal import Journal

_MOST_NAMES = 10
_SLACK_SECONDS = 2  # a start time is worked out from the clock, which may have been set since


def journal_of(project: Path) -> Journal:
    """Returns a journal for this process. Nothing is written until it gets an entry."""
    import psutil  # another Python, which may lack it, loads this module too

    root, name = str(project.resolve()), os.urandom(4).hex()
    home, folder = root, JOURNALS
    if not os.access(root, os.W_OK):  # no later run will find it there
        home, folder = os.path.realpath(tempfile.gettempdir()), f"minimize-journal-{name}"
    aside = os.path.join(home, f".minimize-repair-{name}")
    owner = os.getpid(), psutil.Process().create_time()
    return Journal(root, os.path.join(home, folder), aside, owner)


def close(journal: Journal) -> None:
    """Puts back whatever is left, and tells the user of the versions that could not go back."""
    journal.put_back()
    entries = journal.entries().values() if disk.status(journal.folder) else ()
    if stuck := [each.path for each in entries if each and each.owner == journal.owner]:
        _say(f"cannot put back {_names(stuck, journal)}; the next run tries again")
    if disk.status(journal.aside):
        kept = [each.partition("-")[2] for each in os.listdir(journal.aside) if each[0] != "."]
        _say(f"another program changed {_names(kept, journal)} during a rerun; {_aside(journal)}")


def repair(project: Path) -> None:
    journal = journal_of(project)._replace(folder=str(project.resolve() / JOURNALS))
    try:
        _repair(journal)
    except FileNotFoundError:  # another run has just removed it
        pass
    except OSError as error:
        _say(f"cannot put back files from {journal.folder}: {error}")


def _repair(journal: Journal) -> None:
    with journal.opened():
        entries = journal.entries()
        for home in (home for home, entry in entries.items() if entry is None):
            if any(os.path.isfile(each) and os.path.getsize(each) for each in disk.tree(home)):
                journal.keep_aside(home, "journal")
            else:
                disk.remove(home)
        abandoned = [h for h, entry in entries.items() if entry and not _is_running(*entry.owner)]
        outcomes = journal.undo(abandoned, is_late=True)
    if done := [path for path, is_back in outcomes.items() if is_back]:
        _say(f"a run was killed during a rerun; put back {_names(done, journal)}")
    if left := [path for path, is_back in outcomes.items() if not is_back]:
        _say(f"a run was killed during a rerun; left alone {_names(left, journal)}, changed since")
    if disk.status(journal.aside):
        _say(_aside(journal))


def _is_running(pid: int, started: float) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        is_the_same = abs(process.create_time() - started) < _SLACK_SECONDS
        return is_the_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _aside(journal: Journal) -> str:
    return f"the other versions are in {_names([journal.aside], journal)}, which you can delete"


def _names(paths: list[str], journal: Journal) -> str:
    shown = sorted({path.removeprefix(journal.root + os.sep) for path in paths})
    more = f" and {len(shown) - _MOST_NAMES:,} more" if len(shown) > _MOST_NAMES else ""
    return ", ".join(map(repr, shown[:_MOST_NAMES])) + more


def _say(line: str) -> None:
    print(f"pytest-minimize: {line}", file=sys.stderr)
