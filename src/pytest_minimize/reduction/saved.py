"""Going on from what an earlier run saved. It is only a first proposal, which has to reproduce."""

from __future__ import annotations

import contextlib

from ..inputs.candidate import Candidate
from ..remarks import Caution, Remark
from ..reproduction.alignment import fingerprints_of
from ..reproduction.file import Reproduction, Unreadable, load
from ..reproduction.store import memo_path
from ..runner.task import Task
from .baseline import Baseline
from .verify import saved_path


def saved_reproduction(task: Task) -> Reproduction | Remark | None:
    """Returns a warning if the file is damaged."""
    path = saved_path(task.test)
    try:
        return load(path, task.invocation.config.rootpath) if path.is_file() else None
    except Unreadable as error:
        return Caution.DROPPED_FILE(name=task.invocation.relative(path), why=str(error))


def saved_candidate(task: Task, saved: Reproduction | None, baseline: Baseline) -> Candidate | None:
    """Returns the saved candidate, if it was made from today's inputs and statements."""
    may_be_made_up = bool(baseline.oracle.reference) or baseline.has_rule
    with contextlib.suppress(OSError):
        memos = {memo_of(baseline, True), memo_of(baseline, not may_be_made_up)}
        if saved and memo_path(saved_path(task.test)).read_bytes() in memos:
            if saved.statements == fingerprints_of(baseline.facts.functions):
                return saved.turns[-1].candidate
    return None


def memo_of(baseline: Baseline, has_real_values: bool) -> bytes:
    """Returns what tells a later run whether it can start from a result."""
    return baseline.original.key.hex().encode() + b" real" * has_real_values
