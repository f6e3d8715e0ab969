"""Going on from what an earlier run saved. Nothing in it is believed without a rerun."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..inputs.candidate import Candidate
from ..reduction.passes import Hint
from ..report.result import Result, Status
from ..report.transport import from_text, to_text
from ..reproduction.encoding import fingerprints_of
from ..reproduction.file import Reproduction, Unreadable, load
from ..reproduction.store import (
    Memo,
    memo_path,
    read_memo,
    replay_path,
    saved_files,
    standalone_path,
    write_memo,
)
from ..runner.address import Address
from ..runner.invocation import is_installed, is_standard
from ..runner.process import CannotStart
from .baseline import Baseline
from .bench import Bench
from .failed import FailedTest
from .grouping import digest
from .oracle.pace import Pace
from .publishing.standalone import still_fails
from .publishing.verification import Judge, NotInANewPytest, Verifier

_NEW_IN_EVERY_RUN = ("nodeid", "reruns", "seconds", "details", "warnings", "command")


def was_saved(test: FailedTest) -> bool:
    return os.path.exists(_path(test))


def _path(test: FailedTest) -> Path:
    return replay_path(test.settings.directory, Address.of(test.item), test.item.config.rootpath)


class Memory:
    def __init__(self, test: FailedTest, bench: Bench, pace: Pace, result: Result) -> None:
        self.reproduction: Reproduction | None = None
        self._test, self._bench, self._result = test, bench, result
        self._verifier = Verifier(bench, result, pace)
        self._path, self._root = _path(test), test.item.config.rootpath
        self._memo: Memo | None = None
        self._earlier: Result | None = None
        self._to_save: tuple[Iterable[str], str] | None = None

    def load(self) -> None:
        try:
            self._memo = read_memo(self._path)
            if self._memo and self._path.exists():
                self.reproduction = load(self._path, self._root)
                with contextlib.suppress(LookupError, TypeError, ValueError):  # of another release
                    (self._earlier,) = from_text(self._memo.result)
        except Unreadable as error:
            self._memo = None
            name = self._bench.invocation.relative(self._path)
            self._result.warnings.append(f"dropped the saved reproduction {name}: {error}")
            with contextlib.suppress(OSError):
                memo_path(self._path).unlink()

    def hint(self, baseline: Baseline) -> Hint | None:
        """What was saved, if it was made from today's inputs and statements."""
        saved, memo = self.reproduction, self._memo
        if not (saved and memo and saved.candidate):
            return None
        statements = fingerprints_of(baseline.facts.functions)
        if memo.original != baseline.gate.original.key.hex() or saved.statements != statements:
            return None
        return Hint(saved.candidate, self._is_current())

    def recall_alone(self, baseline: Baseline) -> bool:
        """True if the saved result still holds, and has been taken over."""
        referee, hint = baseline.referee, self.hint(baseline)
        settings = self._test.settings
        if not hint or not self.is_finished() or settings.intermittent or "env" in settings.only:
            return False
        lasting = baseline.gate.original.plan.lasting
        candidate = replace(hint.candidate, plan=replace(hint.candidate.plan, lasting=lasting))
        referee.here.refresh()
        for _ in range(self._test.settings.repeats):
            if not ((answer := referee.here.ask(candidate)) and answer.reproduces):
                return False
        assert self._earlier
        if bool(self._earlier.reference) != bool(referee.reference):
            return False
        if referee.reference and not referee.holds_on_reference(candidate):
            return False
        referee.here.close()
        file = standalone_path(self._path)
        if self._earlier.file and not still_fails(file, baseline, candidate, self._verifier):
            return False
        return self.take_over(lambda outcome: referee.here.matcher.verdict(outcome, candidate))

    def is_finished(self) -> bool:
        """It was minimal, and nothing that it rests on has changed."""
        return bool(self._earlier and self._earlier.status is Status.MINIMAL and self._is_current())

    def take_over(self, judge: Judge) -> bool:
        assert self.reproduction
        assert self._earlier
        try:
            self._verifier.save_and_verify(self._test, self.reproduction, judge, 1)
        except (NotInANewPytest, CannotStart):
            return False
        unchecked = list(self._result.caveats)
        kept = {name: getattr(self._result, name) for name in _NEW_IN_EVERY_RUN}
        vars(self._result).update(vars(self._earlier) | kept)
        self._result.caveats += unchecked
        self._result.notes.append("saved by an earlier run on the same code, and checked again")
        return True

    def note(self, modules: Iterable[str], original: Candidate | None) -> None:
        self._to_save = modules, original.key.hex() if original else ""

    def save(self) -> None:
        """Once the result is complete."""
        if self._to_save is None or self._result.replay != self._path.name:
            return
        modules, original = self._to_save
        files = (f for f in modules if not is_standard(f))
        code = {(name := self._portable(file)): self._digest(name) for file in files}
        result = replace(self._result, details=[])
        self._bench.secrets.mask(result)
        with contextlib.suppress(OSError):
            memo = Memo(original, self._settings(), code, self._saved(), to_text([result]))
            write_memo(memo, self._path)

    def _is_current(self) -> bool:
        memo = self._memo
        if memo is None or memo.settings != self._settings() or memo.saved != self._saved():
            return False
        return all(self._digest(name) == known for name, known in memo.code.items())

    def _settings(self) -> str:
        settings, invocation = self._test.settings, self._bench.invocation
        rule = settings.valid if isinstance(settings.valid, str) else None  # else it is in the code
        return digest(
            (sorted(settings.only), settings.keep, rule, settings.against, settings.unguarded),
            (settings.intermittent, sys.version, invocation.relative(self._path)),
        )

    def _saved(self) -> dict[str, str]:
        folder = self._path.parent
        return {p.relative_to(folder).as_posix(): _hash(p) for p in saved_files(self._path)}

    def _portable(self, file: str) -> str:
        path = Path(file)
        return (
            path.relative_to(self._root) if path.is_relative_to(self._root) else path
        ).as_posix()

    def _digest(self, name: str) -> str:
        """There are thousands of installed files, and an upgrade changes the size of some."""
        known = self._bench.file_digests
        if name not in known:
            known[name], path = "", self._root / name
            with contextlib.suppress(OSError):
                known[name] = str(path.stat().st_size) if is_installed(path) else _hash(path)
        return known[name]


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
